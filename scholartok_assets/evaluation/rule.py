"""The selection rule, in exact arithmetic: a saving of exactly 10% and a loss of exactly 2% both pass."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from scholartok_assets.recipe.schema import Rule

Counts = Sequence[int]  # held-out tokens, source by source


class Challenge(NamedTuple):
    incumbent: str
    challenger: str
    saves_enough: bool
    spares_every_source: bool

    @property
    def winner(self) -> str:
        return self.challenger if self.saves_enough and self.spares_every_source else self.incumbent


def _at_most(count: int, base: int, percent: Fraction) -> bool:
    return count * 100 * percent.denominator <= base * (100 * percent.denominator + percent.numerator)


def decide(counts: Mapping[str, Counts], rule: Rule) -> tuple[str, list[Challenge]]:
    """Start at the first candidate, the smallest; each later one meets the incumbent in turn."""
    saving, regression = Fraction(str(rule.min_total_saving_percent)), Fraction(str(rule.max_source_regression_percent))
    incumbent, *challengers = counts
    challenges = []
    for challenger in challengers:
        old, new = counts[incumbent], counts[challenger]
        spares = all(_at_most(after, before, regression) for before, after in zip(old, new, strict=True))
        challenges.append(Challenge(incumbent, challenger, _at_most(sum(new), sum(old), -saving), spares))
        incumbent = challenges[-1].winner
    return incumbent, challenges
