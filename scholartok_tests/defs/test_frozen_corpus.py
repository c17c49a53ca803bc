"""A recipe's corpus and the frozen tokenizer."""

import re
import shutil

import dagster as dg
import pytest

from scholartok_assets import build_definitions
from scholartok_tests.support.running import mlflow_runs, read, scholartok
from scholartok_tests.support.text import jsonl, records, write_recipe

CORPUS = dg.AssetKey(["small", "corpus"])


def made_with(home):
    corpus = home / "corpora/small" / (home / "releases/small/current").resolve().name
    return read(corpus / "manifest.json")


@pytest.mark.slow
def test_a_mix_has_its_own_sources_and_depends_on_current_from_the_first_run(tmp_path):
    (tmp_path / "c.jsonl").write_bytes(jsonl(records("c", 50) + records("a", 50)))
    sources = [{"name": "a", "weight_percent": 50}, {"name": "c", "path": "c.jsonl", "weight_percent": 50}]
    recipe = write_recipe(tmp_path, corpus={"sources": sources, "token_budget": 100_000, "on_shortfall": "keep"})
    definitions = build_definitions(recipe, home := tmp_path / "home")
    parents = definitions.resolve_asset_graph().get(CORPUS).parent_keys
    assert {"/".join(key.path[1:]) for key in parents if key.path[1] != "corpus_split"} == {
        "source/a",
        "corpus_source/c",
        "current",
    }
    result = definitions.resolve_job_def("small_corpus").execute_in_process()
    checks = {one.check_name: one for one in result.get_asset_check_evaluations() if one.asset_key == CORPUS}
    assert {name: one.passed for name, one in checks.items()} == {
        "no_exact_copies": False,
        "shares_met": False,
        "text_kept": True,
    }
    assert "Source c gives" in checks["shares_met"].description
    manifest, version = made_with(home), (home / "releases/small/current").resolve().name
    assert manifest["tokenizers"][0]["release"] == f"small/{version}"
    (run,) = (run.data for run in mlflow_runs(home)[1] if run.data.tags.get("role") == "corpus")
    assert "Warning: Source c gives" in run.tags["mlflow.note.content"]
    assert run.tags["made_with"] == f"small/{version}"
    assert run.metrics["sources.c.splits.train.num_tokens"] == manifest["sources"]["c"]["tokens"]


@pytest.mark.slow
def test_only_a_promotion_changes_the_tokenizer_of_a_corpus_and_any_other_is_announced(tmp_path):
    home = tmp_path / "home"

    def run(*options, tokenizer="current", size=300_000, **mix):
        recipe = write_recipe(tmp_path, training_utf8_bytes=size, corpus={"tokenizers": tokenizer, **mix})
        return scholartok("run", recipe, "--home", home, *options).stderr

    assert "not with the frozen" not in run()
    frozen = made_with(home)["tokenizers"]
    assert "Fitting" not in run(sources=["b"], token_budget=9000)
    assert (list(made_with(home)["sources"]), made_with(home)["tokenizers"]) == (["b"], frozen)
    assert "Fitting" in run(size=200_000)
    assert made_with(home)["tokenizers"] == frozen
    told = run(size=200_000, tokenizer="selected")
    assert told.index("not with the frozen tokenizer") < told.index("Encoding")
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        assert (
            "frozen"
            in instance.get_latest_materialization_event(CORPUS).asset_materialization.metadata["warning"].value
        )
    arguments = [tmp_path / "a.jsonl", "--tokenizer", home / "releases/small/latest", "--out", tmp_path / "plain"]
    assert "not with the frozen tokenizer" in scholartok("tokenize", *arguments).stderr
    assert "not with the frozen" not in run("--promote", size=200_000, out="elsewhere")
    assert read(tmp_path / "elsewhere/manifest.json")["tokenizers"] == made_with(home)["tokenizers"] != frozen


@pytest.mark.slow
def test_a_corpus_of_an_outside_tokenizer_is_credited_to_no_release(green, chat_release):
    shutil.copy(chat_release / "tokenizer.json", green.folder / "outside.json")
    green.edit(corpus={"tokenizers": "outside.json"})
    green.launch("corpus")
    assert ("release" in green.shown("corpus"), green.version("release") in str(green.shown("corpus"))) == (
        False,
        False,
    )
    assert [path.is_symlink() for path in (green.home / "corpora/small").iterdir()] == [False]
    green.edit(corpus={"tokenizers": "outside.json"}, vocab_sizes=[900])
    green.launch()
    assert "corpus" not in green.stale()


def test_names_alone_keep_the_recipes_weights_and_a_corpus_stays_out_of_its_sources(cli, tmp_path):
    mix = {"sources": ["a", {"name": "b", "max_epochs": 2}], "token_budget": "50K"}
    assert re.search(r"a +30,000 (?s:.*) b +20,000", cli("check", write_recipe(tmp_path, corpus=mix), "--sources").out)
    recipe = write_recipe(tmp_path, corpus={"sources": {"name": "c", "path": "."}, "keep_parts": "parts"})
    assert "is inside an input" in cli("check", recipe, "--sources", status=2).err
