"""A recipe's names in Dagster."""

from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from scholartok_assets.pipeline.build import baseline_names
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.text import slugs


@dataclass(frozen=True)
class Names:
    recipe: Recipe

    @cached_property
    def prefix(self) -> str:
        return slugs([self.recipe.id])[self.recipe.id]

    @cached_property
    def sources(self) -> dict[str, str]:
        return slugs(source.name for source in self.recipe.sources)

    @cached_property
    def tokenizers(self) -> dict[str, str]:
        return slugs([*self.recipe.candidates, *baseline_names(self.recipe)])

    def of(self, word: str) -> str:
        """The name of a job, an op, a group or a resource."""
        return f"{self.prefix.replace('-', '_')}_{word}"

    def key(self, *parts: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, *parts])

    def spec(self, *parts: str, group: str, deps: list[dg.AssetKey], description: str) -> dg.AssetSpec:
        return dg.AssetSpec(
            self.key(*parts),
            deps=deps,
            description=description,
            group_name=self.of(group),
            code_version="1",
            skippable=True,
        )

    def vocab(self, candidate: str) -> dg.AssetKey:
        return self.key("vocab", self.tokenizers[candidate])

    def metric(self, candidate: str, metric: str) -> dg.AssetKey:
        return self.key("metric", self.tokenizers[candidate], metric)
