import os
import random
import shutil
import signal
import subprocess

import psutil
import pytest

from scholartok_assets.corpus.manifest import STATISTICS
from scholartok_assets.encoding.encoder import Encoder, Tokens
from scholartok_tests.support.faults import PART, SHARD, killed_at
from scholartok_tests.support.running import COMMAND, read, scholartok, shards, tree, wait_for
from scholartok_tests.support.text import jsonl, packed, records


def resumes(out):
    return [(subset["skipped"], subset["resumed_from"]) for subset in read(out / STATISTICS)["subset_stats"].values()]


def test_the_statistics_add_up_and_a_rerun_skips_all(tokenize, inputs, cli):
    out = tokenize()
    first = read(out / STATISTICS)
    assert (first["total_tokens"], first["total_samples"]) == (sum(map(len, inputs[1])), len(inputs[1]))
    assert sum(s["output_size"] for s in first["subset_stats"].values()) == sum(
        p.stat().st_size for p in out.rglob("*.parquet")
    )
    assert first["subset_stats"]["a"]["dropped"] == {"no_text": 1}
    assert resumes(out) == [(False, 0)] * 3
    assert resumes(tokenize()) == [(True, 154)] * 3
    assert "match the manifest" in cli("verify", out).out
    next(out.rglob("*.parquet")).write_bytes(b"")
    assert "has changed" in cli("verify", out, status=2).err


def test_a_resume_goes_on_within_a_file_and_says_so(tokenize, tmp_path):
    small = ("--shard-tokens", 15_000)
    with killed_at(PART, 9):
        tokenize(*small)
    whole, partly, untouched = sorted(resumes(tokenize(*small)), reverse=True)
    assert (whole, partly[0], untouched) == ((True, 154), False, (False, 0))
    assert 0 < partly[1] < 154
    assert shards(tmp_path / "out") == shards(tokenize(*small, out="calm"))


@pytest.mark.parametrize("name", ["parquet", "nanogpt"])
def test_scratch_is_freed_as_the_shards_are_written(tokenize, tmp_path, name):
    with killed_at(SHARD, 5):
        tokenize("--format", name)
    left = [len(list((tmp_path / "out/.unfinished").glob(f"parts-*/*.{ending}"))) for ending in ("bin", "json")]
    assert 0 < left[0] < left[1]
    assert shards(tokenize("--format", name)) == shards(tokenize("--format", name, out="calm"))


def test_a_shuffle_frees_its_parts_on_the_way_too(tokenize, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(records("a", 4000, 20)))
    options = "--shuffle", "true", "--validation-percent", 10, "--shard-tokens", 1500, "--format", "llmc"
    with killed_at(SHARD, 100):
        tokenize(*options, source=source)
    left, made = (len(list((tmp_path / "out/.unfinished").glob(f"parts-*/*.{ending}"))) for ending in ("bin", "json"))
    assert left < 0.8 * made


def test_a_bad_file_is_named_the_rest_is_kept_and_nothing_is_mixed(tokenize, inputs, release, tmp_path):
    source = shutil.copytree(inputs[0], tmp_path / "in")
    (source / "b.json.gz").write_bytes((inputs[0] / "b.json.gz").read_bytes()[:-99])
    assert "b.json.gz: the file is truncated" in tokenize(source=source, status=2)
    assert "never mixed" in tokenize("--add-eos", source=source, status=2)
    assert "never mixed" in tokenize(source=source, tokenizer=release / "candidates/superword-1000", status=2)
    assert "other input files" in tokenize(source=inputs[0] / "b.json.gz", status=2)
    shutil.copy(inputs[0] / "b.json.gz", source)
    assert resumes(tokenize(source=source)) == [(True, 154), (False, 0), (True, 154)]
    (source / "b.json.gz").write_bytes(packed(records("other", 3)))
    assert "other input files" in tokenize(source=source, status=2)


def test_a_bad_file_can_be_removed_though_that_shortens_the_names_of_others(tokenize, inputs, tmp_path):
    for name, content in (("de", b""), ("en", (inputs[0] / "a.json.gz").read_bytes())):
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "0.json.gz").write_bytes(content)
    assert "or remove it" in tokenize(source=tmp_path / "in", status=2)
    shutil.rmtree(tmp_path / "in/de")
    assert resumes(tokenize(source=tmp_path / "in")) == [(True, 154)]


@pytest.mark.parametrize("documents", [10, 60])
def test_under_a_budget_removing_a_bad_file_gives_the_shards_of_a_run_that_never_met_it(tokenize, tmp_path, documents):
    (source := tmp_path / "in").mkdir()
    for name in "abcdef":
        (source / f"{name}.json.gz").write_bytes(packed(records(name, documents)))
    (source / "bad.jsonl").write_bytes(b"{broken\n" * 9000)
    budget = ("--token-budget", 300 * documents)
    assert "bad.jsonl" in tokenize(*budget, source=source, status=2)
    (source / "bad.jsonl").unlink()
    assert shards(tokenize(*budget, source=source)) == shards(tokenize(*budget, source=source, out="clean"))


def test_a_pattern_that_also_matches_the_output_resumes(tokenize, inputs, tmp_path):
    shutil.copytree(inputs[0], tmp_path / "in")
    tokenize(source=tmp_path / "in/**/*.json*", out="in/out")
    assert resumes(tokenize(source=tmp_path / "in/**/*.json*", out="in/out")) == [(True, 154)] * 3


def test_a_wrong_field_can_be_corrected_and_other_folders_are_left_alone(tokenize, tmp_path, inputs):
    assert "Name the right one with --text-field" in tokenize("--text-field", "body", status=2)
    assert (tokenize() / "manifest.json").exists()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("mine")
    assert "already holds other files" in tokenize(out="mine", status=2)
    assert "inside an input" in tokenize(out=inputs[0] / "out", status=2)


def test_a_fast_encoder_that_goes_wrong_late_is_caught_and_all_its_work_redone(tokenize, monkeypatch, caplog):
    calm, honest, calls = tokenize(out="calm"), Encoder._run, []

    def drifting(fast, texts):
        calls.append(None)
        tokens = honest(fast, texts)
        return Tokens(tokens.ids + (len(calls) > 5), tokens.offsets)

    monkeypatch.setattr(Encoder, "_run", staticmethod(drifting))
    out = tokenize()
    assert tree(out / "default") == tree(calm / "default")
    assert [read(folder / "manifest.json")["encoders"]["default"] for folder in (calm, out)] == [
        "fastokens",
        "tokenizers",
    ]
    assert "is encoded by tokenizers" in caplog.text


def test_hub_files_are_tokenized_like_local_ones(tokenize, inputs, hub):
    hub.publish("o/r", {f"data/{path.name}": path.read_bytes() for path in inputs[0].iterdir()})
    hub.fault = lambda number, _: "cut" if number % 3 == 0 else None
    assert tree(tokenize(source="hf://datasets/o/r/data/*.gz") / "default") == tree(tokenize(out="local") / "default")


@pytest.mark.parametrize(("count", "names"), [(1, "ab"), (2, "a")])
def test_an_interrupt_does_not_wait_for_the_files_under_way(release, tmp_path, count, names):
    (tmp_path / "in").mkdir()
    for name in names:
        (tmp_path / f"in/{name}.json.gz").write_bytes(packed(records(name, 200)) * 300)
    options = ["--out", tmp_path / "out", "--shard-tokens", "20000", "--workers", str(count)]
    command = [*COMMAND, "tokenize", tmp_path / "in", "--tokenizer", release, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for(lambda: any(tmp_path.glob("out/.unfinished/parts-*/*.json")), pause=0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert len(list(tmp_path.glob("out/.unfinished/parts-*/*.json"))) < 200  # each file has a thousand


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--pack", "512", "--shuffle-seed", "3"], ["--format", "nanogpt"]])
def test_ten_kills_change_nothing(release, tmp_path, options):
    (tmp_path / "in").mkdir()
    for name, copies in zip("abc", (18, 3, 3), strict=True):  # the first is shared, if there are several workers
        (tmp_path / f"in/{name}.json.gz").write_bytes(packed(records(name, 1500) * copies))
    arguments = ["tokenize", tmp_path / "in", "--tokenizer", release, "--shard-tokens", "100000", *options, "--out"]
    scholartok(*arguments, tmp_path / "calm", "--workers", 1)
    work, draw = tmp_path / "out/.unfinished", random.Random(0)
    for pattern in ["parts-*/*.json"] * 5 + ["write_shard/*.json"] * 5:
        moment = len(list(work.glob(pattern))) + draw.randint(1, 12)
        with subprocess.Popen(
            [*COMMAND, *map(str, arguments), tmp_path / "out", "--workers", str(draw.randint(1, 3))]
        ) as process:
            wait_for(lambda: len(list(work.glob(pattern))) >= moment, pause=0.002)  # noqa: B023
            os.kill(process.pid, signal.SIGKILL)
    scholartok(*arguments, tmp_path / "out")
    assert shards(tmp_path / "out") == shards(tmp_path / "calm")


def test_a_worker_that_is_killed_is_told_of_and_the_command_goes_on(cli, release, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(records("a", 200)) * 60)
    arguments = ["tokenize", source, "--tokenizer", release, "--out", tmp_path / "out", "--shard-tokens", "900000"]
    with subprocess.Popen([*COMMAND, *arguments, "--workers", "2"], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any(tmp_path.glob("out/.unfinished/parts-*/*.json")), pause=0.01)
        max(psutil.Process(process.pid).children(recursive=True), key=psutil.Process.create_time).kill()
        told = process.communicate()[1]
    assert (process.returncode, "A worker was killed" in told, "Traceback" in told) == (1, True, False)
    cli(*arguments, "--workers", 1)
