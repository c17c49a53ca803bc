import numpy as np
import polars as pl
import pytest

from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.rule import decide
from scholartok_assets.evaluation.selection import select
from scholartok_assets.recipe.schema import Rule


@pytest.mark.parametrize(
    ("larger", "winner"),
    [([900, 900], "large"), ([900, 901], "small"), ([780, 1020], "large"), ([700, 1021], "small")],
    ids=["exactly 10%", "one token short", "exactly 2% more", "one token over"],
)
def test_the_thresholds_are_inclusive_to_the_token(larger, winner):
    assert decide({"small": [1000, 1000], "large": larger}, Rule())[0] == winner


def test_each_size_meets_the_incumbent_and_not_its_neighbour():
    winner, bouts = decide({"a": [1000], "b": [940], "c": [890], "d": [810]}, Rule())
    assert (winner, [bout.incumbent for bout in bouts]) == ("c", ["a", "a", "c"])


def test_a_decimal_threshold_is_exact():
    assert decide({"a": [1000], "b": [999]}, Rule(min_total_saving_percent=0.1))[0] == "b"


def simulated(draw, parents, saving=(0.05, 0.12), seed=0):
    """Two sources whose parents each have a saving of their own, shared by their five chunks."""
    source = np.repeat([0, 1], parents * 5)
    parent = np.repeat(np.arange(2 * parents), 5)
    old = (draw.integers(500, 1500, 2 * parents)[parent] + draw.integers(0, 50, len(parent))).astype(np.int64)
    new = np.round(old * (1 - np.array(saving)[source] - draw.normal(0, 0.03, 2 * parents)[parent])).astype(np.int64)
    chunks = pl.DataFrame({"source": source.astype(str), "parent": parent.astype(str)})
    return Bootstrap.of(chunks, {"old": old, "new": new}, seed, resamples=500)


@pytest.mark.parametrize("parents", [10, 60])
@pytest.mark.slow
def test_intervals_cover_the_truth_about_95_times_in_100(parents):
    draw = np.random.default_rng(1)
    comparisons = [simulated(draw, parents, seed=trial).compare("old", "new") for trial in range(500)]
    for truth, intervals in ((8.5, comparisons), (5, [c.sources["0"] for c in comparisons])):
        covered = np.mean([i.saving_interval_percent[0] <= truth <= i.saving_interval_percent[1] for i in intervals])
        assert 0.92 <= covered <= 0.975


def test_a_close_decision_and_few_parents_are_warned_of():
    close = select(simulated(np.random.default_rng(2), 6, (0.1, 0.1)), ["old", "new"], Rule())
    clear = select(simulated(np.random.default_rng(2), 60, (0.05, 0.05)), ["old", "new"], Rule())
    assert ["close" in close.warnings[0], "few parents" in close.warnings[1]] == [True, True]
    assert (clear.warnings, clear.decision_holds_percent) == ([], 100)


def test_the_reason_names_the_source_that_loses():
    selection = select(simulated(np.random.default_rng(3), 60, (0.4, -0.05)), ["old", "new"], Rule())
    assert selection.selected == "old"
    assert "but 1 needs" in selection.reason
