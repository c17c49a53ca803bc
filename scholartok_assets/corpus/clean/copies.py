"""Documents with the same text, found by a 128-bit hash.

The hashes are exchanged so that equal ones meet in one partition, and each partition is then searched alone.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.corpus.encode.index import Index, StoredTable, load_table, store_table, tables_of
from scholartok_assets.corpus.exchange import Sent, received, send
from scholartok_assets.corpus.plan import SPLITS, TRAIN
from scholartok_assets.corpus.tasks import Runner, Task
from scholartok_assets.storage.data_files import DataWriter, Located, read_batches
from scholartok_assets.util.records import Record

_HASH = ("hash high", "hash low")
_SCHEMA = pa.schema(
    [*((name, pa.uint64()) for name in _HASH), ("split", pa.int8()), ("document", pa.int64()), ("rank", pa.int32())]
)


class CopyCounts(Record):
    """A document that is repeated by `max_epochs` is not counted."""

    within: dict[str, int]  # by split, documents that repeat an earlier one of it
    across: dict[str, int]  # like "validation in train": documents of the one split whose text is in the other

    def __bool__(self) -> bool:
        return any(self.within.values()) or any(self.across.values())


class Precedence(NamedTuple):
    """Which of several copies is kept: a held-out one, else one of the source with the lowest rank, else the first."""

    ranks: NDArray[np.int32]  # by source
    keeps_held_out: bool  # all of it, since it must not depend on the mix

    @classmethod
    def of(cls, index: Index) -> "Precedence":
        """Under a budget the scarcest source keeps a copy, since one with more to give can do without."""
        budget, encoded = index.plan.budget, index.encoded
        supply = [
            encoded.training_tokens(source) / float(budget.weights.get(source, 1))
            if budget and source in encoded.exhausted
            else np.inf
            for source in index.plan.sources
        ]
        return cls(np.unique(supply, return_inverse=True)[1].astype(np.int32), bool(index.plan.validation_tokens))

    def rank(self, table: pl.DataFrame) -> NDArray[np.int32]:
        """Of documents, given their `split`, `source` and `spare`. That of a held-out one is negative."""
        splits, training = (
            table["split"].to_numpy(),
            np.where(table["spare"], len(self.ranks), self.ranks[table["source"]]),
        )
        return np.where(splits == TRAIN, training, splits - len(SPLITS)).astype(np.int32)


class _Hashes(NamedTuple):
    table: Located  # of the index
    first: int  # document
    precedence: Precedence
    partitions: int


def _scatter_hashes(hashes: _Hashes, data: DataWriter) -> Sent:
    table = load_table(hashes.table, [*_HASH, "split", "source", "spare"])
    table = table.with_columns(document=hashes.first + np.arange(len(table)), rank=hashes.precedence.rank(table))
    return send(table.select(_SCHEMA.names).to_arrow().to_batches(), _HASH[0], hashes.partitions, data)


def _find_copies(given: tuple[list[Located], bool], data: DataWriter) -> StoredTable:
    pieces, keeps_held_out = given
    hashes = pl.DataFrame(pa.concat_batches(list(read_batches(pieces, _SCHEMA))))
    ordered = hashes.filter(pl.col(_HASH[0]).is_duplicated()).sort("rank", "document")
    first, first_split = (pl.first(name).over(_HASH) for name in ("document", "split"))
    copies = ordered.select("document", "split", first=first, first_split=first_split)
    return StoredTable(at=store_table(copies.filter(split=TRAIN) if keeps_held_out else copies, data))


def find_copies(index: Index, runner: Runner) -> list[Located]:
    """Tables of the documents whose text may occur again: `document` and `split`, and those of its `first` copy."""
    precedence, count = Precedence.of(index), len(index.partitions)
    senders = [
        Task((index.key, first), _Hashes(partition, first, precedence, count), [partition[0]])
        for partition, first in zip(index.partitions, index.bounds, strict=False)
    ]
    receivers = [
        Task((index.key, partition), (pieces, precedence.keeps_held_out), {path for path, _ in pieces})
        for partition, pieces in received(runner.run("Sorting hashes", _scatter_hashes, senders))
    ]
    return tables_of(runner.run("Finding copies", _find_copies, receivers, frees=True))


def count_copies(copies: Iterable[Located], repeats: NDArray[np.uint8]) -> CopyCounts:
    """Among the documents that occur at all."""
    within, across = Counter[str](), Counter[str]()
    for table in map(load_table, copies):
        occurs = table.filter(repeats[table["document"]] > 0)
        texts = {name: occurs.filter(split=split)["first"].to_numpy() for split, name in enumerate(SPLITS)}
        for name, firsts in texts.items():
            within[name] += len(firsts) - len(np.unique(firsts))
        for other, name in itertools.combinations(SPLITS, 2):
            across[f"{name} in {other}"] += int(np.isin(texts[name], texts[other]).sum())
    return CopyCounts(within=+within, across=+across)
