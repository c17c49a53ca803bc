"""Which of a sweep's tokenizers wins on one text, if any does."""

from collections.abc import Mapping
from typing import NamedTuple

from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.metrics import Measures
from scholartok_assets.evaluation.rule import decide
from scholartok_assets.evaluation.selection import deciding_clause
from scholartok_assets.recipe.schema import Rule


class Verdict(NamedTuple):
    winner: str | None
    reason: str


def find_winner(bootstrap: Bootstrap, measures: Mapping[str, Measures], rule: Rule) -> Verdict:
    """Of one size, the fewest tokens win, if by more than chance. A larger size must earn its place by the rule."""
    if len(measures) < 2:
        return Verdict(None, "There is no winner, since only one variant was made.")
    by_size: dict[int, list[str]] = {}
    for name in sorted(measures, key=lambda name: (measures[name].vocab_size, measures[name].tokens)):
        by_size.setdefault(measures[name].vocab_size, []).append(name)
    counts = {best: bootstrap.observed[:, bootstrap.names.index(best)].tolist() for best, *_ in by_size.values()}
    best, challenges = decide(counts, rule)
    clauses = [deciding_clause(one, bootstrap.compare(one.incumbent, one.challenger), rule) for one in challenges]
    rivals = [bootstrap.compare(rival, best) for rival in by_size[measures[best].vocab_size][1:]]
    if close := [one.incumbent for one in rivals if (one.saving_interval_percent or (0, 0))[0] <= 0]:
        tie = f"{best} cannot be told from {' or '.join(close)} on this text"
        return Verdict(None, f"There is no winner: {'; '.join([*clauses, tie])}.")
    if rivals:
        saving, next_best = rivals[0].saving_percent, rivals[0].incumbent
        clauses.append(f"it needs {saving:.2f}% fewer tokens than {next_best}, the next best of its size")
    return Verdict(best, f"{best} wins: {'; '.join(clauses)}.")
