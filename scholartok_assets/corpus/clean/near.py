"""Near copies, by MinHash with banding.

1. Each document's bands are exchanged, and documents that share one are linked.
2. Linked documents form groups. A link is only a suspicion, so a group decides nothing.
3. The signatures are exchanged by group. Within a group, each document in turn is compared with those that have been
   kept so far. So one is dropped only for its own similarity to a kept one, and never through a chain.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scholartok_assets.corpus.clean.batches import Batches, is_mostly_learned
from scholartok_assets.corpus.clean.copies import Precedence
from scholartok_assets.corpus.clean.minhash import (
    BINS,
    band_keys,
    band_rows,
    find_originals,
    groups_of,
    join_groups,
    signatures_of,
)
from scholartok_assets.corpus.clean.shingles import Bytes
from scholartok_assets.corpus.encode.index import Index, StoredTable, load_table, store_table, tables_of
from scholartok_assets.corpus.exchange import Sent, received, send
from scholartok_assets.corpus.tasks import Result, Runner, Task
from scholartok_assets.storage.data_files import ByteRange, DataWriter, Located, read_batches, read_one
from scholartok_assets.util.arrays import numbers, values_of
from scholartok_assets.util.records import Record

CROWD = 32  # documents with one band. More may well share only a header
_BANDS = pa.schema([("key", pa.uint64()), ("document", pa.int64())])
_SIGNATURES = pa.schema([("document", pa.int64()), ("rank", pa.int32()), ("signature", pa.binary(BINS))])
_GROUPED = _SIGNATURES.append(pa.field("group", pa.int64()))


def _signatures_in(batch: pa.RecordBatch) -> Bytes:
    return np.frombuffer(batch["signature"].buffers()[1], np.uint8, len(batch) * BINS).reshape(-1, BINS)


class _Documents(NamedTuple):
    """Those of one partition of the index."""

    batches: Batches
    table: Located
    survivors: Located  # a bit for each that no other cause drops
    precedence: Precedence
    band_rows: int
    partitions: int


class _Signed(Sent):
    signatures: list[ByteRange]


def _sign(given: _Documents, data: DataWriter) -> _Signed:
    ranks = given.precedence.rank(load_table(given.table, ["split", "source", "spare"]))
    survives, stored = np.unpackbits(np.frombuffer(read_one(given.survivors), np.uint8)).view(np.bool_), []

    def bands() -> Iterator[pa.RecordBatch]:
        for tokens, documents in given.batches.read():
            rows = documents - given.batches.firsts[0]
            texts, signatures = signatures_of(given.batches.letters(tokens), survives[rows] & is_mostly_learned(tokens))
            if not len(texts):
                continue
            column = pa.Array.from_buffers(pa.binary(BINS), len(texts), [None, pa.py_buffer(signatures)])
            columns = [numbers(documents[texts]), numbers(ranks[rows[texts]]), column]
            stored.append(data.add(pa.RecordBatch.from_arrays(columns, schema=_SIGNATURES).serialize()))
            keys = band_keys(signatures, given.band_rows)
            entries = [numbers(keys.ravel()), numbers(documents[texts].repeat(keys.shape[1]))]
            yield pa.RecordBatch.from_arrays(entries, schema=_BANDS)

    return _Signed(pieces=send(bands(), "key", given.partitions, data).pieces, signatures=stored)


class _Links(Record):
    """Tables of each `document`, and an `other` with which it shares a band."""

    in_few: ByteRange
    in_crowds: ByteRange


def _link(pieces: list[Located], data: DataWriter) -> _Links:
    entries = pa.concat_batches(list(read_batches(pieces, _BANDS)))
    order = np.argsort(keys := values_of(entries["key"]))
    is_again = np.diff(keys[order]) == 0
    shared = order[np.append(is_again, False) | np.append(False, is_again)]
    table = pl.DataFrame({"key": keys[shared], "document": values_of(entries["document"])[shared]})
    del entries, keys, order, shared
    table = table.sort("key", "document").with_columns(other=pl.col("document").shift(), size=pl.len().over("key"))
    links = table.filter(pl.col("key") == pl.col("key").shift())
    few, crowds = (
        links.filter(kind).select("document", "other") for kind in (pl.col("size") <= CROWD, pl.col("size") > CROWD)
    )
    in_few, in_crowds = (store_table(some.unique().sort("document", "other"), data) for some in (few, crowds))
    return _Links(in_few=in_few, in_crowds=in_crowds)


class _Groups(Record):
    tables: list[ByteRange]  # for each partition of the index, every document's `group`, or -1


def _group(given: tuple[Index, list[Result[_Links]]], data: DataWriter) -> _Groups:
    """The links of crowds come last, so that a group which has to be cut is cut at those."""
    index, found = given
    parents: Any = np.full(index.count, -1, np.int32 if index.count < 1 << 31 else np.int64)
    for stored in [(one.path, one.record.in_few) for one in found] + [
        (one.path, one.record.in_crowds) for one in found
    ]:
        links = load_table(stored)
        join_groups(parents, links["document"].to_numpy(), links["other"].to_numpy())
    tables = (pl.DataFrame({"group": groups_of(parents, *bounds)}) for bounds in itertools.pairwise(index.bounds))
    return _Groups(tables=[store_table(table, data) for table in tables])


class _Members(NamedTuple):
    signatures: list[Located]
    groups: Located
    first: int  # document
    partitions: int


def _scatter_signatures(members: _Members, data: DataWriter) -> Sent:
    groups = load_table(members.groups)["group"].to_numpy()

    def grouped(batch: pa.RecordBatch) -> pa.RecordBatch:
        own = groups[values_of(batch["document"]) - members.first]
        return batch.append_column("group", numbers(own)).take(numbers(np.flatnonzero(own >= 0)))

    return send(map(grouped, read_batches(members.signatures, _SIGNATURES)), "group", members.partitions, data)


class _Candidates(NamedTuple):
    pieces: list[Located]
    min_similarity: float
    keeps_held_out: bool


def _compare(candidates: _Candidates, data: DataWriter) -> StoredTable:
    batch = pa.concat_batches(list(read_batches(candidates.pieces, _GROUPED)))
    batch = batch.take(numbers(np.lexsort([values_of(batch[name]) for name in ("document", "rank", "group")])))
    documents, ranks, groups = (values_of(batch[name]) for name in ("document", "rank", "group"))
    bounds, must_stay = np.flatnonzero(np.diff(groups, prepend=-1, append=-1)), (ranks < 0) & candidates.keeps_held_out
    originals, similarity = find_originals(_signatures_in(batch), bounds, must_stay, candidates.min_similarity)
    table = pl.DataFrame({"document": documents, "other": documents[originals], "similarity": similarity})
    return StoredTable(at=store_table(table.filter(originals >= 0), data))


def find_near_copies(index: Index, survivors: list[Located], min_similarity: float, runner: Runner) -> list[Located]:
    """Tables of each `document` to drop, the `other` that is kept, and their `similarity`."""
    precedence, count, signers = Precedence.of(index), len(index.partitions), []
    for table, bits, (first, end) in zip(index.partitions, survivors, itertools.pairwise(index.bounds), strict=True):
        batches = Batches.of(index, index.batches.filter(pl.col("first").is_between(first, end, "left")))
        documents = _Documents(batches, table, bits, precedence, band_rows(min_similarity), count)
        signers.append(
            Task((index.key, first), documents, {table[0], bits[0], *batches.files}, int(batches.tokens.sum()))
        )
    signed = runner.run("Signing documents", _sign, signers)

    linkers = [Task((index.key, n), pieces, {path for path, _ in pieces}) for n, pieces in received(signed)]
    links = runner.run("Matching bands", _link, linkers)
    groups = runner.run_here(_group, Task(index.key, (index, links), [result.path for result in links]))
    runner.free(result.path for result in links)

    senders = []
    for result, stored, first in zip(signed, groups.record.tables, index.bounds, strict=False):
        members = _Members(
            [(result.path, one) for one in result.record.signatures], (groups.path, stored), first, count
        )
        senders += [Task((index.key, first), members, [result.path, groups.path])] if members.signatures else []
    receivers = [
        Task((index.key, n), _Candidates(pieces, min_similarity, precedence.keeps_held_out), {p for p, _ in pieces})
        for n, pieces in received(runner.run("Sorting signatures", _scatter_signatures, senders, frees=True))
    ]
    return tables_of(runner.run("Finding near copies", _compare, receivers, frees=True))
