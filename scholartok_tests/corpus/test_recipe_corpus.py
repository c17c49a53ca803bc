import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from scholartok_assets import Release
from scholartok_assets.corpus.run import begin, finish
from scholartok_assets.pipeline.corpus import plan_corpus
from scholartok_assets.pipeline.publish import publish
from scholartok_assets.sampling.split import bucket
from scholartok_tests.support.running import COMMAND, build, free_port, read, scholartok, started, tree, wait_for
from scholartok_tests.support.text import jsonl, packed, records, write_recipe


def test_the_corpus_keeps_held_out_text_out_of_training_in_every_output(tmp_path):
    outputs = [{}, {"pack": 128}, {"format": "arrow"}, {"format": "nanogpt"}]
    recipe = write_recipe(
        tmp_path, corpus={"outputs": outputs, "tokenizers": ["selected", "1200"], "shard_tokens": 100_000}
    )
    assert "Training tokens" in scholartok("run", recipe, "--home", tmp_path / "home").stdout
    release = tmp_path / "home/releases/small/current"
    out, frozen = tmp_path / "home/corpora/small" / release.resolve().name, Release.open(release)
    expected = {"train": [], "validation": [], "test": []}
    for row in records("a") + records("b"):
        expected[{0: "validation", 1: "test"}.get(bucket(row["id"]), "train")].append(row["text"])
    table, larger = (
        datasets.load_dataset(str(out / "parquet"), name, cache_dir=str(tmp_path / "c"))
        for name in ("bpe1000", "bpe1200")
    )
    saved, other = (
        datasets.load_from_disk(out / "arrow/bpe1000"),
        Tokenizer.from_file(str(release / "candidates/1200/tokenizer.json")),
    )
    for split, texts in expected.items():
        found = list(map(frozen.decode, table[split]["input_ids"]))
        assert sorted(found) == sorted(texts) != found
        assert list(map(other.decode, larger[split]["input_ids"])) == found
        assert saved[split]["input_ids"][:] == table[split]["input_ids"][:]
    assert sorted(uid for split in table.values() for uid in split["uid"]) == list(range(800))
    assert list(datasets.load_dataset(str(out / "packed"), cache_dir=str(tmp_path / "c"))) == [
        "train_chunk_1",
        "validation",
        "test",
    ]
    assert {path.name for path in (out / "nanogpt/bpe1200").iterdir()} == {"train.bin", "val.bin", "test.bin"}


def test_a_budget_is_shared_by_weight_even_when_files_yield_unevenly(tmp_path):
    write_recipe(tmp_path)
    (tmp_path / "a").mkdir()
    shutil.move(tmp_path / "a.jsonl", tmp_path / "a/full.jsonl")
    (tmp_path / "a/hollow.jsonl").write_bytes(jsonl([{"text": "", "padding": "x" * 5000}] * 400))
    sources = [{"name": "a", "path": "a", "weight_percent": 75}, {"name": "b", "path": "b.jsonl", "weight_percent": 25}]
    made = build(
        write_recipe(tmp_path, sources, corpus={"token_budget": 80_000, "shard_tokens": 20_000}), tmp_path / "home"
    )
    begin(tmp_path / "out", *plan_corpus(made, made.recipe.corpus, publish(made).folder))
    shares = finish(tmp_path / "out", 1).sources
    assert all(0 <= budget - shares[name].tokens < 800 for name, budget in (("a", 60_000), ("b", 20_000)))
    rows = [
        row for path in tmp_path.glob("out/parquet/*/train-*") for row in pq.read_table(path)["input_ids"].to_pylist()
    ]
    assert sum(map(len, rows)) == shares["a"].tokens + shares["b"].tokens


def start_postgres(stack, port):
    programs = (
        Path(max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))).resolve().parent
    )
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    options = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL will not run as root
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    subprocess.run(
        [programs / "initdb", "-D", "db", "-U", "dagster", "-A", "trust", "-E", "UTF8", "-N"], check=True, **options
    )
    stack.enter_context(
        started([programs / "postgres", "-D", "db", "-h", "127.0.0.1", "-p", port, "-k", ""], **options)
    )
    wait_for(lambda: subprocess.run([programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0)


@pytest.mark.cluster
def test_a_cluster_that_loses_a_worker_in_mid_shard_gives_the_local_shards(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / f"in/{name}.json.gz").write_bytes(packed(records(name, 1500) * 20))
    recipe = write_recipe(
        tmp_path, [{"name": "in", "path": "in"}], corpus={"outputs": {"pack": 1024}, "shard_tokens": 400_000}
    )
    scholartok("run", recipe, "--home", tmp_path / "local")
    home, redis, postgres = tmp_path / "shared", free_port(), free_port()
    (home / "dagster").mkdir(parents=True)
    storage = f"storage: {{postgres: {{postgres_url: 'postgresql://dagster@127.0.0.1:{postgres}/postgres'}}}}"
    (home / "dagster/dagster.yaml").write_text(f"telemetry: {{enabled: false}}\n{storage}\n")
    monkeypatch.setenv("SCHOLARTOK_BROKER", f"redis://127.0.0.1:{redis}/0")
    monkeypatch.setenv("SCHOLARTOK_REDELIVERY_SECONDS", "10")
    with ExitStack() as stack:
        stack.enter_context(
            started(["redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""], cwd=tmp_path)
        )
        start_postgres(stack, postgres)
        doomed = stack.enter_context(started([*COMMAND, "worker", "--concurrency", 1]))
        run = stack.enter_context(started([*COMMAND, "run", recipe, "--home", home, "--cluster"]))
        part = wait_for(
            lambda: run.poll() is not None or next(home.glob("corpora/*/*/.unfinished/parts-*/1.json"), None), 200, 0.01
        )
        os.killpg(doomed.pid, signal.SIGSTOP)
        assert run.poll() is None
        assert not any(read(path)["last"] for path in part.parent.glob("*.json"))
        stack.enter_context(started([*COMMAND, "worker", "--concurrency", 1]))
        os.killpg(doomed.pid, signal.SIGKILL)
        assert run.wait(300) == 0
    assert tree(home / "corpora") == tree(tmp_path / "local/corpora")
