"""A token budget, and each source's share of it."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from scholartok_assets.recipe.schema import Corpus, OnShortfall
from scholartok_assets.sampling.quotas import capped_quotas, quotas
from scholartok_assets.util.records import Record

UNBOUNDED = 1 << 62  # the tokens of `token_budget: max`


class Budget(Record):
    tokens: int
    weights: dict[str, Fraction]  # by source. Without any, shares are equal, and one source makes up for another
    max_epochs: dict[str, float]  # by source, where it is not 1
    on_shortfall: OnShortfall
    spread: bool  # whether it draws on all of each file, or takes the beginning
    seed: int  # of the documents that are drawn, left out or repeated

    @classmethod
    def of(cls, mix: Corpus, weights: Mapping[str, Fraction], seed: int) -> "Budget | None":
        if not mix.token_budget:
            return None
        return cls(
            tokens=UNBOUNDED if mix.token_budget == "max" else mix.token_budget,
            # So a third is the same whether it is worked out, or written as a number in `mix.json`.
            weights={name: weight.limit_denominator(10**7) or weight for name, weight in weights.items()},
            max_epochs={source.name: source.max_epochs for source in mix.sources if source.max_epochs != 1},
            on_shortfall="shrink" if mix.token_budget == "max" else mix.on_shortfall,
            spread=mix.scan == "spread",
            seed=seed,
        )

    def supply(self, one_pass: Mapping[str, int]) -> dict[str, int]:
        """The most that these sources can give."""
        return {source: int(tokens * self.max_epochs.get(source, 1)) for source, tokens in one_pass.items()}

    def largest(self, one_pass: Mapping[str, int]) -> int:
        """The most tokens, up to this budget, at which the weights hold."""
        bounds = (math.floor(tokens / self.weights[source]) for source, tokens in self.supply(one_pass).items())
        return min([self.tokens, *bounds])

    def shares(self, sources: Sequence[str], one_pass: Mapping[str, int]) -> dict[str, int]:
        """The training tokens wanted of each source. `one_pass` has those of the sources whose end is known."""
        if not self.weights:
            return capped_quotas(self.tokens, dict.fromkeys(sources, 1), self.supply(one_pass))
        return quotas(self.largest(one_pass) if self.on_shortfall == "shrink" else self.tokens, self.weights)
