"""What a corpus holds of each source, and what was wanted of it."""

import itertools
from collections import Counter
from collections.abc import Mapping

import polars as pl

from scholartok_assets.chat.turns import FORGOTTEN_THOUGHT
from scholartok_assets.corpus.encode.fidelity import Fidelity
from scholartok_assets.corpus.encode.stage import Encoded
from scholartok_assets.corpus.mix.requirements import LEAST_SHARE, too_long_for, ways_out
from scholartok_assets.corpus.mix.stage import Mixed, drops_by_source
from scholartok_assets.corpus.origins import MOST_LISTED
from scholartok_assets.corpus.plan import SPLITS, TRAIN
from scholartok_assets.sources.drops import by_cause, cause_of, commonest, total_drops
from scholartok_assets.util.records import Record
from scholartok_assets.util.text import named_counts, some_of


class Tally(Record):
    num_tokens: int
    num_samples: int
    num_bytes: int  # of the text, in UTF-8
    num_conversations: int
    num_learned: int  # tokens, if the corpus has labels


class Loss(Record):
    """What one tokenizer has lost of what was read of a source."""

    unknown_percent: float  # of the tokens
    lost_percent: float  # of the characters, by a sample


class Share(Record):
    """One source's part of the training split, and its other splits."""

    tokens: int
    share_percent: float
    weight_percent: float | None
    budget: int | None
    epochs: float | None  # None if the source was not read to its end, and so has under one
    gave_all: bool  # that its `max_epochs` allow, and that was too little
    from_beginning: int  # remote files that cannot seek, of which a spread scan has read only the beginnings
    dropped: dict[str, int]  # by cause
    dropped_for: dict[str, int]  # the commonest of those, each with the role, key or type that was met
    unused_fields: list[str]  # of its conversations
    forgotten_thoughts: int
    splits: dict[str, Tally]
    rows: int | None = None  # that were read
    dropped_tokens: dict[str, int] = {}  # by cause, for the rows that had been encoded
    first_epoch: tuple[int, int] | None = None  # the documents and tokens that are trained on at all
    losses: dict[str, Loss] = {}  # by each tokenizer that may lose text


def tally_of(sums: Mapping[str, int]) -> dict[str, int]:
    """The fields of a Tally, from a row of a table of sums."""
    return {
        "num_tokens": sums["tokens"],
        "num_samples": sums["documents"],
        "num_bytes": sums["bytes"],
        "num_conversations": sums["conversations"],
        "num_learned": sums["learned"],
    }


def tallies(mixed: Mixed) -> dict[str, Tally]:
    """By split."""
    sums = mixed.runs.group_by("split").sum().sort("split")
    return {SPLITS[row["split"]]: Tally(**tally_of(row)) for row in sums.iter_rows(named=True)}


def _tallies_by_source(mixed: Mixed) -> dict[str, dict[str, Tally]]:
    sources = mixed.cleaned.index.plan.sources
    found: dict[str, dict[str, Tally]] = {source: {} for source in sources}
    for row in mixed.runs.group_by("source", "split").sum().sort("split").iter_rows(named=True):
        found[sources[row["source"]]][SPLITS[row["split"]]] = Tally(**tally_of(row))
    return found


def _losses(encoded: Encoded) -> dict[str, dict[str, Loss]]:
    found: dict[tuple[str, str], list[Fidelity]] = {}
    for placed in encoded.parts:
        for source, by_tokenizer in placed.part.fidelity.items():
            for tokenizer, fidelity in by_tokenizer.items():
                found.setdefault((source, tokenizer), []).append(fidelity)
    losses: dict[str, dict[str, Loss]] = {}
    for (source, tokenizer), some in found.items():
        tokens, unknown, characters, lost = Fidelity.total(some)
        loss = Loss(unknown_percent=100 * unknown / (tokens or 1), lost_percent=100 * lost / characters)
        losses.setdefault(source, {})[tokenizer] = loss
    return losses


def shares(mixed: Mixed) -> dict[str, Share]:
    plan, encoded = mixed.cleaned.index.plan, mixed.cleaned.index.encoded
    one_pass, wanted = mixed.cleaned.one_pass(), mixed.chosen.record.shares
    weights, supply = (plan.budget.weights, plan.budget.supply(one_pass)) if plan.budget else ({}, {})
    drops, splits = drops_by_source(mixed.cleaned), _tallies_by_source(mixed)
    notes, rows, losses = {source: Counter[str]() for source in plan.sources}, Counter[str](), _losses(encoded)
    for number, totals in encoded.files.items():
        notes[plan.files[number].source].update(totals.notes)
        rows[plan.files[number].source] += totals.rows
    once = mixed.runs.filter(split=TRAIN, epoch=0).group_by("source").agg(pl.sum("documents", "tokens"))
    first_epochs = {plan.sources[source]: (documents, tokens) for source, documents, tokens in once.iter_rows()}
    training = {source: splits[source]["train"].num_tokens if "train" in splits[source] else 0 for source in splits}
    total = sum(training.values())
    return {
        source: Share(
            tokens=tokens,
            share_percent=round(100 * tokens / (total or 1), 4),
            weight_percent=float(100 * weights[source]) if weights else None,
            budget=wanted.get(source),
            epochs=round(tokens / (one_pass[source] or 1), 4) if source in one_pass else None,
            gave_all=source in supply and supply[source] < wanted[source],
            from_beginning=encoded.from_beginning.get(source, 0),
            dropped=by_cause(drops[source]),
            dropped_for=commonest({cause: count for cause, count in drops[source].items() if cause != cause_of(cause)}),
            unused_fields=sorted(notes[source].keys() - {FORGOTTEN_THOUGHT}),
            forgotten_thoughts=notes[source][FORGOTTEN_THOUGHT],
            splits=splits[source],
            rows=rows[source],
            dropped_tokens=mixed.cleaned.found.dropped_tokens.get(source, {}),
            first_epoch=first_epochs.get(source, (0, 0)),
            losses=losses.get(source, {}),
        )
        for source, tokens in training.items()
    }


def _epochs(share: Share) -> str:
    if share.epochs is not None:
        return f"{share.epochs:.2f}"
    if share.from_beginning:
        return f"under 1; remote files that gave only their beginnings: {share.from_beginning:,}"
    return "under 1" if share.splits else ""


def shares_table(sources: Mapping[str, Share]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The header and the rows that the terminal, the card and Dagster show."""
    rows: list[tuple[str, ...]] = [
        (
            name,
            "all" if share.budget is None else f"{share.budget:,}",
            f"{share.tokens:,}",
            f"{share.share_percent:.2f}%",
            _epochs(share),
            named_counts(share.dropped),
        )
        for name, share in itertools.islice(sources.items(), MOST_LISTED)
    ]
    if others := list(sources.values())[MOST_LISTED:]:
        tokens, percent = sum(share.tokens for share in others), sum(share.share_percent for share in others)
        drops = named_counts(total_drops(share.dropped for share in others))
        rows.append((f"{len(others):,} more", "", f"{tokens:,}", f"{percent:.2f}%", "", drops))
    return ("Source", "Training tokens wanted", "Reached", "Share", "Epochs", "Dropped"), rows


def unused_table(sources: Mapping[str, Share]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """Of the sources of conversations that have such fields."""
    rows: list[tuple[str, ...]] = [
        (name, some_of(share.unused_fields, 30)) for name, share in sources.items() if share.unused_fields
    ]
    return ("Source", "Fields that were not used"), rows


def shortfalls(sources: Mapping[str, Share]) -> list[str]:
    """The weights that are not met, as `on_shortfall: keep` allows."""
    told = []
    for name, share in sources.items():
        if not (share.budget and share.weight_percent):
            continue
        if share.gave_all:
            epochs = share.epochs and share.epochs * share.budget / share.tokens
            figures = f"{share.tokens:,} of the {share.budget:,} training tokens wanted of it"
            told.append(f"Source {name} gives {figures}. {ways_out(epochs)}")
        elif share.tokens < LEAST_SHARE * share.budget:
            told.append(too_long_for(name, share.tokens, share.budget))
    return told
