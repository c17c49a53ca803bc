"""From what the searches have found to each document's cause of being dropped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.causes import COPY, HELD, NEAR_COPY, PARENT, holds
from scholartok_assets.corpus.encode.index import Index, load_table
from scholartok_assets.corpus.encode.parts import tokens_columns
from scholartok_assets.corpus.plan import TRAIN
from scholartok_assets.recipe.schema import HELD_OUT
from scholartok_assets.sources.drops import Drop
from scholartok_assets.storage.data_files import Located
from scholartok_assets.storage.paths import Place

if TYPE_CHECKING:
    from scholartok_assets.corpus.clean.contamination import Contamination

# A cause, and each `document` that it drops. If another text is the reason, that is its `other`.
Drops = Iterator[tuple[str, pl.DataFrame]]


@dataclass(frozen=True)
class Evidence:
    index: Index
    copies: list[Located]
    contamination: "Contamination | None"
    near_copies: list[Located] = field(default_factory=list)

    @property
    def files(self) -> list[Place]:
        tables = [*self.index.partitions, *self.copies, *self.near_copies]
        searched = (
            [self.contamination.path, *(path for path, _ in self.contamination.tables)] if self.contamination else []
        )
        return [*(path for path, _ in tables), *searched]

    def _of_held_out_parents(self) -> Drops:
        if not self.index.plan.validation_tokens:
            return
        same = ["parent", "hash high", "hash low"]
        held_out = pl.concat(table.filter(pl.col("split") != TRAIN) for table in self.index.scan(["split", *same]))
        for table in self.index.scan(["split", *same]):
            relatives = table.filter(split=TRAIN).join(held_out, "parent", how="semi")
            yield HELD, relatives.join(held_out, same, how="semi")
            yield PARENT, relatives

    def later_copies(self) -> Iterator[pl.DataFrame]:
        for table in map(load_table, self.copies):
            yield table.filter(pl.col("document") != pl.col("first")).rename({"first": "other"})

    def _copies(self) -> Drops:
        """A training copy of a held-out document is always dropped."""
        leaks = (pl.col("split") == TRAIN) & (pl.col("first_split") != TRAIN)
        for table in self.later_copies():
            yield (COPY, table) if self.index.plan.dedup else (holds(HELD_OUT), table.filter(leaks))

    def _contaminated(self) -> Drops:
        if not self.contamination:
            return
        for table in self.contamination.found(self.index):
            known = self.contamination.protection.names
            names = [known[-1 - number][0] if number < 0 else HELD_OUT for number in table["protected"]]
            named = table.select("document", other="protected", name=pl.Series(names, dtype=pl.String))
            yield from ((holds(name), some) for (name,), some in named.group_by("name", maintain_order=True))

    def _unpackable(self) -> Drops:
        """The conversations that every output would drop when it packs, so that a budget is met without them."""
        plan, outputs = self.index.plan, self.index.plan.outputs.values()
        if not plan.budget or any(not output.pack or output.long_conversations == "truncate" for output in outputs):
            return
        is_too_long = pl.min_horizontal(tokens_columns(plan)) > max(output.pack or 0 for output in outputs)
        for table in self.index.scan(["conversation", "split", *tokens_columns(plan)]):
            yield Drop.LONGER_THAN_A_ROW, table.filter("conversation", is_too_long, split=TRAIN)

    def decide(self, told: Callable[[str, pl.DataFrame], None] = lambda *_: None) -> tuple[NDArray[Any], list[str]]:
        """For each document the number of its first cause, which is 0 if it is kept; and the causes."""
        numbers, causes = np.zeros(self.index.count, np.min_scalar_type(len(self.index.plan.benchmarks) + 6)), [""]
        near = ((NEAR_COPY, table) for table in map(load_table, self.near_copies))
        for drops in (self._of_held_out_parents(), self._copies(), self._contaminated(), self._unpackable(), near):
            for cause, table in drops:
                causes += [cause] if cause not in causes else []
                new = table.filter(numbers[table["document"]] == 0)
                numbers[new["document"]] = causes.index(cause)
                told(cause, new)
        return numbers, causes
