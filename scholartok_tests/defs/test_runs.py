"""Real Dagster runs, with a real MLflow store."""

import random
import signal
import subprocess
import time

import dagster as dg
import pytest

from scholartok_assets import build_definitions
from scholartok_tests.support.running import COMMAND, mlflow_runs, read, scholartok, tree
from scholartok_tests.support.text import write_recipe


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a home with spaces")
    write_recipe(folder)
    recipe = write_recipe(folder, [{"name": "café notes", "path": "a.jsonl"}, {"name": "web-text", "path": "b.jsonl"}])
    first_two = [
        subprocess.Popen([*COMMAND, "run", recipe], cwd=folder, stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    printed = [process.communicate()[0] for process in first_two]
    assert [process.returncode for process in first_two] == [0, 0]
    return recipe, folder / "data", printed[0]


def test_two_runs_at_once_in_a_new_home_share_one_release_and_its_mlflow_runs(ran):
    recipe, home, printed = ran
    assert "1000 is selected" in printed
    assert len(list((home / "releases/small").iterdir())) == 3
    assert [run.info.status for run in mlflow_runs(home)[1]] == ["FINISHED"] * 3
    assert not (recipe.parent / "mlruns").exists()


def test_mlflow_has_the_releases_figures_files_and_links(ran):
    _, home, _ = ran
    release, (client, runs) = home / "releases/small/current", mlflow_runs(home)
    by_name = {
        run.data.params.get("tokenizer_name"): run for run in runs if run.data.tags["release"] == release.resolve().name
    }
    parent, larger = by_name[None], by_name["1200"]
    measured, comparison = (
        read(release / "evaluation.json")["candidates"]["1200"],
        read(release / "selection.json")["comparisons"][0],
    )
    assert larger.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert all(larger.data.metrics[name] == value for name, value in measured.items() if isinstance(value, int | float))
    assert larger.data.metrics["sources.cafe_notes.tokens"] == measured["sources"]["café notes"]["tokens"]
    assert (
        parent.data.metrics["comparisons.1200_vs_1000.saving_interval_percent.low"]
        == comparison["saving_interval_percent"][0]
    )
    evidence = read(release / "evidence.json")
    assert larger.data.metrics["cost.flops_per_byte"] == evidence["cost"]["1200"]["flops_per_byte"]
    curve = client.get_metric_history(parent.info.run_id, "tokens_by_vocab_size")
    assert [(m.step, m.value) for m in curve] == [(point["at"], point["tokens"]) for point in evidence["by_vocab_size"]]
    assert (
        parent.data.params["sources.web-text.revision"]
        == read(release / "manifest.json")["sources"]["web-text"]["revision"]
    )
    assert {"recipe.json", "report.html", "tokenizer.json"} <= {
        file.path for file in client.list_artifacts(parent.info.run_id)
    }
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        assert instance.get_run_by_id(parent.data.tags["dagster.run_id"]).is_success
        assert not instance.telemetry_enabled
        records = instance.fetch_materializations(dg.AssetKey(["small", "vocab", "1200"]), 1, ascending=True).records
    assert records[0].asset_materialization.metadata["MLflow run"].url.count(larger.info.run_id)


def test_every_stage_is_an_asset_with_lineage(ran):
    graph = build_definitions([ran[0], "demo"], ran[1]).resolve_asset_graph()

    def parents(*key):
        return {"/".join(parent.path[1:]) for parent in graph.get(dg.AssetKey(["small", *key])).parent_keys}

    assert parents("sample", "cafe_notes") == {"source/cafe_notes"}
    assert parents("fit") == {"split/train"}
    assert parents("metric", "1200", "renyi_efficiency") == {"vocab/1200", "split/validation"}
    assert not graph.has(dg.AssetKey(["small", "corpus"]))
    assert all(node.description for node in graph.asset_nodes)


@pytest.mark.slow
def test_killed_at_ten_moments_a_run_resumes_to_the_same_release(tmp_path):
    recipe, began = write_recipe(tmp_path), time.monotonic()
    scholartok("run", recipe, "--home", tmp_path / "calm")
    whole, draw = time.monotonic() - began, random.Random(0)
    for pair in range(5):
        home = tmp_path / f"killed-{pair}"
        for share in (0.95, 0.6):
            with subprocess.Popen([*COMMAND, "run", recipe, "--home", home]) as process:
                time.sleep(whole * draw.uniform(0.15, share))
                process.send_signal(signal.SIGKILL)
        scholartok("run", recipe, "--home", home)
        assert tree(home / "releases/small/current") == tree(tmp_path / "calm/releases/small/current")
        assert [run.info.status for run in mlflow_runs(home)[1]] == ["FINISHED"] * 3
