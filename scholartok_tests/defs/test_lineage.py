"""The graph tells the truth: what it shows as stale, and what it shows as an asset's inputs."""

import shutil

import dagster as dg
import pytest

from scholartok_assets import build_definitions
from scholartok_assets.pipeline.steps import metrics
from scholartok_assets.storage.disk import file_digest
from scholartok_tests.support.deployment import STAGES, asset, failure, materialized
from scholartok_tests.support.faults import before_renames, damage
from scholartok_tests.support.running import mlflow_runs, read
from scholartok_tests.support.text import jsonl, records

LOOSE_RULE = {"selection": {"min_total_saving_percent": 1}}


def weighted(a, b):
    return [
        {"name": "a", "path": "a.jsonl", "weight_percent": a},
        {"name": "b", "path": "b.jsonl", "weight_percent": b},
    ]


@pytest.mark.slow
def test_an_edit_makes_exactly_the_assets_that_read_it_stale(green):
    assert green.stale() == set()
    for edit, stale in [
        ({"sources": weighted(50, 50)}, {"sample/a", "sample/b", "mixture"}),
        ({"seed": 5}, {"sample/a", "sample/b"}),
        (LOOSE_RULE, {"selection"}),
        ({"special_tokens": ["<|a|>", "<|b|>", "<|c|>", "<|d|>"]}, {"vocab/1000", "vocab/1200"}),
        ({"sources": [weighted(60, 40)[0] | {"parent_field": "text"}, weighted(60, 40)[1]]}, {"source/a", "sample/a"}),
        ({"refresh": {"cron": "0 5 * * 1"}}, set()),
    ]:
        green.edit(**{"sources": weighted(60, 40)} | edit)
        assert green.stale() == stale


@pytest.mark.slow
def test_new_data_makes_stale_what_was_made_of_the_old(green):
    (green.folder / "b.jsonl").write_bytes(jsonl(records("c")))
    green.pick("source/a", "source/b")
    assert green.stale() == {"sample/b", "mixture"}
    assert "Materialize sample/b" in failure(green.pick("mixture", succeeds=False))
    assert materialized(green.pick("sample/b")) == ["source/b", "sample/b"]
    assert green.stale() == {"mixture"}
    assert "Materialize mixture," in failure(green.pick("release", succeeds=False))


@pytest.mark.slow
def test_selection_alone_uses_the_inputs_that_the_graph_shows_and_computes_nothing_else(green):
    before = green.stored()
    green.edit(seed=5, sources=weighted(50, 50), **LOOSE_RULE)
    assert materialized(green.pick("selection")) == ["selection"]
    assert [name.partition("-")[0] for name in green.stored() - before] == ["selection"]
    assert green.shown("selection")["selected"] == "1200"
    assert green.stale() == {"sample/a", "sample/b", "mixture", "leakage", "release"}

    assert "Materialize leakage," in failure(green.pick("release", succeeds=False))
    green.pick("leakage", "release")
    release, recipe = green.links / "latest", read(green.links / "latest/recipe.json")
    assert file_digest(release / "tokenizer.json") == green.shown("vocab/1200")["sha256"]
    assert (recipe["seed"], recipe["sources"][0]["weight_percent"]) == (20261016, 60)
    assert recipe["selection"]["min_total_saving_percent"] == 1


def test_release_alone_after_an_edit_is_the_release_of_its_inputs(green):
    before, version = green.stored(), green.version("release")
    green.edit(seed=5, special_tokens=["<|eos|>"], **LOOSE_RULE)
    assert materialized(green.pick("release")) == ["release"]
    assert (green.stored(), green.version("release")) == (before, version)
    assert {"sample/a", "vocab/1000", "selection"} <= green.stale()
    assert [run.data.params["seed"] for run in mlflow_runs(green.home)[1]] == ["20261016"] * 3


@pytest.mark.slow
def test_inputs_made_under_different_recipes_fail_the_release(green):
    green.edit(model={"context": 512})
    green.pick("metric/1000/context_bytes")
    assert "Materialize metric/1000/tokens," in failure(green.pick("release", succeeds=False))
    green.edit(vocab_sizes=[1000])
    assert "no one recipe gives" in failure(green.pick("release", succeeds=False))


@pytest.mark.slow
def test_corpus_alone_uses_the_release_that_the_graph_shows(green):
    green.edit(corpus={})
    before, version = green.stored(), green.version("release")
    (green.folder / "b.jsonl").write_bytes(jsonl(records("c", 500)))
    assert set(materialized(green.pick("corpus"))) == {"source/a", "source/b", *STAGES, "corpus"}
    assert (green.stored(), green.shown("corpus")["release"]) == (before, version)
    manifest = read(green.home / "corpora/small" / version / "manifest.json")
    assert manifest["tokenizers"][0]["sha256"] == green.shown("vocab/1000")["sha256"]
    assert sum(split["num_samples"] for split in manifest["splits"].values()) == 900
    assert green.stale() == {"sample/b", "mixture"}


@pytest.mark.slow
def test_one_stage_makes_them_all_and_each_is_shown_with_its_counts_when_it_is_done(green):
    (green.folder / "b.jsonl").write_bytes(jsonl(records("c", 300) + records("c", 30) + [{"text": ""}] * 7))
    green.edit(corpus={"dedup": "exact"})
    green.pick("source/b", "sample/b")
    shown_before_shards = []

    def look(_):
        shown_before_shards.append({key for key in STAGES if green.last(key)})

    with before_renames(r"/corpora/.*/train-00000.*\.parquet$", look):
        result = green.pick("cleaned")
    assert materialized(result)[-7:] == [*STAGES, "corpus"]
    (made,) = green.instance.fetch_materializations(asset("corpus"), 1).records
    checks = result.get_asset_check_evaluations()
    assert [(one.passed, one.target_materialization_data.storage_id) for one in checks] == [(True, made.storage_id)] * 3
    assert shown_before_shards == [set(STAGES[:3])]
    encoded, cleaned, corpus = map(green.shown, ["encoded/b", "cleaned", "corpus"])
    assert [(one["documents"], one["dropped"]) for one in (encoded, cleaned)] == [(330, 7), (700, 30)]
    assert sum(green.shown(key)["tokens"] for key in STAGES[3:]) == cleaned["tokens"] == corpus["tokens"]
    assert not green.stale() & {*STAGES, "corpus"}
    (green.folder / "a.jsonl").write_bytes(jsonl(records("d", 400)))
    green.pick("source/a")
    assert green.stale() & {*STAGES, "corpus"} == {"encoded/a", "corpus"}


@pytest.mark.slow
def test_the_schedule_and_the_corpus_are_no_part_of_a_release(green):
    version, corpora = green.version("release"), []
    for corpus in ({}, {"shuffle": False}):
        green.edit(refresh={"cron": "0 5 * * 1"}, corpus=corpus)
        green.launch("corpus")
        assert (green.version("release"), green.stale()) == (version, set())
        corpora.append((green.home / "corpora/small" / version).resolve())
    assert not {"corpus", "refresh"} & read(green.links / "current/recipe.json").keys()
    assert len({folder for folder in corpora if (folder / "manifest.json").exists()}) == 2


def reloadable(recipe, home):
    return build_definitions(recipe, home).resolve_job_def("small_release")


@pytest.mark.slow
def test_the_short_sample_is_what_fails_and_a_re_execution_sees_the_added_file(new):
    (new.folder / "b").mkdir()
    (new.folder / "b/one.jsonl").write_bytes(jsonl(records("b", 30)))
    new.edit(sources=[{"name": "a", "path": "a.jsonl"}, {"name": "b", "path": "b"}])
    job = dg.build_reconstructable_job(__name__, "reloadable", (str(new.recipe), str(new.home)))
    with dg.execute_job(job, new.instance) as failed:
        assert "Source b cannot fill" in failure(failed)
        assert set(materialized(failed)) == {"source/a", "source/b", "sample/a"}
    short = new.version("source/b")

    (new.folder / "b/two.jsonl").write_bytes(jsonl(records("c")))
    again = dg.ReexecutionOptions.from_failure(failed.run_id, new.instance)
    with dg.execute_job(job, new.instance, reexecution_options=again) as mended:
        assert mended.success
    used = read(new.links / "current/manifest.json")["sources"]["b"]["revision"]
    assert new.version("source/b") == new.shown("sample/b")["revision"] == used != short
    assert new.stale() == set()


@pytest.mark.slow
def test_the_same_file_has_the_same_data_version_whatever_was_fitted_between(green):
    versions = {key: green.version(key) for key in ("fit", "vocab/1000", "vocab/1200")}
    green.edit(vocab_sizes=[1000, 1500])
    assert "fewer than 1,500 entries" in failure(green.pick("vocab/1500", succeeds=False))
    green.pick("fit", "vocab/1000", "vocab/1500")
    assert green.version("vocab/1000") == versions["vocab/1000"]
    green.edit()
    green.pick(*versions)
    assert {key: green.version(key) for key in versions} == versions


def test_an_asset_whose_input_is_not_there_says_what_to_materialize(new, green):
    assert "Materialize split/train first" in failure(new.pick("fit", succeeds=False))
    assert new.stored() == set()
    shutil.rmtree(next(green.home.glob("store/train-*")))
    assert "Materialize split/train again" in failure(green.pick("fit", succeeds=False))


def test_a_damaged_input_is_named_and_never_used_and_materializing_it_mends_it(green):
    damage(path := next(green.home.glob("store/train-*/chunks.parquet")), "zeros")
    shutil.rmtree(next(green.home.glob("store/fit-*")))
    assert f"{path} is damaged" in failure(green.pick("fit", succeeds=False))
    green.pick("split/train", "fit")
    assert not green.stale()


def test_a_file_that_changed_since_it_was_observed_is_not_read_under_its_old_revision(new):
    copies = [{"id": f"copy-{n}", "text": row["text"]} for n, row in enumerate(records("a", 250))]
    (new.folder / "b.jsonl").write_bytes(jsonl(copies + records("b")))  # so that the mixture must read further
    new.pick("sample/a", "sample/b")
    (new.folder / "b.jsonl").write_bytes(jsonl(records("c")))
    assert "b.jsonl has changed since" in failure(new.pick("mixture", succeeds=False))


@pytest.mark.slow
def test_candidates_of_different_fits_are_not_compared(green):
    green.edit(training_utf8_bytes=100_000)
    green.pick("sample/a", "sample/b", "mixture", "split/train", "split/validation")
    green.pick("fit", "vocab/1200", "metric/1200/tokens")
    assert "vocab/1000" in failure(green.pick("selection", succeeds=False))


def test_a_selection_among_removed_candidates_is_not_audited(green):
    green.edit(vocab_sizes=[1200])
    assert "Materialize selection" in failure(green.pick("leakage", succeeds=False))


@pytest.mark.slow
def test_a_failed_check_blocks_the_release_even_if_that_is_picked_by_hand(new, monkeypatch):
    honest = metrics.encode_held_out
    monkeypatch.setattr(metrics, "encode_held_out", lambda content, texts, size, _: honest(content, texts, size + 1))
    result = new.launch(succeeds=False)
    assert {check.check_name for check in result.get_asset_check_evaluations() if not check.passed} == {
        "vocabulary_size"
    }
    rest = [key for key in new.stale() if not key.startswith("vocab")]
    assert "Nothing was frozen" in failure(new.pick(*rest, succeeds=False))
    assert not new.links.exists()


def test_the_definitions_merge_into_a_deployment_with_an_executor_and_assets_of_its_own(new):
    @dg.asset(ins={"sample": dg.AssetIn(asset("sample/a"))}, io_manager_key="memory")
    def rows(sample):
        return sample.value.scanned

    own = dg.Definitions([rows], resources={"memory": dg.mem_io_manager}, executor=dg.multiprocess_executor)
    job = dg.Definitions.merge(own, new.definitions).resolve_implicit_global_asset_job_def()
    assert job.executor_def.name == "multiprocess"
    result = job.execute_in_process(instance=new.instance, asset_selection=[asset("sample/a"), rows.key])
    assert result.output_for_node("rows") == new.shown("sample/a")["rows scanned"]


def in_processes(recipe, home):
    own_job = dg.Definitions(jobs=[dg.define_asset_job("mine", executor_def=dg.multiprocess_executor)])
    return dg.Definitions.merge(own_job, build_definitions(recipe, home)).resolve_job_def("mine")


@pytest.mark.slow
def test_the_graph_runs_with_a_process_for_each_step(new):
    new.edit(corpus={})
    job = dg.build_reconstructable_job(__name__, "in_processes", (str(new.recipe), str(new.home)))
    with dg.execute_job(job, new.instance) as result:
        assert result.success
    assert new.stale() == set()
