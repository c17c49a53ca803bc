import json
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import httpx
import pytest

from scholartok_tests.support.running import (
    answers,
    free_port,
    graphql,
    mlflow_runs,
    read,
    scholartok,
    started,
    ui,
    wait_for,
)
from scholartok_tests.support.text import hub_recipe, packed, records, write_recipe

pytestmark = pytest.mark.browser


def runs(dagster):
    return graphql(dagster, "{runsOrError {... on Runs {results {id status}}}}")["runsOrError"]["results"]


def click_and_wait(page, dagster, button):
    """Gives the run that the click has launched, once that has ended."""
    before = len(runs(dagster))
    page.get_by_role("button", name=button).click()

    def ended():
        found = runs(dagster)
        return len(found) > before and found[0]["status"] in ("SUCCESS", "FAILURE") and found[0]

    return wait_for(ended, 240, pause=1)


def reload_until(page, url, words):
    def shown():
        page.goto(url)
        page.get_by_text("The flow").first.wait_for()
        return page.get_by_text(words).count()

    wait_for(shown, pause=2)


def is_whole(page, words):
    """Whether every line of the text is on top where it ends, and so neither clipped nor covered."""
    return page.get_by_text(words).first.evaluate("""element => {
        element.scrollIntoView({block: "center"});
        for (let outer = element; outer; outer = outer.parentElement) outer.scrollLeft = 0;
        const range = document.createRange();
        range.selectNodeContents(element);
        return [...range.getClientRects()].filter(line => line.width > 4).every(
            line => element.contains(document.elementFromPoint(line.right - 2, line.top + line.height / 2)));
    }""")


@contextmanager
def served(recipe):
    """Gives Dagster's address, and the links that `ui` printed."""
    printed = recipe.with_name("printed.txt")
    with printed.open("w") as out, ui(recipe, "--home", recipe.parent / "home", stdout=out) as (dagster, _):
        wait_for(lambda: "MLflow" in printed.read_text())
        yield dagster, dict(line.split() for line in printed.read_text().splitlines())


def test_one_click_makes_every_asset_and_leads_to_the_decision_the_report_and_mlflow(page, tmp_path):
    with served(write_recipe(tmp_path, corpus={})) as (dagster, links):
        page.goto(links["Dagster"])
        page.get_by_text("There is none yet").wait_for()
        run = click_and_wait(page, dagster, "Materialize all")
        assert run["status"] == "SUCCESS"
        release = tmp_path / "home/releases/small/current"
        reason = read(release / "selection.json")["reason"]
        reload_until(page, links["Dagster"], reason)
        assert is_whole(page, reason)
        report = page.get_by_role("link", name="Read the report").get_attribute("href")

        checks = "assetChecksOrError {... on AssetChecks {checks {executionForLatestMaterialization {status}}}}"
        fields = f"isMaterializable staleStatus assetMaterializations {{runId}} {checks}"
        made = [
            node for node in graphql(dagster, f"{{assetNodes {{{fields}}}}}")["assetNodes"] if node["isMaterializable"]
        ]
        assert [(node["assetMaterializations"][:1], node["staleStatus"]) for node in made] == [
            ([{"runId": run["id"]}], "FRESH")
        ] * 38
        results = [check for node in made for check in node["assetChecksOrError"]["checks"]]
        assert results == [{"executionForLatestMaterialization": {"status": "SUCCEEDED"}}] * 14

        edges = graphql(
            dagster,
            """{assetNodes(pipeline: {pipelineName: "small_corpus", repositoryName: "__repository__",
            repositoryLocationName: "scholartok"}) {assetKey {path} dependencyKeys {path}}}""",
        )["assetNodes"]
        parents = {node["assetKey"]["path"][-1]: [key["path"][-1] for key in node["dependencyKeys"]] for node in edges}
        assert (parents["current"], "current" in parents["corpus"]) == (["release"], True)
        page.goto(f"{dagster}/assets/small/corpus")
        page.goto(page.locator("a[href$='report.html']").first.get_attribute("href"))
        page.get_by_role("heading", name="From rows to tokens").wait_for()

        page.goto(f"{dagster}/assets/small/selection")
        assert is_whole(page, reason)
        assert not is_whole(page, "compare-runs")
        page.goto(page.locator("a[href*='compare-runs']").first.get_attribute("href"))
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        page.get_by_text("bytes_per_token", exact=True).first.wait_for()
        page.get_by_role("link", name="Model registry").wait_for()  # the mode for traces has none

        page.goto(f"{dagster}/assets/small/release")
        assert page.locator("a[href$='report.html']").first.get_attribute("href") == report
        page.goto(report)
        page.get_by_role("heading", name="Use 1000").wait_for()
        page.get_by_text(f"small/{release.resolve().name}").wait_for()
        assert httpx.get(report.replace("report.html", "recipe.json"), trust_env=False).status_code == 404
        assert httpx.get(report, headers={"Host": "elsewhere.example"}, trust_env=False).status_code == 404

        page.goto(links["MLflow"])
        page.get_by_role("link", name=re.compile("^first run")).click()
        back = page.get_by_role("link", name="Open the Dagster run")
        assert back.get_attribute("href") == f"{dagster}/runs/{run['id']}"

        swept = scholartok(
            "run", tmp_path / "recipe.json", "--home", tmp_path / "home", "--set", "sources.a.weight_percent=5,60"
        )
        page.goto(re.search(r"http://\S+", swept.stdout)[0])
        page.get_by_role("link", name=re.compile("^60, winner")).wait_for()
        for tokens in re.findall(r" 1000 +([\d,]+) ", swept.stdout):
            assert is_whole(page, tokens.replace(",", ""))
        assert page.get_by_role("link", name=re.compile(r"\(sweep ")).all_inner_texts()[1].startswith("5 (")


def test_a_refresh_is_promoted_an_edit_shows_as_stale_and_ctrl_c_ends_a_run(page, hub, tmp_path):
    recipe, folder = hub_recipe(hub, tmp_path, refresh={"cron": "* * * * *"}), tmp_path / "home/releases/small"
    scholartok("run", recipe, "--home", tmp_path / "home")
    first, _ = (folder / "current").resolve().name, hub.publish("o/b", {"d.json.gz": packed(records("c"))})
    with served(recipe) as (dagster, links):
        page.goto(f"{dagster}/locations/scholartok/schedules/small_refresh")
        page.locator("label:has(input[type=checkbox])").first.click()
        wait_for(lambda: [run["status"] for run in runs(dagster)] == ["SUCCESS"] * 2, 240, pause=1)
        second = (folder / "refreshed").resolve().name
        page.goto(f"{dagster}/assets/small/release")
        assert is_whole(page, "The frozen tokenizer would lose")
        reload_until(page, links["Dagster"], f"current is still {first}")
        promotion = page.get_by_role("link", name="Promote a release").get_attribute("href")
        (folder / "latest").unlink()
        (folder / "latest").symlink_to(first)
        page.goto(dagster + promotion)
        assert click_and_wait(page, dagster, "Launch Run")["status"] == "SUCCESS"
        assert (folder / "current").resolve().name == second != first
        page.goto(f"{dagster}/assets/small/release")
        page.get_by_text("It is current, the frozen tokenizer").wait_for()
        assert not page.get_by_text("would lose").count()
        checks = "assetChecksOrError {... on AssetChecks {checks {executionForLatestMaterialization {status}}}}"
        (node,) = graphql(dagster, f'{{assetNodes(assetKeys: [{{path: ["small", "release"]}}]) {{{checks}}}}}')[
            "assetNodes"
        ]
        assert (
            node["assetChecksOrError"]["checks"] == [{"executionForLatestMaterialization": {"status": "SUCCEEDED"}}] * 2
        )

        recipe.write_text(json.dumps(read(recipe) | {"selection": {"min_total_saving_percent": 1}}))

        def stale():
            nodes = graphql(dagster, "{assetNodes {assetKey {path} staleStatus}}")["assetNodes"]
            return [node["assetKey"]["path"] for node in nodes if node["staleStatus"] == "STALE"]

        assert wait_for(stale, pause=1) == [["small", "selection"]]
        page.goto(f"{dagster}/assets/small/selection")
        page.get_by_text("Unsynced").first.wait_for()

        page.goto(f"{dagster}/locations/scholartok/jobs/small_experiment/playground")
        page.locator(".CodeMirror").first.evaluate(
            "editor => editor.CodeMirror.setValue('resources: {small_run: {config: {overrides: {sede: 7}}}}')"
        )
        page.get_by_role("button", name="Launch Run").click()
        page.get_by_text("did you mean `seed`").first.wait_for()

        page.goto(links["Dagster"])
        hub.fault = lambda *_: time.sleep(5)
        page.get_by_role("button", name="Materialize all").click()
        wait_for(lambda: runs(dagster)[0]["status"] == "STARTED")
    with dg.DagsterInstance.from_config(str(tmp_path / "home/dagster")) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["CANCELED", *["SUCCESS"] * 3]
    assert {run.data.tags["dagster.run_url"].partition("/runs")[0] for run in mlflow_runs(tmp_path / "home")[1]} == {
        dagster
    }


def test_dagster_dev_runs_from_the_checkout_and_shows_a_shortfall(page, tmp_path, monkeypatch):
    monkeypatch.setenv("SCHOLARTOK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SCHOLARTOK_RECIPES", str(write_recipe(tmp_path, training_utf8_bytes="9 MB")))
    dagster = f"http://127.0.0.1:{(port := free_port())}"
    with started(
        [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "--port", port], cwd=Path(__file__).parents[2]
    ):
        wait_for(lambda: answers(f"{dagster}/server_info"))
        page.goto(f"{dagster}/locations/scholartok/jobs/small_release")
        run = click_and_wait(page, dagster, "Materialize all")
        assert run["status"] == "FAILURE"
        page.goto(f"{dagster}/runs/{run['id']}?logs=type:STEP_FAILURE")
        page.get_by_text("cannot fill its train quota").first.wait_for()

        write_recipe(tmp_path, vocab_sizes=[900, 1000])
        page.goto(f"{dagster}/locations/scholartok/jobs/small_release")
        page.goto(f"{dagster}/runs/{click_and_wait(page, dagster, 'Materialize all')['id']}?logs=type:STEP_FAILURE")
        page.get_by_text("Click Reload definitions").first.wait_for()
