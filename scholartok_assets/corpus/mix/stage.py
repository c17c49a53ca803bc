"""Mixing changes one number for each document: how often it occurs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.copies import CopyCounts, count_copies
from scholartok_assets.corpus.clean.stage import Cleaned
from scholartok_assets.corpus.encode.index import Index, load_table, store_table
from scholartok_assets.corpus.encode.parts import tokens_columns
from scholartok_assets.corpus.encode.stage import sum_by_source
from scholartok_assets.corpus.mix.histogram import Bar, histogram
from scholartok_assets.corpus.mix.requirements import (
    Yield,
    require_supply,
    require_training_text,
    require_usable_rows,
    require_weights,
)
from scholartok_assets.corpus.mix.weights import meet_shares
from scholartok_assets.corpus.plan import TRAIN, VALIDATION
from scholartok_assets.corpus.tasks import Result, Runner, Task
from scholartok_assets.sources.drops import Drop, total_drops
from scholartok_assets.storage.data_files import ByteRange, DataWriter, read_one
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import Record

MOST_GROWTH = 4  # of what is read of a source, from one round to the next


class Choice(Record):
    repeats: ByteRange  # a byte for each document
    shares: dict[str, int] = {}  # the training tokens wanted of each source, under a budget
    reached: dict[str, int] = {}
    still_wanted: dict[str, int] = {}  # the training tokens to read of each source that is short, and has more to give


class Mixing(Record):
    runs: ByteRange  # see `Mixed`
    files: ByteRange
    left_out: int  # documents that cleaning has left, and that do not occur
    copies: CopyCounts
    lengths: list[Bar]
    validation_set: str | None


@dataclass(frozen=True)
class Mixed:
    """Its tables have the sums of `documents`, `conversations`, `bytes`, `learned` and each tokenizer's tokens."""

    cleaned: Cleaned
    chosen: Result[Choice]
    found: Mixing
    path: Place

    @cached_property
    def repeats(self) -> NDArray[np.uint8]:
        return _repeats(self.chosen)

    @cached_property
    def runs(self) -> pl.DataFrame:
        """A run is those documents of a `batch` that occur in an `epoch`. It also has their `source` and `split`."""
        return load_table((self.path, self.found.runs))

    @cached_property
    def files(self) -> pl.DataFrame:
        return load_table((self.path, self.found.files))


def _repeats(chosen: Result[Choice]) -> NDArray[np.uint8]:
    return np.frombuffer(read_one((chosen.path, chosen.record.repeats)), np.uint8)


def drops_by_file(cleaned: Cleaned) -> dict[int, dict[str, int]]:
    files, drops = cleaned.index.encoded.files, cleaned.found.drops
    return {n: total_drops([files[n].drops, drops.get(n, {})]) for n in files if files[n].drops or n in drops}


def drops_by_source(cleaned: Cleaned) -> dict[str, dict[str, int]]:
    return sum_by_source(cleaned.index.plan, drops_by_file(cleaned))


def _yields(cleaned: Cleaned) -> dict[str, Yield]:
    index, drops, tokens = cleaned.index, drops_by_source(cleaned), cleaned.training_tokens()
    held_out = dict(index.batches.filter(pl.col("split") != TRAIN).group_by("source").agg(pl.sum("documents")).rows())
    return {name: Yield(held_out.get(n, 0), drops[name], tokens[name]) for n, name in enumerate(index.plan.sources)}


def _choose(cleaned: Cleaned, data: DataWriter) -> Choice:
    index, budget, repeats = cleaned.index, cleaned.index.plan.budget, cleaned.kept()
    if not budget:
        return Choice(repeats=data.add(repeats))
    one_pass, tokens, read = cleaned.one_pass(), cleaned.training_tokens(), index.encoded.training_tokens
    shares = budget.shares(index.plan.sources, one_pass)
    require_supply(budget, shares, one_pass)
    unfinished = [source for source in shares if source not in one_pass]
    growth = {
        source: shares[source] / (tokens[source] or 1) for source in unfinished if tokens[source] <= shares[source]
    }
    reached: dict[str, int] = {}
    if not growth:
        reached, unfilled = meet_shares(index, budget, tokens, shares, repeats)
        growth = {source: 2 for source in unfilled if source not in one_pass}
    wanted = {source: math.ceil(read(source) * min(times, MOST_GROWTH)) + 1 for source, times in growth.items()}
    return Choice(repeats=data.add(repeats), shares=shares, reached=reached, still_wanted=wanted)


def choose(cleaned: Cleaned, runner: Runner) -> Result[Choice]:
    """Raises UnmetError if the corpus cannot be what was asked for."""
    plan, encoded, one_pass = cleaned.index.plan, cleaned.index.encoded, cleaned.one_pass()
    too_long = Drop.LONGER_THAN_A_ROW.about(f"up to {cleaned.found.longest:,} tokens")
    require_usable_rows(plan, encoded, {file: {too_long: count} for file, count in cleaned.found.too_long.items()})
    yields = _yields(cleaned)
    require_training_text(plan, yields, one_pass)
    chosen = runner.run_here(_choose, Task(cleaned.index.key, cleaned, cleaned.files))
    if plan.budget and not chosen.record.still_wanted:
        require_weights(plan.budget, chosen.record.shares, chosen.record.reached, one_pass)
        require_training_text(plan, yields, chosen.record.reached)
    return chosen


def _count(index: Index, repeats: NDArray[np.uint8]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """By run, and by file."""
    columns = ["bytes", "learned", *tokens_columns(index.plan)]
    amounts = ["documents", "conversations", *columns]
    runs, files = [], []
    for table in index.scan(["batch", "source", "split", "file", "conversation", *columns], repeats=repeats):
        table = table.with_columns(documents=1, conversations="conversation").cast(dict.fromkeys(amounts, pl.Int64))
        files.append(table.group_by("file").agg((pl.col(amounts) * pl.col("repeats")).sum()))
        for epoch in range(repeats.max()):
            occurs = table.filter(pl.col("repeats") > epoch).with_columns(epoch=epoch)
            runs.append(occurs.group_by("batch", "epoch", "source", "split").agg(pl.sum(*amounts)))
    return pl.concat(runs).sort("batch", "epoch"), pl.concat(files).group_by("file").sum().sort("file")


def _validation_set(index: Index, repeats: NDArray[np.uint8]) -> str | None:
    """A name that two corpora share if their validation splits have the same texts, in whatever order."""
    if not (index.batches["split"] == VALIDATION).any():
        return None
    tables = (
        table.filter(split=VALIDATION, repeats=1) for table in index.scan(["split", "hash high"], repeats=repeats)
    )
    return f"{sum(int(table['hash high'].to_numpy().sum()) for table in tables) % 2**48:012x}"


def _mix(given: tuple[Cleaned, Result[Choice]], data: DataWriter) -> Mixing:
    cleaned, chosen = given
    index, repeats = cleaned.index, _repeats(chosen)
    runs, files = _count(index, repeats)
    return Mixing(
        runs=store_table(runs, data),
        files=store_table(files, data),
        left_out=sum(left.documents for left in cleaned.found.left.values()) - int(np.count_nonzero(repeats)),
        copies=count_copies(cleaned.copies, repeats),
        lengths=histogram(index.scan(["tokens"], repeats=repeats)),
        validation_set=_validation_set(index, repeats),
    )


def mix(cleaned: Cleaned, chosen: Result[Choice], runner: Runner) -> Mixed:
    result = runner.run_here(_mix, Task(cleaned.index.key, (cleaned, chosen), [chosen.path, *cleaned.files]))
    runner.free(cleaned.files)
    return Mixed(cleaned, chosen, result.record, result.path)
