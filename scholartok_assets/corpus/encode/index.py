"""The index: a row for each encoded document, in Parquet files of about 500,000 rows, which are read one at a time.

Documents are numbered through all parts, and so are batches. Beside the columns of a part's own index, it has
`document`, `batch`, `source`, `split` and `conversation`, and `file` is a number in the plan. A `spare` document has
a lot that not all files of its source were read up to, so a fair sample cannot count on it.
"""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.chat.labels import ids_of
from scholartok_assets.corpus.encode.parts import Batch, ids_column
from scholartok_assets.corpus.encode.stage import Encoded, PlacedPart
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.tasks import Result, Runner, Task, task_ranges
from scholartok_assets.storage.data_files import ByteRange, DataWriter, Located, read_batches, read_one, read_ranges
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.arrays import groups, offsets_of
from scholartok_assets.util.records import Record

PARTITION_DOCUMENTS = 1 << 19


class StoredTable(Record):
    """A Parquet file within a data file."""

    at: ByteRange


def store_table(table: pl.DataFrame, data: DataWriter) -> ByteRange:
    file = io.BytesIO()
    table.write_parquet(file, compression="lz4", statistics=False)
    return data.add(file.getbuffer())


def load_table(stored: Located, columns: Sequence[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(read_one(stored), columns=list(columns) if columns else None)


def _batches(plan: Plan, parts: Sequence[PlacedPart]) -> pl.DataFrame:
    """A row for each, with the fields of `Batch`, its `part`, its `source` and its `first` document."""
    sources = {source: number for number, source in enumerate(plan.sources)}
    rows = (
        (number, sources[placed.origins[batch.file].source], placed.origins[batch.file].has_conversations, *batch)
        for number, placed in enumerate(parts)
        for batch in placed.part.batches
    )
    names = ("part", "source", "conversation", *Batch._fields)
    table = pl.DataFrame(np.fromiter(rows, (np.int64, len(names))), names, orient="row")
    first = pl.col("documents").cum_sum() - pl.col("documents")
    return table.with_columns(first=first, batch=pl.int_range(pl.len()))


class _Partition(NamedTuple):
    schema: pa.Schema
    indices: list[tuple[Located, list[int]]]  # of its parts, each with the numbers of its files
    batches: NDArray[np.void]
    frontiers: NDArray[np.float64]  # by source


def _index(partition: _Partition, data: DataWriter) -> StoredTable:
    stored = list(read_batches((located for located, _ in partition.indices), partition.schema))
    table, batches = pl.DataFrame(pa.concat_batches(stored)), partition.batches
    firsts = offsets_of([len(files) for _, files in partition.indices])[:-1].repeat(list(map(len, stored)))
    files = np.concatenate([files for _, files in partition.indices], dtype=np.int32)
    kinds = {"batch": np.int32, "source": np.int32, "split": np.int8, "conversation": np.bool_}
    table = table.with_columns(
        **{name: batches[name].astype(kind).repeat(batches["documents"]) for name, kind in kinds.items()},
        file=files[table["file"].to_numpy() + firsts],
    )
    table = table.with_columns(spare=table["lot"].to_numpy() >= partition.frontiers[table["source"]])
    return StoredTable(at=store_table(table, data))


@dataclass(frozen=True)
class Index:
    plan: Plan
    encoded: Encoded
    batches: pl.DataFrame
    partitions: list[Located]
    bounds: list[int]  # the first document of each partition, and then the count of all

    @property
    def count(self) -> int:
        return self.bounds[-1]

    @property
    def key(self) -> tuple[str, str]:
        """Of all that later stages depend on."""
        return self.plan.key, self.encoded.key

    @property
    def files(self) -> list[Place]:
        return [path for path, _ in self.partitions]

    def scan(self, columns: Iterable[str], **more: NDArray[Any]) -> Iterator[pl.DataFrame]:
        """A partition at a time, with `document`. `more` are columns that have a value for each document."""
        wanted = list(columns)
        for content, (first, end) in zip(read_ranges(self.partitions), itertools.pairwise(self.bounds), strict=True):
            given = {name: values[first:end] for name, values in more.items()}
            yield pl.read_parquet(content, columns=wanted).with_columns(document=np.arange(first, end), **given)

    def located(self, batches: pl.DataFrame) -> list[Located]:
        rows = batches.select("part", *ByteRange._fields).iter_rows()
        return [(self.encoded.parts[part].path, ByteRange(*where)) for part, *where in rows]

    def batch_of(self, documents: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self.batches["first"].to_numpy(), documents, "right") - 1

    def look_up(self, document: int, tokens: int) -> tuple[str, str, list[int]]:
        """Its source, its name, and its first ids."""
        about = self.batches[int(self.batch_of(np.array(document)))]
        (batch,) = read_batches(self.located(about), self.encoded.encoding.schema)
        row = batch.slice(document - about["first"].item(), 1)
        origin = self.encoded.parts[about["part"].item()].origins[row["file"][0].as_py()]
        ids = ids_of(np.array(row[ids_column(0)][0].values[:tokens].to_pylist(), np.int64))
        return origin.source, origin.name(row["id"][0].as_py(), row["position"][0].as_py()), ids.tolist()


def tables_of(results: Iterable[Result[StoredTable]]) -> list[Located]:
    return [(result.path, result.record.at) for result in results]


def _runs_of_parts(plan: Plan, parts: Mapping[str, NDArray[Any]]) -> Iterator[tuple[int, int]]:
    by_tokens = (run.start for run in task_ranges(plan.shard_tokens, parts["tokens"]))
    return itertools.pairwise(sorted({*by_tokens, *groups(parts["documents"], PARTITION_DOCUMENTS)}))


def build_index(plan: Plan, encoded: Encoded, runner: Runner) -> Index:
    batches, tasks, bounds = _batches(plan, encoded.parts), [], [0]
    parts = batches.group_by("part", maintain_order=True).agg(pl.sum("tokens", "documents"), pl.min("batch"))
    starts = [*parts["batch"], len(batches)]
    frontiers = np.array([encoded.frontiers[source] for source in plan.sources])
    for first, end in _runs_of_parts(plan, {name: parts[name].to_numpy() for name in ("tokens", "documents")}):
        held = [encoded.parts[number] for number in parts["part"][first:end]]
        indices = [((placed.path, placed.part.index), placed.files) for placed in held]
        within = batches[starts[first] : starts[end]]
        partition = _Partition(encoded.encoding.index_schema, indices, within.to_numpy(structured=True), frontiers)
        key = plan.key, encoded.key, first
        tasks.append(Task(key, partition, [placed.path for placed in held], int(within["tokens"].sum())))
        bounds.append(bounds[-1] + int(within["documents"].sum()))
    return Index(plan, encoded, batches, tables_of(runner.run("Indexing", _index, tasks)), bounds)
