"""The held-out splits under `validation_tokens`, which are the same whatever the budget, the weights and the epochs.

They come from a scan of their own, which encodes only documents of the parents that are set aside. Those with the
lowest lots are copied into parts of their own. The main scan takes every document for training, and cleaning then
drops those that have a parent in common with a held-out one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scholartok_assets.corpus.encode.parts import Encoding, Part
from scholartok_assets.corpus.encode.stage import Encoded, PlacedPart, SourceEncoder
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.tasks import Runner, Task
from scholartok_assets.storage.data_files import DataWriter, read_batches
from scholartok_assets.util.arrays import by_key, numbers, offsets_of, values_of
from scholartok_assets.util.records import Record

_HASH = ["hash high", "hash low"]


class _Candidates(NamedTuple):
    """Of one source."""

    encoding: Encoding
    parts: list[PlacedPart]
    frontier: float
    splits: list[int]
    tokens: int


class _HeldOut(Record):
    parts: dict[int, Part]  # by the number of the part that it is taken from
    is_short: bool


def _choose(candidates: _Candidates, indices: Sequence[pa.RecordBatch]) -> tuple[pl.DataFrame, bool]:
    """In each split, distinct texts until there are enough tokens. Also gives whether a split has too few."""
    batches = [batch for placed in candidates.parts for batch in placed.part.batches]
    table = pl.DataFrame(pa.concat_batches(indices)).with_columns(
        split=np.repeat([batch.split for batch in batches], [batch.documents for batch in batches]),
        part=np.arange(len(indices)).repeat(list(map(len, indices))),
        row=np.concatenate([np.arange(len(index)) for index in indices]),
    )
    table = table.filter(pl.col("lot").cast(pl.Float64) < candidates.frontier).sort("lot", *_HASH, "part", "row")
    chosen, is_short, tokens = table.clear(), False, pl.col("tokens").cast(pl.Int64)
    for split in candidates.splits:
        new = table.filter(split=split).join(chosen, _HASH, how="anti", maintain_order="left")
        new = new.unique(_HASH, keep="first", maintain_order=True)
        is_short |= new.select(tokens.sum()).item() < candidates.tokens
        chosen = pl.concat([chosen, new.filter(tokens.cum_sum() - tokens < candidates.tokens)])
    return chosen.sort("part", "row"), is_short


def _copy(encoding: Encoding, placed: PlacedPart, index: pa.RecordBatch, rows: pl.DataFrame, data: DataWriter) -> Part:
    old, batches = placed.part.batches, []
    firsts, places, tokens = offsets_of([batch.documents for batch in old]), *rows.select("row", "tokens").to_numpy().T
    for number, some in by_key(np.digitize(places, firsts) - 1):
        (whole,) = read_batches([(placed.path, old[number].byte_range)], encoding.schema)
        taken = whole.take(numbers(places[some] - firsts[number]))
        own = {"file": int(values_of(taken["file"])[0]), "documents": len(some), "tokens": int(tokens[some].sum())}
        batches.append(old[number]._replace(**own, **data.add(taken.serialize())._asdict()))
    kept = index.take(numbers(places.copy()))
    return placed.part.model_copy(update={"batches": batches, "index": data.add(kept.serialize()), "fidelity": {}})


def _hold_out(candidates: _Candidates, data: DataWriter) -> _HeldOut:
    encoding, parts = candidates.encoding, candidates.parts
    if not parts:
        return _HeldOut(parts={}, is_short=True)
    indices = list(read_batches(((placed.path, placed.part.index) for placed in parts), encoding.index_schema))
    chosen, is_short = _choose(candidates, indices)
    by_part = chosen.group_by("part", maintain_order=True)
    return _HeldOut(
        parts={n: _copy(encoding, parts[n], indices[n], rows, data) for (n,), rows in by_part}, is_short=is_short
    )


def _tasks(plan: Plan, encoded: Encoded, splits: list[int], tokens: int) -> Iterator[Task[_Candidates]]:
    by_source = {source: list[PlacedPart]() for source in plan.sources}
    for placed in encoded.parts:
        by_source[placed.origins[0].source] += [placed] if placed.part.batches else []
    for source, parts in by_source.items():
        candidates = _Candidates(encoded.encoding, parts, encoded.frontiers[source], splits, tokens)
        key = source, [(placed.path.name, placed.part.index.checksum) for placed in parts], candidates[2:]
        yield Task(key, candidates, [placed.path for placed in parts])


def hold_out(plan: Plan, main: SourceEncoder, runner: Runner) -> list[PlacedPart]:
    if not (plan.validation_tokens and plan.held_out):
        return []
    encoder, splits = main.for_held_out(plan.held_out), [n for n, percent in enumerate(plan.held_out, 1) if percent]
    demands = dict.fromkeys(plan.sources, plan.validation_tokens * len(splits))
    while True:
        encoded = encoder.encode(demands)
        tasks = list(_tasks(plan, encoded, splits, plan.validation_tokens))
        results = dict(zip(plan.sources, runner.run("Holding out", _hold_out, tasks), strict=True))
        short = [source for source, result in results.items() if result.record.is_short]
        if not (more := {source: 2 * demands[source] for source in short if source not in encoded.exhausted}):
            break
        demands |= more
    return [
        task.argument.parts[number]._replace(path=result.path, part=part)
        for task, result in zip(tasks, results.values(), strict=True)
        for number, part in result.record.parts.items()
    ]
