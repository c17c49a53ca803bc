"""Is the frozen tokenizer still good? It and a newer one, on the newer one's held-out text."""

from collections.abc import Set

from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.metrics import ratio
from scholartok_assets.evaluation.rule import decide
from scholartok_assets.recipe.schema import Rule
from scholartok_assets.store import Record


class Change(Record):
    frozen_tokens: int
    new_tokens: int
    saving_percent: float


class Drift(Change):
    frozen_version: str
    sources: dict[str, Change]
    vocabulary_changed_percent: float  # of the new vocabulary, the entries that the frozen one lacks
    verdict: str


def drift(bootstrap: Bootstrap, frozen: Set[str], new: Set[str], version: str, rule: Rule) -> Drift:
    """`bootstrap` has the two tokenizers "frozen" and "new", whose vocabularies are given."""

    def change(old_tokens: int, new_tokens: int) -> Change:
        return Change(
            frozen_tokens=old_tokens,
            new_tokens=new_tokens,
            saving_percent=ratio(old_tokens - new_tokens, old_tokens, 100),
        )

    overall = change(*bootstrap.observed.sum(axis=0).tolist())
    changed = ratio(len(new - frozen), len(new), 100)
    winner, _ = decide(dict(zip(bootstrap.names, bootstrap.observed.T.tolist(), strict=True)), rule)
    answer = (
        "is still good by the recipe's rule" if winner == "frozen" else "would lose to the new one by the recipe's rule"
    )
    return Drift(
        **dict(overall),
        frozen_version=version,
        sources={name: change(*row) for name, row in zip(bootstrap.parents, bootstrap.observed.tolist(), strict=True)},
        vocabulary_changed_percent=changed,
        verdict=f"The frozen tokenizer {answer}: "
        f"the new one saves {overall.saving_percent:.2f}% of its tokens on the new "
        f"held-out text ({rule.min_total_saving_percent:g}% is required), "
        f"and {changed:.1f}% of the vocabulary changed.",
    )
