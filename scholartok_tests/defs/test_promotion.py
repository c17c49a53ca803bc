"""From a refresh to a promotion."""

import threading

import dagster as dg
import pytest

from scholartok_assets.defs import schedule
from scholartok_tests.support.deployment import Deployment, asset, failure
from scholartok_tests.support.running import scholartok
from scholartok_tests.support.text import hub_recipe, packed, records


@pytest.fixture
def pinned(hub, tmp_path):
    hub_recipe(hub, tmp_path)
    return Deployment(tmp_path)


def tick(deployment):
    context = dg.build_schedule_context(deployment.instance, repository_def=deployment.definitions.get_repository_def())
    return deployment.definitions.resolve_schedule_def("small_refresh").evaluate_tick(context)


def warnings(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


@pytest.mark.slow
def test_after_a_refresh_the_old_pins_are_said_to_be_behind_and_nobody_is_sent_back(hub, pinned):
    assert not warnings(pinned.launch())
    first, commit = pinned.version("release"), hub.publish("o/b", {"d.json.gz": packed(records("c"))})
    (request,) = tick(pinned).run_requests
    assert warnings(pinned.launch(**request.run_config["resources"]["small_run"]["config"])) == {"frozen_still_good"}
    refreshed, verdict = pinned.version("release"), pinned.shown("release")["still good?"]
    assert pinned.current_in_graph() == first
    assert pinned.last("sample/b").tags["dagster/input_data_version/small/source/b"] == commit
    hub.publish("o/a", {"README.md": b"new words"})
    assert "touches none of its files.\nNo source has changed" in tick(pinned).skip_message
    assert verdict.partition(":")[0] in (pinned.links / "refreshed/report.html").read_text().replace("&#39;", "'")

    assert warnings(pinned.launch()) == {"pins_up_to_date"}
    assert [(pinned.links / name).resolve().name for name in ("latest", "refreshed")] == [refreshed] * 2
    assert "is for revision" in failure(
        pinned.launch(assets=[asset("release")], succeeds=False, refresh=True, revisions={"b": commit})
    )
    pinned.launch("promote")
    assert pinned.current_in_graph() == (pinned.links / "current").resolve().name == refreshed
    assert (pinned.stale(), "still good?" in pinned.shown("release")) == (set(), False)

    printed = scholartok("run", pinned.recipe, "--home", pinned.home).stdout
    for told in (printed, pinned.shown("release")["current"]):
        assert "pins are behind" in told
        assert commit in told
        assert refreshed in told
        assert "adopt" not in told
    assert pinned.current_in_graph() == refreshed


@pytest.mark.slow
def test_the_job_and_the_command_promote_any_version_and_the_graph_shows_it(green, cli):
    first = green.version("release")
    cli("promote", first, "--home", green.home)
    green.launch("experiment", overrides={"training_utf8_bytes": 100_000})
    other = green.shown("experiment")["version"]
    promoted = green.launch("promote", ops={"small_adopt": {"config": {"version": other}}})
    assert "ids change their meaning" in "".join(
        entry.user_message for entry in green.instance.all_logs(promoted.run_id)
    )
    assert green.current_in_graph() == (green.links / "current").resolve().name == other
    assert first in failure(green.launch("promote", ops={"small_adopt": {"config": {"version": "x"}}}, succeeds=False))
    cli("promote", first, "--home", green.home)
    assert green.current_in_graph() == first


def test_a_source_that_never_answers_fails_the_tick_and_hides_no_change(hub, pinned, monkeypatch):
    monkeypatch.setattr(schedule, "LOOKUP_SECONDS", 1)
    ended = threading.Event()
    hub.fault = lambda _, path: ended.wait() and None if "/o/a/" in path else None
    try:
        with pytest.raises(dg.DagsterError) as failed:
            tick(pinned)
        assert "Source a could not be looked up, and stays as it was: It did not answer" in str(failed.value.__cause__)
        commit = hub.publish("o/b", {"d.json.gz": packed(records("c"))})
        (request,) = tick(pinned).run_requests
    finally:
        ended.set()
    assert request.run_config["resources"]["small_run"]["config"]["revisions"]["b"] == commit
    assert "Source a could not be looked up" in request.tags["scholartok/found"]


@pytest.mark.slow
def test_a_refresh_makes_the_first_release_current_and_more_tokens_are_not_advised(new):
    new.launch(refresh=True)
    assert new.current_in_graph() == (new.links / "current").resolve().name == new.version("release")
    new.edit(training_utf8_bytes=20_000, vocab_sizes=1000)
    new.launch()
    told = " ".join(new.shown("release")[name] for name in ("still good?", "current"))
    assert ("more tokens" in told, "is still" in told, "adopt" in told) == (True, True, False)
