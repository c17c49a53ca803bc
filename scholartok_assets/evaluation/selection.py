"""The decision, with its reason, its certainty and what a reader should be warned of."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.evaluation.intervals import Bootstrap, Comparison
from scholartok_assets.evaluation.metrics import ratio
from scholartok_assets.evaluation.rule import Challenge, decide
from scholartok_assets.recipe.schema import Rule
from scholartok_assets.util.records import Versioned

FEW_PARENTS = 10
CLOSE_PERCENT = 95


class Selection(Versioned):
    selected: str
    rule_selected: str  # the same, unless a person chose
    reason: str
    rule: Rule
    comparisons: list[Comparison]
    others: list[Comparison]  # challengers that do not compete and lossless baselines, against the rule's answer
    decision_holds_percent: float
    warnings: list[str]

    @property
    def contenders(self) -> list[str]:
        """In the order in which the rule met them."""
        first = self.comparisons[0].incumbent if self.comparisons else self.rule_selected
        return [first, *(comparison.challenger for comparison in self.comparisons)]


def _against(value: float, threshold: float) -> str:
    """Enough decimals that a near miss does not read as a tie."""
    digits = next((d for d in range(2, 6) if round(value, d) != threshold), 2)
    return f"{value:.{digits}f}%"


def deciding_clause(challenge: Challenge, comparison: Comparison, rule: Rule) -> str:
    worst, least = min(((name, s.saving_percent) for name, s in comparison.sources.items()), key=lambda pair: pair[1])
    needed, allowed = rule.min_total_saving_percent, rule.max_source_regression_percent
    saving = _against(comparison.saving_percent, needed)
    saves = f"{challenge.challenger} saves {saving} of {challenge.incumbent}'s held-out tokens"
    if not challenge.saves_enough:
        return f"{saves}, short of the {needed:g}% required"
    if not challenge.spares_every_source:
        return f"{saves}, but {worst} needs {_against(-least, allowed)} more, over the {allowed:g}% allowed"
    return f"{saves}, at least the {needed:g}% required, and no source needs over {allowed:g}% more"


def select(bootstrap: Bootstrap, contenders: Sequence[str], rule: Rule, lopsided: Collection[str] = ()) -> Selection:
    """`lopsided` are the sources of which one parent gives over a tenth."""
    columns = [bootstrap.names.index(name) for name in contenders]

    def decision(tokens: NDArray[np.int64]) -> tuple[str, list[Challenge]]:
        return decide(dict(zip(contenders, tokens[:, columns].T.tolist(), strict=True)), rule)

    selected, challenges = decision(bootstrap.observed)
    comparisons = [bootstrap.compare(challenge.incumbent, challenge.challenger) for challenge in challenges]
    clauses = [
        deciding_clause(challenge, comparison, rule)
        for challenge, comparison in zip(challenges, comparisons, strict=True)
    ]
    agreeing = sum(decision(tokens)[0] == selected for tokens in bootstrap.resampled.round().astype(np.int64))
    holds = ratio(agreeing, len(bootstrap.resampled), 100)
    counts = bootstrap.parents.items()
    few = ", ".join(f"{name} ({count} held out)" for name, count in counts if count < FEW_PARENTS or name in lopsided)
    warnings = [
        f"These sources have few parents, such as books or repositories, so their figures are uncertain: {few}. "
        "More documents or a finer `parent_field` would help."
    ] * bool(few)
    if holds < CLOSE_PERCENT:
        subject = "The rule's own decision" if rule.choose else "The decision"
        warnings.insert(0, f"{subject} is close: it holds in {holds:.1f}% of resamples. More held-out text would help.")
    why = "; ".join(clauses) or "it is the only candidate that competes"
    because = " ".join((rule.because or "").split()).removesuffix(".")
    chosen = f"{rule.choose} is chosen by the recipe. Its reason: {because}. The rule selects {selected}"
    return Selection(
        selected=rule.choose or selected,
        rule_selected=selected,
        reason=f"{chosen if rule.choose else f'{selected} is selected'}: {why}.",
        rule=rule,
        comparisons=comparisons,
        others=[bootstrap.compare(selected, name) for name in bootstrap.names if name not in contenders],
        decision_holds_percent=holds,
        warnings=warnings,
    )
