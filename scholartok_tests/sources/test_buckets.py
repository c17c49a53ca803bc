import json
import sys

import fsspec
import pytest
import yaml
from s3fs import S3FileSystem

from scholartok_assets.cli.inputs import sources_from
from scholartok_assets.recipe.load import validate
from scholartok_assets.sources.discovery.pin import pin
from scholartok_assets.storage import buckets as stores
from scholartok_assets.util.errors import InputError, ScholartokError
from scholartok_tests.sources.test_hub import as_parquet
from scholartok_tests.support.running import mix, mlflow_runs, read, scholartok, shards, tree
from scholartok_tests.support.s3 import KEY, SECRET
from scholartok_tests.support.text import jsonl, packed, records, write_recipe

FILES = {
    "data/a.json.gz": packed(records("a")),
    "data/b c+é.jsonl": jsonl(records("b")),
    "data/20231101.en/c.parquet": as_parquet(records("c")),
    "data/_SUCCESS": b"",
}


def pinned(path, **keys):
    return pin(validate({"id": "r", "sources": [{"name": "s", "path": path, **keys}]}, "r").sources[0], None)


def names(path, **keys):
    return [file.name for file in pinned(path, **keys).files]


def local_copy(folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / "data"


def test_a_bucket_gives_the_sample_of_a_local_copy(s3, tmp_path):
    s3.put(FILES | {"data/": b"", "data/empty/": b"", "data-old/a.jsonl": b"no"})
    local = mix(write_recipe(tmp_path, [{"name": "s", "path": str(local_copy(tmp_path))}]), tmp_path / "one")
    remote = mix(write_recipe(tmp_path, [{"name": "s", "path": f"{s3.url}/data"}]), tmp_path / "two")
    assert remote.sources == local.sources
    assert remote.path("train").read_bytes() == local.path("train").read_bytes()


@pytest.mark.slow
def test_tokenize_gives_the_shards_of_a_local_copy(s3, cli, release, tmp_path, monkeypatch):
    s3.put(FILES)
    monkeypatch.setattr(stores, "LARGEST_PIECE", 50_000)
    for out, source, workers in (("local", local_copy(tmp_path), 1), ("remote", f"{s3.url}/data/", 2)):
        cli("tokenize", source, "--tokenizer", release, "--out", tmp_path / out, "--workers", workers)
    remote, local = (read(tmp_path / out / "manifest.json")["files"] for out in ("remote", "local"))
    assert [name for name in remote | local if remote[name] != local[name]] == ["README.md"]  # it names the source
    assert "sampled documents decode" in cli("verify", tmp_path / "remote", "--inputs", f"{s3.url}/data").out
    before = shards(tmp_path / "remote")
    s3.put({"data/a.json.gz": packed(records("z"))})
    again = cli("tokenize", f"{s3.url}/data/", "--tokenizer", release, "--out", tmp_path / "remote", status=2)
    assert "other input files" in again.err
    assert shards(tmp_path / "remote") == before


def test_objects_are_chosen_as_files_are(s3, cli):
    s3.put(FILES)
    assert names(f"{s3.url}/data/a.json.gz") == ["a.json.gz"]
    assert names(s3.url, files="data/*.gz") == ["data/a.json.gz"]
    assert names(f"{s3.url}/data", files="20231101.en") == ["20231101.en/c.parquet"]
    assert len(names(s3.url)) == 3
    (source,) = yaml.safe_load(cli("init", f"{s3.url}/data/**/*.parquet").out)["sources"]
    assert (source["path"], source["files"]) == (f"{s3.url}/data", ["**/*.parquet"])


def test_cards_saved_datasets_and_tables_count_as_in_a_folder(s3):
    card = b"---\nconfigs:\n- config_name: default\n  data_files: [{split: train, path: x.jsonl}]\n---\n"
    state = json.dumps({"_data_files": [{"filename": "a.arrow"}]}).encode()
    s3.put({"card/README.md": card, "card/x.jsonl": b"{}", "card/y.jsonl": b"{}"})
    s3.put({"saved/state.json": state, "saved/a.arrow": b"a", "saved/old.arrow": b"b"})
    s3.put({"table/_delta_log/0.json": b"{}", "table/day=1/a.parquet": b"a"})
    assert (names(f"{s3.url}/card"), names(f"{s3.url}/saved")) == (["x.jsonl"], ["a.arrow"])
    s3.delete("saved/a.arrow")
    for place, words in (("saved", "is missing"), ("table", "Delta"), ("table/day=1", "Delta")):
        with pytest.raises(InputError, match=words):
            pinned(f"{s3.url}/{place}")


def test_pinning_downloads_nothing_and_sees_each_change(s3, monkeypatch):
    monkeypatch.setattr(S3FileSystem, "_cat_file", None)
    s3.put({"d/a.jsonl": b"1111"})
    first = pinned(f"{s3.url}/d").revision
    s3.put({"d/a.jsonl": b"1111"})
    assert pinned(f"{s3.url}/d").revision == first
    s3.put({"d/a.jsonl": b"2222"})
    assert pinned(f"{s3.url}/d").revision != first


@pytest.mark.parametrize(
    ("content", "words"), [(b"y" * 200_000, "has changed"), (b"y", "has changed"), (None, "has gone")], ids=range(3)
)
def test_an_object_that_changes_while_it_is_read_is_refused(s3, content, words):
    s3.put({"a.txt": b"x" * 200_000})
    with pinned(s3.url).files[0].open() as file:
        assert file.read(10) == b"x" * 10
        s3.put({"a.txt": content}) if content else s3.delete("a.txt")
        with pytest.raises(InputError, match=words):
            file.readall()


def test_each_failure_names_its_fix(s3, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    for path, words in {
        f"{s3.url}/none": "does not exist",
        "s3://no-such-bucket/x": "does not exist",
        "s4://bucket/x": "No file system",
        "gs://bucket/x": r"scholartok\[gcs\]",
        f"zip://*::{s3.url}/a.zip": "chained",
    }.items():
        with pytest.raises(InputError, match=words):
            pinned(path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    S3FileSystem.clear_instance_cache()
    with pytest.raises(ScholartokError, match=r"EndpointConnectionError.*endpoint"):
        pinned(s3.url)


@pytest.mark.parametrize(
    "url",
    [f"s3://{KEY}:{SECRET}@bucket/x", f"s3://bucket/x?secret={SECRET}", f"https://u:{SECRET}@127.0.0.1:9/datasets/o/r"],
)
def test_an_address_with_a_credential_is_refused_and_not_repeated(cli, release, tmp_path, url):
    refusals = [cli("tokenize", url, "--tokenizer", release, "--out", tmp_path / "out", status=2)]
    refusals += [cli("check", write_recipe(tmp_path, [{"name": "s", key: url}]), status=2) for key in ("path", "repo")]
    refusals += [cli("check", write_recipe(tmp_path), "--set", f"sources.a.path='{url}'", status=2)]
    for refusal in refusals:
        assert "may not hold a password" in refusal.err
        assert "secret/that" not in refusal.err


@pytest.mark.slow
def test_a_refresh_follows_a_bucket_and_no_credential_is_kept(s3, tmp_path, monkeypatch):
    s3.put(FILES)
    recipe, home = write_recipe(tmp_path, [{"name": "s", "path": f"{s3.url}/data"}], corpus={}), tmp_path / "home"
    said = [scholartok("run", recipe, "--home", home), scholartok("refresh", recipe, "--home", home)]
    assert "No source has changed" in said[-1].stdout + said[-1].stderr
    s3.put({"data/a.json.gz": packed(records("z"))})
    said.append(scholartok("refresh", recipe, "--home", home))
    links = home / "releases/small"
    assert (links / "latest").resolve() != (links / "current").resolve()
    assert read(links / "latest/recipe.json")["sources"][0]["path"] == f"{s3.url}/data"
    assert {one.dataset.source_type for one in mlflow_runs(home)[1][0].inputs.dataset_inputs} == {"s3"}

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", f"{KEY}\nx")  # the client's own error then quotes the signed header
    said.append(scholartok("run", recipe, "--home", home, status=1))
    kept = [*tree(home).values(), *((done.stdout + done.stderr).encode() for done in said)]
    assert not any(secret.encode() in content for content in kept for secret in (KEY, SECRET))


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/1.metadata.json", "_spark_metadata/0"])
@pytest.mark.parametrize("files", ["t/day=1/*.parquet", "t/day=1"])
def test_a_table_is_refused_though_files_leads_past_its_log(s3, log, files):
    s3.put({f"t/{log}": b"{}", "t/day=1/a.parquet": as_parquet(records("a", 2)), "u/a.jsonl": b"{}"})
    with pytest.raises(InputError, match="keeps deleted and replaced rows"):
        pinned(s3.url, files=files)
    assert names(s3.url, files="u/*.jsonl") == ["u/a.jsonl"]


def test_a_key_that_is_an_object_and_a_prefix(s3):
    s3.put({"marked": b"", "marked/a.jsonl": b"{}", "both": b"text", "both/a::b.jsonl": b"{}"})
    assert names(f"{s3.url}/marked") == ["a.jsonl"]
    assert [file.read() for file in pinned(f"{s3.url}/both/").files] == [b"{}"]
    with pytest.raises(InputError, match="both an object and a prefix"):
        pinned(f"{s3.url}/both")


def test_objects_named_one_by_one_are_one_dataset(caplog):
    inputs = ["s3://b/d/train.jsonl", "s3://b/d/test.jsonl"]
    assert [source.path for source in sources_from(inputs, split="train")] == inputs[:1]
    assert "Warning" not in caplog.text
    assert len(sources_from(inputs)) == 1
    assert "Warning: s3://b/d: 1 left out" in caplog.text


def test_a_file_system_that_knows_only_times_is_read_and_guarded(tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe(f"{url}/a.txt", b"one")
    (file,) = pinned(url).files
    assert file.read() == b"one"
    memory.pipe(f"{url}/a.txt", b"two")
    with pytest.raises(InputError, match="has changed"):
        file.read()


def test_a_mistake_in_the_stores_settings_is_bad_input(s3, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "none-such")
    S3FileSystem.clear_instance_cache()
    with pytest.raises(InputError, match=r"ProfileNotFound.*AWS_PROFILE"):
        pinned(f"{s3.url}/data")
