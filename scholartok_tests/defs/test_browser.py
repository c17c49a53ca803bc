import re
import sys
from pathlib import Path

import pytest

from scholartok_tests.support.running import answers, free_port, graphql, started, ui, wait_for
from scholartok_tests.support.text import write_recipe

pytestmark = pytest.mark.browser


def materialize_all(page, dagster, job):
    page.goto(f"{dagster}/locations/scholartok/jobs/{job}")
    page.get_by_role("button", name="Materialize all").click()

    def ended():
        runs = graphql(dagster, "{runsOrError {... on Runs {results {id status}}}}")["runsOrError"]["results"]
        return runs and runs[0]["status"] in ("SUCCESS", "FAILURE") and runs[0]

    return wait_for(ended, 240, pause=1)


def test_one_click_makes_every_asset_and_leads_to_mlflow_and_back(page, tmp_path):
    with ui(write_recipe(tmp_path), "--home", tmp_path / "home") as (dagster, _):
        run = materialize_all(page, dagster, "small_release")
        assert run["status"] == "SUCCESS"
        checks = "assetChecksOrError {... on AssetChecks {checks {executionForLatestMaterialization {status}}}}"
        nodes = graphql(
            dagster, f"{{assetNodes {{isMaterializable staleStatus assetMaterializations {{runId}} {checks}}}}}"
        )["assetNodes"]
        made = [node for node in nodes if node["isMaterializable"]]
        assert [(node["assetMaterializations"], node["staleStatus"]) for node in made] == [
            ([{"runId": run["id"]}], "FRESH")
        ] * 29
        results = [
            check["executionForLatestMaterialization"]
            for node in nodes
            for check in node["assetChecksOrError"]["checks"]
        ]
        assert results == [{"status": "SUCCEEDED"}] * 9

        page.goto(f"{dagster}/assets/small/selection")
        page.goto(page.locator("a[href*='compare-runs']").first.get_attribute("href"))
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        page.get_by_text("bytes_per_token", exact=True).first.wait_for()

        page.goto(f"{dagster}/assets/small/release")
        page.goto(page.locator("a[href$='report.html']").first.get_attribute("href"))
        page.frame_locator("iframe").get_by_role("heading", name="Use 1000").wait_for()
        page.goto(re.sub("/artifacts.*", "", page.url))
        assert (
            page.get_by_role("link", name="Open the Dagster run").get_attribute("href") == f"{dagster}/runs/{run['id']}"
        )


def test_dagster_dev_runs_from_the_checkout_and_shows_a_shortfall(page, tmp_path, monkeypatch):
    monkeypatch.setenv("SCHOLARTOK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SCHOLARTOK_RECIPES", str(write_recipe(tmp_path, training_utf8_bytes="9 MB")))
    dagster = f"http://127.0.0.1:{(port := free_port())}"
    with started(
        [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "--port", port], cwd=Path(__file__).parents[2]
    ):
        wait_for(lambda: answers(f"{dagster}/server_info"))
        run = materialize_all(page, dagster, "small_release")
        assert run["status"] == "FAILURE"
        page.goto(f"{dagster}/runs/{run['id']}?logs=type:STEP_FAILURE")
        page.get_by_text("cannot fill its train quota").first.wait_for()
