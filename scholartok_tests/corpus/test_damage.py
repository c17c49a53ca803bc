"""After a changed input or a power cut, the next run ends with the clean bytes."""

import os
import re
import shutil
from pathlib import Path

import pytest

from scholartok_tests.support.faults import EACH_DAMAGE, PART, SHARD, before_renames, damage, killed_at
from scholartok_tests.support.running import shards
from scholartok_tests.support.text import jsonl, records


@pytest.fixture
def killed(tokenize, tmp_path):
    def kill(moment, number, *options):
        with killed_at(moment, number):
            tokenize(*options)
        return tmp_path / "out"

    return kill


@pytest.mark.parametrize("how", EACH_DAMAGE)
@pytest.mark.parametrize(
    ("moment", "number", "name", "pattern"),
    [
        (SHARD, 1, "parquet", ".unfinished/parts-*/*.bin"),
        (PART, 2, "parquet", ".unfinished/parts-*/*.json"),
        (PART, 2, "parquet", ".unfinished/plan.json"),
        (SHARD, 2, "parquet", ".unfinished/mix/*.bin"),
        (SHARD, 2, "parquet", ".unfinished/write_shard/*"),
        (SHARD, 2, "parquet", "default/*00000-of*"),
        (SHARD, 2, "megatron", "*00000-of*.idx"),
        (SHARD, 2, "nanogpt", ".unfinished/write_shard/*.bin"),
    ],
)
def test_a_damaged_file_is_named_and_made_again(tokenize, killed, caplog, how, moment, number, name, pattern):
    found = killed(moment, number, "--format", name).glob(pattern)
    damage(path := min(one for one in found if one.suffix != ".bin" or one.with_suffix(".json").exists()), how)
    assert shards(tokenize("--format", name)) == shards(tokenize("--format", name, out="calm"))
    assert f"{path} is damaged" in caplog.text


def test_only_the_damaged_parts_are_encoded_again(tokenize, killed):
    paths = sorted(killed(SHARD, 1, "--shard-tokens", 15_000).glob(".unfinished/parts-*/*-1.bin"))
    for path in paths:
        damage(path, "zeros")
    with before_renames(PART, lambda _: None) as encoded:
        tokenize("--shard-tokens", 15_000)
    assert sorted(encoded) == [path.with_suffix(".json") for path in paths] != []


def test_a_stream_that_was_named_just_before_the_kill_is_mended(tokenize, killed):
    damage(killed("manifest.json", 1, "--format", "nanogpt") / "train.bin", "zeros")
    assert shards(tokenize("--format", "nanogpt")) == shards(tokenize("--format", "nanogpt", out="calm"))


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: damage(path, "zeros")])
def test_a_finished_corpus_is_mended_by_its_own_command_and_by_no_other(tokenize, killed, caplog, lose):
    calm = shards(out := tokenize())
    lose(path := min(out.glob("default/*")))
    killed(PART, 1)
    assert "never mixed" in tokenize("--add-eos", status=2)
    assert shards(tokenize()) == calm
    assert f"{path} is damaged or missing" in caplog.text


def test_after_a_lost_plan_the_same_command_goes_on_and_no_other_does(tokenize, killed):
    damage(killed(SHARD, 3) / ".unfinished/plan.json", "empty")
    assert "never mixed" in tokenize("--pack", 64, status=2)
    assert shards(tokenize()) == shards(tokenize(out="calm"))


@pytest.mark.parametrize("name", ["parquet", "nanogpt"])
def test_nothing_is_deleted_before_what_was_made_of_it_is_on_the_disk(tokenize, monkeypatch, tmp_path, name):
    """Follows the calls to the system, as a disk would see them."""
    out, synced, checked = tmp_path / "out", set(), []
    fsync, unlink = os.fsync, os.unlink

    def unlinking(path, **options):
        if re.search(r"parts-\w+/[\w-]+\.bin|plan.json", str(path)) and os.path.exists(path):
            made = [*out.glob(".unfinished/write_shard/*"), *out.glob("default/*00000-of*"), *out.glob("*.*")]
            made += [] if name == "nanogpt" else [out / "default"]
            checked.append([own for own in made if own.stat().st_ino not in synced and own.name != ".lock"])
        unlink(path, **options)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    monkeypatch.setattr(os, "unlink", unlinking)
    tokenize("--format", name)
    assert len(checked) > 3
    assert not any(checked)


def replace_file(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").replace(path)


def rewrite_keeping_times(path, content):
    before = path.stat()
    path.write_bytes(content.replace(b"ba", b"ab"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "cut": lambda path, content: path.write_bytes(b"".join(content.splitlines(keepends=True)[:100])),
    "emptied": lambda path, _: path.write_bytes(b""),
    "grown": lambda path, content: path.write_bytes(content * 2),
    "replaced": lambda path, content: replace_file(path, content[::-1]),
    "rewritten": rewrite_keeping_times,
    "deleted": lambda path, _: path.unlink(),
}


@pytest.mark.parametrize(
    ("change", "moment"),
    [*((change, PART) for change in CHANGES), ("rewritten", "tokenizer.json"), ("deleted", "tokenizer.json")],
)
def test_a_changed_input_is_an_error_and_the_restored_one_gives_the_clean_bytes(tokenize, tmp_path, change, moment):
    (path := tmp_path / "a.jsonl").write_bytes(content := jsonl(records("a", 300)))
    calm = shards(tokenize(source=path, out="calm"))
    with before_renames(moment, lambda number: number > 1 or CHANGES[change](path, content)):
        assert f"{path} has {'gone' if change == 'deleted' else 'changed'}" in tokenize(source=path, status=2)
    path.write_bytes(content)
    assert shards(tokenize(source=path)) == calm


def test_an_input_that_is_only_touched_or_copied_over_is_still_good(tokenize, tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(content := jsonl(records("a", 300)))
    calm = shards(tokenize(source=path, out="calm"))
    with (
        before_renames("tokenizer.json", lambda _: path.touch()),
        before_renames(PART, lambda _: replace_file(path, content)),
    ):
        assert shards(tokenize(source=path)) == calm


def test_a_hub_file_that_is_served_with_another_size_is_an_error(tokenize, hub):
    tree = hub.commits["o/r", hub.publish("o/r", {"a.jsonl": jsonl(records("a", 300))})]
    hub.fault = lambda _, path: tree.update({"a.jsonl": jsonl(records("a", 100))}) if "resolve" in path else None
    assert "o/r/a.jsonl has changed" in tokenize(source="hf://datasets/o/r", status=2)


def test_a_file_that_gives_no_document_is_named(tokenize, inputs, tmp_path, caplog):
    source = shutil.copytree(inputs[0], tmp_path / "in")
    (source / "lists.jsonl").write_bytes(jsonl([{"text": ["a"]}]))
    tokenize(source=source)
    assert f"no row is usable in {source}/lists.jsonl (1 not_text)" in caplog.text


@pytest.mark.parametrize("option", ["--out", "--tokenizer"])
def test_an_address_is_never_taken_for_a_local_folder(tokenize, cli, tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    assert "s3:" in tokenize(option, "s3:/bucket/x", status=2)
    assert "gs://" in cli("run", "--home", "gs://bucket/x", status=2).err
    assert not list(tmp_path.glob("*:"))
