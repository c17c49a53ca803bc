"""A sweep names its winner, on one text for all."""

import pytest

from scholartok_assets import Release, load_recipe
from scholartok_assets.pipeline.sweep import measure_together
from scholartok_assets.recipe.overrides import grid
from scholartok_assets.recipe.variants import with_control
from scholartok_tests.support.running import build, mlflow_runs, scholartok
from scholartok_tests.support.text import recipe_in, write_recipe


@pytest.mark.parametrize(
    ("settings", "names", "control"),
    [
        (["sources.b.weight_percent=35,80"], ["40", "35", "80"], {}),
        (["sources.b.weight_percent=80,40%"], ["40%", "80"], {}),
        (["training_utf8_bytes=100kB,300kB", "seed=1"], ["300kB", "100kB"], {"seed": "1"}),
        (["vocab_sizes=400,500", "seed=1,2"], ["[1000, 1200], 20261016", "400, 1", "400, 2", "500, 1", "500, 2"], {}),
        (["sources.a.name=x,y"], ["a", "x", "y"], {}),
        (["selection.choose=1000,1200", "selection.because=why"], ["none", "1000", "1200"], {}),
        (["sources.0.where=a > 1,a > 2"], ["none", "a > 1", "a > 2"], {}),
    ],
)
def test_the_recipes_own_values_come_first_and_once(tmp_path, settings, names, control):
    variants = with_control(load_recipe(write_recipe(tmp_path)), grid(settings))
    assert ([variant.name for variant in variants], variants[0].overrides) == (names, control)


@pytest.mark.slow
def test_a_sweep_over_weights_is_judged_on_the_recipes_own_text_and_a_later_one_leaves_it_alone(cli, tmp_path):
    """Hindi has three bytes to a letter, so on its own text the variant with most of it has the fewest tokens."""
    recipe, home = recipe_in(tmp_path, ["hindi", "a"], training_utf8_bytes=100_000, vocab_sizes=800), tmp_path / "home"
    printed = scholartok("run", recipe, "--home", home, "--set", "sources.hindi.weight_percent=95,5").stdout
    client, runs = mlflow_runs(home)
    parent, *rows = sorted(runs, key=lambda run: (run.data.tags["role"], run.data.metrics.get("sweep.tokens")))
    assert parent.info.run_name.startswith("sweep sources.hindi.weight_percent ")
    assert {row.info.run_name.partition(" (")[0] for row in rows} == {"50, winner, the recipe's", "95", "5"}
    assert {row.data.tags["mlflow.parentRunId"] for row in rows} == {parent.info.run_id}
    texts, note = (
        build(recipe, home, "split/validation")["split/validation"].held_out.texts,
        parent.data.tags["mlflow.note.content"],
    )
    for row in rows[1:]:
        figures, folder = row.data.metrics, home / "releases/small" / row.data.tags["release"]
        tokens = sum(map(len, Release.open(folder).encode_batch(texts)))
        low, high = (figures[f"sweep.comparison.saving_interval_percent.{end}"] for end in ("low", "high"))
        assert figures["sweep.tokens"] == tokens
        assert low < 100 * (1 - tokens / rows[0].data.metrics["sweep.tokens"]) < high < 0
        assert all(f"{tokens:,}" in told and f"({low:.2f} to {high:.2f})" in told for told in (note, printed))
        assert len(figures) < 12
    assert note.startswith("50 wins")
    assert sorted(path.name for path in (home / "releases/small").iterdir()) == sorted(
        r.data.tags["release"] for r in rows
    )
    cli("verify", client.download_artifacts(rows[1].info.run_id, "", str(tmp_path / "download")))

    second = scholartok("run", recipe, "--home", home, "--set", "training_utf8_bytes=9MB,100kB,50kB", status=2)
    assert "cannot fill its train quota" in second.stderr
    assert ["9MB", "failed"] in map(str.split, second.stdout.splitlines())
    assert len(mlflow_runs(home)[1]) == 4 + 3
    assert [client.get_run(run.info.run_id).data.to_dictionary() for run in runs] == [
        run.data.to_dictionary() for run in runs
    ]


def test_a_larger_size_must_earn_its_place_and_equals_have_no_winner(tmp_path, small):
    larger = build(write_recipe(tmp_path, selection={"min_total_saving_percent": 1}), tmp_path / "home")
    releases = {"strict": small["release"], "easy": larger["release"]}
    measured = measure_together(small.run.recipe, "rule", releases)
    savings = [own.comparisons["easy"].saving_percent for own in (measured.selected, *measured.alike.values())]
    assert (list(measured.alike), savings[0] > 1, savings[1:]) == (["1000", "1200"], True, [0, 0])
    assert measured.selected.verdict.reason.startswith("strict wins: easy saves 3.")
    assert measure_together(larger.run.recipe, "rule", releases).selected.verdict.winner == "easy"
    assert measured.alike["1000"].verdict == (None, "There is no winner: strict cannot be told from easy on this text.")
