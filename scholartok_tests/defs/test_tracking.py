"""MLflow holds what was measured, and decides nothing."""

import json
import shutil
import sys

import pytest

from scholartok_tests.support.running import answers, free_port, mlflow_runs, read, scholartok, started, wait_for
from scholartok_tests.support.text import jsonl, records


def by_name(deployment, experiment="small"):
    client, runs = mlflow_runs(deployment.home, experiment)
    assert len({run.info.run_name for run in runs}) == len(runs)
    return client, {run.info.run_name: run for run in runs}


def tokenizers(deployment):
    return {run.data.params.get("tokenizer_name"): run for run in mlflow_runs(deployment.home)[1]}


@pytest.mark.parametrize("fault", ["broken store", "server down"])
@pytest.mark.slow
def test_without_mlflow_there_is_a_release_and_a_warning_and_the_next_run_fills_it_in(new, monkeypatch, fault):
    with monkeypatch.context() as patch:
        if fault == "server down":
            patch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
        else:
            (new.home / "mlflow").mkdir()
            (new.home / "mlflow/mlflow.db").write_text("not a database" * 100)
        done = scholartok("run", new.recipe, "--home", new.home)
    assert done.stderr.count("Warning: MLflow cannot be used") == 1
    assert "secret" not in done.stderr + done.stdout
    first, (unseen,) = (new.links / "current").resolve().name, new.instance.get_runs()

    shutil.rmtree(new.home / "mlflow", ignore_errors=True)
    new.edit(selection={"min_total_saving_percent": 1})
    new.launch()
    filled = [run for name, run in by_name(new)[1].items() if "first run" in name]
    assert [(run.data.tags["release"], run.data.tags["dagster.run_id"]) for run in filled] == [
        (first, unseen.run_id)
    ] * 3
    assert not any((new.home / "state/.unsent").iterdir())


@pytest.mark.slow
def test_a_partial_run_records_what_it_measured_and_the_rest_is_added_later(new):
    partial = new.pick(*(key for key in new.stale() if key not in ("selection", "evidence", "leakage", "release")))
    runs = tokenizers(new)
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 3
    assert runs["1200"].data.metrics["tokens"] == new.shown("metric/1200/tokens")["tokens"]
    assert runs["1200"].data.tags["dagster.run_id"] == partial.run_id

    whole = new.launch()
    new.launch()
    again = tokenizers(new)
    assert {name: run.info.run_id for name, run in again.items()} == {n: run.info.run_id for n, run in runs.items()}
    assert {run.data.tags["dagster.run_id"] for run in again.values()} == {whole.run_id}
    assert len(mlflow_runs(new.home)[0].get_metric_history(again[None].info.run_id, "tokens_by_vocab_size")) == 5


@pytest.mark.slow
def test_names_tell_the_kinds_of_run_apart_and_each_run_has_its_datasets(new, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "our team")
    new.launch()
    new.launch("experiment", overrides={"seed": 7})
    new.edit(seed=7)
    new.launch()
    (new.folder / "b.jsonl").write_bytes(jsonl(records("c")))
    new.launch(refresh=True)
    _, runs = by_name(new, "our team")
    parents = [name for name, run in runs.items() if "role" not in run.data.tags]
    assert [name.rsplit(" ", 3)[0] for name in reversed(parents)] == [
        "first run",
        "experiment seed=7",
        "edit seed",
        "refresh",
    ]
    revision = read(new.links / "refreshed/manifest.json")["sources"]["b"]["revision"]
    for run in (run for name, run in runs.items() if "refresh" in name):
        datasets = {one.dataset.name: one.dataset for one in run.inputs.dataset_inputs}
        assert (sorted(datasets), json.loads(datasets["b"].source)) == (["a", "b"], {"uri": "b.jsonl"})
        assert revision.startswith(datasets["b"].digest)


@pytest.mark.slow
def test_an_edit_is_named_against_the_last_run_and_a_column_has_one_yardstick(green):
    green.edit(vocab_sizes=[700, 1000, 1200], selection={"min_total_saving_percent": 1})
    green.launch()
    tokens = {name: own["tokens"] for name, own in read(green.links / "latest/evaluation.json")["candidates"].items()}
    for name, run in ((name, run) for name, run in by_name(green)[1].items() if "(edit" in name):
        savings = {
            key: value
            for key, value in run.data.metrics.items()
            if key.endswith("saving_percent") and "cost" not in key
        }
        assert savings == {
            "against.700.saving_percent": pytest.approx(100 * (1 - tokens[name.split()[0]] / tokens["700"]))
        }
    green.edit()
    green.launch()
    green.edit(seed=3)
    green.launch()
    assert any(name.rpartition(" ")[0] == "edit seed" for name in by_name(green)[1])


@pytest.mark.slow
def test_a_bucket_that_takes_no_file_costs_no_figure_and_gets_the_files_later(new, s3, s3_server, cli, monkeypatch):
    from mlflow import MlflowClient
    from s3fs import S3FileSystem

    address, bucket = f"http://127.0.0.1:{(port := free_port())}", f"{s3.url}-later"
    stores = ["--backend-store-uri", f"sqlite:///{new.folder}/server.db", "--default-artifact-root", bucket]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    options = ["--host", "127.0.0.1", "--port", port, "--workers", 1, "--no-serve-artifacts"]
    with started([sys.executable, "-m", "mlflow", "server", *stores, *options], cwd=new.folder):
        wait_for(lambda: answers(f"{address}/health"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        warned, client = scholartok("run", new.recipe, "--home", new.home).stderr, MlflowClient(address)
        assert (warned.count("artifact store did not take"), bucket in warned, "TRACKING_URI" in warned) == (
            1,
            True,
            False,
        )
        runs = client.search_runs(["1"])
        assert [(run.info.status, len(run.data.metrics) > 10) for run in runs] == [("FINISHED", True)] * 3

        S3FileSystem().mkdir(bucket)
        new.launch()
        (parent,) = (run.info.run_id for run in runs if "role" not in run.data.tags)
        cli("verify", client.download_artifacts(parent, "", str(new.folder / "download")))
    assert not any((new.home / "state/.unsent").iterdir())


@pytest.mark.slow
def test_in_a_home_that_was_moved_old_and_new_runs_have_their_files_there(green):
    green.edit(vocab_sizes=[1000, 1100])
    green.launch()
    client, runs = mlflow_runs(green.home)
    assert len(runs) == 6
    assert all(run.info.artifact_uri.startswith(green.home.as_uri()) for run in runs)
    assert all(client.list_artifacts(run.info.run_id) for run in runs)


@pytest.mark.slow
def test_a_deleted_parent_comes_back_to_its_children(green):
    mlflow_runs(green.home)[0].delete_run(tokenizers(green)[None].info.run_id)
    green.launch()
    runs = tokenizers(green)
    assert len(mlflow_runs(green.home)[1]) == 3
    assert {runs[name].data.tags["mlflow.parentRunId"] for name in ("1000", "1200")} == {runs[None].info.run_id}


@pytest.mark.slow
def test_another_baseline_file_is_another_run(green):
    green.edit(baselines=["base.json"])
    for size in ("1000", "1200"):
        shutil.copyfile(green.links / f"current/candidates/{size}/tokenizer.json", green.folder / "base.json")
        green.launch()
    assert all("release" in run.data.tags for run in mlflow_runs(green.home)[1])
    measured = [run.data for run in mlflow_runs(green.home)[1] if run.data.tags.get("role") == "baseline"]
    assert [(data.params["vocab_size"], data.metrics["vocab_size"]) for data in measured] == [
        ("1200", 1200),
        ("1000", 1000),
    ]
