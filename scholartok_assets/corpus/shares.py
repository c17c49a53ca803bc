"""What a corpus holds of each source, and what was wanted of it."""

import math
from collections.abc import Mapping

from scholartok_assets.corpus.layout import (
    BYTES,
    CONVERSATIONS,
    DOCUMENTS,
    LEARNED,
    SPLIT,
    TOKENS,
    Layout,
    Table,
    by_source,
)
from scholartok_assets.corpus.parts import Part, total_drops
from scholartok_assets.corpus.plan import CORPUS_SPLITS
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.recipe.schema import MOST_EPOCHS, added_later
from scholartok_assets.records import Record
from scholartok_assets.text import named_counts

TOLERANCE = 0.005  # of the budget


class Tally(Record):
    num_tokens: int
    num_samples: int
    num_bytes: int | None = None  # of the text, in UTF-8. The first corpora do not say
    num_conversations: int = added_later(0)
    num_learned: int = added_later(0)  # tokens, if the corpus has labels


class Share(Record):
    """One source's part of the training split, and its other splits."""

    tokens: int
    share_percent: float
    weight_percent: float | None
    budget: int | None
    epochs: float | None = None  # None if the source was not read to its end, and so has under one
    gave_all: bool = False  # that its `max_epochs` allow, and that was too little
    dropped: dict[str, int] = {}
    splits: dict[str, Tally] = {}


def tallies(table: Table) -> dict[str, Tally]:
    sums = {name: table[table[:, SPLIT] == split].sum(axis=0).tolist() for split, name in enumerate(CORPUS_SPLITS)}
    return {
        name: Tally(
            num_tokens=own[TOKENS],
            num_samples=own[DOCUMENTS],
            num_bytes=own[BYTES],
            num_conversations=own[CONVERSATIONS],
            num_learned=own[LEARNED],
        )
        for name, own in sums.items()
        if own[DOCUMENTS]
    }


def drops_by_file(parts: Mapping[int, list[Part]], layout: Layout) -> dict[int, dict[str, int]]:
    cleaned = layout.found.drops
    return {
        subset: total_drops([*(part.drops for part in own), cleaned.get(subset, {})]) for subset, own in parts.items()
    }


def shares(scratch: Scratch, parts: Mapping[int, list[Part]], layout: Layout) -> dict[str, Share]:
    plan, drops = scratch.plan, drops_by_file(parts, layout)
    splits = {source: tallies(table) for source, table in by_source(plan, layout.table).items()}
    training = {source: own["train"].num_tokens if "train" in own else 0 for source, own in splits.items()}
    return {
        source: Share(
            tokens=tokens,
            share_percent=round(100 * tokens / (sum(training.values()) or 1), 4),
            weight_percent=plan.weights.get(source),
            budget=plan.budgets.get(source),
            epochs=round(tokens / (whole or 1), 4)
            if (whole := layout.found.one_pass.get(source)) is not None
            else None,
            gave_all=whole is not None and whole * plan.max_epochs.get(source, 1) < plan.budgets.get(source, 0),
            dropped=total_drops(own for subset, own in drops.items() if plan.subsets[subset].source == source),
            splits=splits[source],
        )
        for source, tokens in training.items()
    }


def shares_table(sources: Mapping[str, Share]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The header and the rows that the terminal, the card and Dagster show."""
    rows: list[tuple[str, ...]] = [
        (
            name,
            "all" if own.budget is None else f"{own.budget:,}",
            f"{own.tokens:,}",
            f"{own.share_percent:.2f}%",
            "" if not own.splits and own.epochs is None else "under 1" if own.epochs is None else f"{own.epochs:.2f}",
            named_counts(own.dropped),
        )
        for name, own in sources.items()
    ]
    return ("Source", "Training tokens wanted", "Reached", "Share", "Epochs", "Dropped"), rows


def ways_out(epochs: float | None) -> str:
    """For a source that would need so many epochs to reach its share."""
    enough = math.ceil(10 * epochs) / 10 if epochs else math.inf
    repeat = f", or set its `max_epochs` to {enough:g} in the mix's `sources`" if enough <= MOST_EPOCHS else ""
    return f"Give it more files, lower its `weight_percent` or `token_budget`{repeat}."


def shortfalls(sources: Mapping[str, Share]) -> list[str]:
    budget, told = sum(own.budget or 0 for own in sources.values()), []
    for name, own in ((name, own) for name, own in sources.items() if own.budget and own.tokens < own.budget):
        assert own.budget
        figures = f"The source {name} gives {own.tokens:,} of the {own.budget:,} training tokens wanted"
        figures += f" ({100 * own.tokens / own.budget:.1f}%)"
        if own.gave_all:
            told.append(f"{figures}. {ways_out(own.epochs * own.budget / own.tokens if own.epochs else None)}")
        elif own.budget - own.tokens > TOLERANCE * budget:
            told.append(f"{figures}, since its documents are too long for so few. Raise `token_budget`, or split them.")
    return told
