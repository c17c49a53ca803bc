"""A corpus in a bucket has the bytes of one on a disk, whatever befalls the run."""

import os
import random
import re
import signal
import subprocess
from unittest.mock import AsyncMock

import pytest
from s3fs import S3FileSystem

from scholartok_assets.corpus.manifest import STATISTICS
from scholartok_assets.storage import buckets, lease
from scholartok_assets.storage.bucket_path import RemotePath
from scholartok_assets.storage.paths import remove_tree
from scholartok_assets.util.errors import ScholartokError
from scholartok_tests.corpus.test_cleaning import EVERYTHING, FIRST, SECOND
from scholartok_tests.support.running import COMMAND, mlflow_runs, scholartok, shards, wait_for
from scholartok_tests.support.s3 import SECRET
from scholartok_tests.support.text import jsonl, records, write_recipe

FORMATS = [{"format": name} for name in ("parquet", "arrow", "nanogpt", "llmc", "megatron", "nanotron", "mds")]


def stored(bucket, prefix="out"):
    return {name: content for name, content in bucket.tree(prefix).items() if name not in (STATISTICS, "mix.json")}


@pytest.fixture
def quick_lease(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)


def test_every_format_has_the_bytes_of_a_local_corpus_and_verify_reads_them_there(mixed, s3, cli, tmp_path):
    keys, prefix = {"outputs": FORMATS, "shard_tokens": 60_000}, "a b+é/[1]*"
    local = mixed({"a": FIRST}, **keys).out
    url = mixed({}, sources=["a"], **keys, out=f"{s3.url}/{prefix}/").out
    assert stored(s3, prefix) == shards(local)
    assert "sampled documents decode" in cli("verify", url, "--mix", tmp_path / "mix.json").out
    s3.put({f"{prefix}/nanogpt/train.bin": b"", f"{prefix}/mds/stray.mds": b""})
    told = cli("verify", url, status=2).err
    assert "nanogpt/train.bin has changed" in told
    assert "mds/stray.mds is not in the manifest" in told


@pytest.mark.slow
def test_cut_connections_and_503s_change_nothing_and_the_manifest_comes_last(mixed, s3, behind, cli):
    draw, faults, written = random.Random(0), [], []

    def fault(_, method, path):
        written.extend([path] * (method in ("PUT", "POST") and not re.search(r"/\.lock/|\?delete$", path)))
        faults.append(draw.choice([503, "lost", "cut"]) if draw.random() < 0.04 else None)
        return faults[-1]

    keys = EVERYTHING | {
        "outputs": [*EVERYTHING["outputs"], {"pack": 256, "packing": "best_fit"}],
        "shard_tokens": 20_000,
    }
    calm = mixed({"a": FIRST, "b": SECOND}, **keys).out
    behind(fault)
    cli("verify", mixed({}, **keys, out=f"{s3.url}/out").out)
    assert stored(s3) == shards(calm)
    assert written[-1].endswith("/out/manifest.json")
    assert {503, "lost", "cut"} <= set(faults)


@pytest.mark.slow
def test_a_large_upload_whose_last_answer_is_lost_is_whole_and_one_that_fails_leaves_nothing(s3, behind):
    completions, content = [], random.Random(0).randbytes(buckets.LARGEST_PIECE + 9)

    def fault(_, method, path):
        completions.extend([path] * (method == "POST" and "uploadId" in path))
        return "lost" if method == "POST" and len(completions) == 1 else None

    def failing():
        yield content
        raise KeyboardInterrupt

    behind(fault)
    RemotePath(f"{s3.url}/out/whole").upload(len(content), lambda: [content[:-9], content[-9:]])
    with pytest.raises(KeyboardInterrupt):
        RemotePath(f"{s3.url}/out/half").upload(2 * len(content), failing)
    assert stored(s3) == {"whole": content}
    assert not s3.client.list_multipart_uploads(Bucket=s3.name).get("Uploads")


@pytest.mark.slow
def test_a_killed_run_goes_on_from_the_bucket_on_another_machine(tokenize, s3, release, tmp_path, quick_lease):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(records("a", 1500) * 3))
    s3.put({"in/a.jsonl": source.read_bytes()})
    options = ["--format", "nanogpt", "--shuffle-seed", 1, "--shard-tokens", 60_000]
    command = [*COMMAND, "tokenize", f"{s3.url}/in/a.jsonl", "--tokenizer", release, "--out", f"{s3.url}/out", *options]
    (elsewhere := tmp_path / ("elsewhere" * 12)).mkdir()
    with subprocess.Popen(
        list(map(str, command)), cwd=elsewhere, env=os.environ | {"TMPDIR": str(elsewhere)}
    ) as process:
        wait_for(
            lambda: "Contents" in s3.client.list_objects_v2(Bucket=s3.name, Prefix="out/.unfinished/write_shard/"),
            pause=0.02,
        )
        process.send_signal(signal.SIGKILL)
    assert "manifest.json" not in stored(s3)
    tokenize(*options, source=f"{s3.url}/in/a.jsonl", out=f"{s3.url}/out")
    assert b'"skipped": true' in s3.get(f"out/{STATISTICS}")
    assert stored(s3)["train.bin"] == shards(tokenize(*options, source=source))["train.bin"]
    assert not list(elsewhere.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("lost", [".unfinished/parts-", "default/"])
@pytest.mark.parametrize("deleted", [False, True])
def test_an_object_that_has_changed_or_gone_is_made_again(tokenize, s3, behind, lost, deleted):
    behind(lambda _, method, path: 403 if method == "PUT" and "train-00001" in path else None)
    tokenize(out=f"{s3.url}/out", status=2)
    behind(lambda *_: None)
    name, content = min(own for own in stored(s3).items() if own[0].startswith(lost) and not own[0].endswith(".json"))
    s3.delete(f"out/{name}") if deleted else s3.put({f"out/{name}": content[::-1]})
    tokenize(out=f"{s3.url}/out")
    assert stored(s3) == shards(tokenize())


def test_scratch_files_that_a_bulk_delete_skips_are_deleted_all_the_same(s3, monkeypatch):
    s3.put({"out/.unfinished/a": b"a", "out/.unfinished/b/c": b"c", "out/shard": b"shard"})
    monkeypatch.setattr(S3FileSystem, "_bulk_delete", AsyncMock(return_value=[]))
    remove_tree(RemotePath(f"{s3.url}/out/.unfinished"))
    assert stored(s3) == {"shard": b"shard"}


def test_a_wrong_address_is_named_and_other_objects_are_left_alone(tokenize, s3, cli):
    s3.put({"mine/notes.txt": b"mine", "in/a.jsonl": jsonl(records("a"))})
    assert "already holds other files" in tokenize(out=f"{s3.url}/mine", status=2)
    assert "is a file" in tokenize(out=f"{s3.url}/mine/notes.txt", status=2)
    assert "inside an input" in tokenize(source=f"{s3.url}/in/", out=f"{s3.url}/in/out", status=2)
    assert "s3://no-such-bucket does not exist. Create it" in tokenize(out="s3://no-such-bucket/x", status=2)
    assert "is empty, or only dots" in tokenize(out=f"{s3.url}/a/../mine", status=2)
    assert SECRET not in tokenize(out=f"s3://key:{SECRET}@bucket/x", status=2)
    assert "has no manifest.json" in cli("verify", f"{s3.url}/mine", status=2).err
    assert "does not exist" in cli("verify", "s3://no-such-bucket/x", status=2).err
    assert s3.tree("mine") == {"notes.txt": b"mine"}


@pytest.mark.slow
def test_a_store_that_stays_down_is_an_error_that_keeps_the_work(s3, behind, monkeypatch):
    monkeypatch.setattr(buckets, "ATTEMPTS", 1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    behind(lambda *_: 503)
    with pytest.raises(ScholartokError, match=r"x could not be written .* Finished work is kept"):
        RemotePath(f"{s3.url}/x").write_bytes(b"")


@pytest.mark.slow
def test_a_recipes_corpus_and_its_kept_parts_go_to_a_bucket(s3, tmp_path):
    recipe = write_recipe(tmp_path, corpus={"out": f"{s3.url}/out", "keep_parts": f"{s3.url}/parts"})
    assert f"Corpus   {s3.url}/out" in scholartok("run", recipe, "--home", tmp_path / "home").stdout
    scholartok("verify", f"{s3.url}/out", "--recipe", recipe)
    assert any(name.endswith(".bin") for name in s3.tree("parts"))
    client, runs = mlflow_runs(tmp_path / "home")
    (own,) = (one for one in runs if one.data.tags.get("role") == "corpus")
    assert [file.path for file in client.list_artifacts(own.info.run_id)] == [
        "manifest.json",
        "mix.json",
        "report.html",
    ]
