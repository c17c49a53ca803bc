import pytest

from scholartok_assets import load_recipe
from scholartok_assets.pipeline.refresh import look_upstream
from scholartok_assets.release.promote import promote
from scholartok_assets.storage.home import Home
from scholartok_tests.support.running import build, read, scholartok
from scholartok_tests.support.text import hub_recipe, jsonl, packed, records, write_recipe


def test_only_a_commit_that_touches_its_files_changes_a_source(hub, tmp_path):
    recipe, home = load_recipe(hub_recipe(hub, tmp_path)), Home(tmp_path / "home")
    assert str(look_upstream(recipe, home)) == "No source has changed."
    hub.publish("o/a", {"README.md": b"new words"})
    assert "touches none of its files" in str(look_upstream(recipe, home))
    commit = hub.publish("o/b", {"d.json.gz": packed(records("c"))})
    for _ in range(2):  # until a refresh has ended well, it is found again
        upstream = look_upstream(recipe, home)
        assert (upstream.changed, upstream.revisions) == (["b"], {"a": recipe.sources[0].revision, "b": commit})


def test_a_source_out_of_reach_hides_no_change(hub, tmp_path):
    recipe = load_recipe(hub_recipe(hub, tmp_path))
    hub.publish("o/b", {"d.json.gz": packed(records("c"))})
    hub.fault = lambda _, path: 503 if "/o/a/revision" in path else None
    upstream = look_upstream(recipe, Home(tmp_path / "home"))
    assert (upstream.changed, upstream.revisions["a"]) == (["b"], recipe.sources[0].revision)
    assert "Source a could not be looked up" in str(upstream)


def test_local_files_are_watched_and_a_missing_folder_keeps_its_sample(tmp_path):
    first = build(write_recipe(tmp_path, curves={"seeds": [3]}), tmp_path / "home")
    (tmp_path / "a.jsonl").touch()
    assert not look_upstream(first.run.recipe, first.run.home).changed
    (tmp_path / "a.jsonl").unlink()
    (tmp_path / "b.jsonl").write_bytes(jsonl(records("c")))
    upstream = look_upstream(first.run.recipe, first.run.home)
    again = build(tmp_path / "recipe.json", tmp_path / "home", revisions=upstream.revisions)["mixture"]
    assert upstream.changed == ["b"]
    assert [again.sources[name] == first["mixture"].sources[name] for name in "ab"] == [True, False]


@pytest.mark.slow
def test_pins_between_two_refreshes_are_behind_and_newer_ones_are_not(hub, tmp_path, cli):
    recipe, home = hub_recipe(hub, tmp_path), tmp_path / "home"
    second, third, fourth = (hub.publish("o/b", {"d.json.gz": packed(records(name))}) for name in "cde")
    for commit in (second, third):
        build(recipe, home, purpose="refresh", revisions={"b": commit})

    def pinned_to(commit):
        a, b = read(recipe)["sources"]
        return build(write_recipe(tmp_path, [a, b | {"revision": commit}]), home)["release"]

    assert [pinned_to(commit).ledger.newer_pins for commit in (second, third, fourth)] == [{"b": third}, {}, {}]
    advice = cli("promote", pinned_to(second).folder, "--home", home).out
    assert ("older files" in advice, third in advice, second in advice) == (True, True, False)


def test_a_promotion_outdates_the_comparison_with_the_frozen_tokenizer(tmp_path):
    build(write_recipe(tmp_path), tmp_path / "home")
    looser = build(write_recipe(tmp_path, selection={"min_total_saving_percent": 1}), tmp_path / "home")["release"]
    assert looser.drift.is_warning
    promote(looser.folder)
    assert looser.drift is None


@pytest.mark.slow
def test_a_refresh_makes_a_release_to_promote_and_leaves_the_pins(hub, tmp_path, cli):
    recipe, home = hub_recipe(hub, tmp_path), tmp_path / "home"
    written, links = recipe.read_bytes(), home / "releases/small"
    scholartok("run", recipe, "--home", home)
    frozen, commit = (links / "current").resolve(), hub.publish("o/b", {"d.json.gz": packed(records("c"))})
    hub.sent.clear()
    printed = scholartok("refresh", recipe, "--home", home).stdout
    assert set(hub.sent) == {"o/b"}
    assert "The frozen tokenizer" in printed
    assert "ids change their meaning" in printed
    assert read(links / "latest/manifest.json")["sources"]["b"]["revision"] == commit
    assert (recipe.read_bytes(), (links / "current").resolve()) == (written, frozen)
    assert "No source has changed" in cli("refresh", recipe, "--home", home).out
    assert f'revision: "{commit}"  # b' in cli("promote", "small/latest", "--home", home).out
    assert load_recipe(links / "current/recipe.json").sources[1].revision == commit
    assert not any(b"hf_secretsecret" in path.read_bytes() for path in home.rglob("*") if path.is_file())
