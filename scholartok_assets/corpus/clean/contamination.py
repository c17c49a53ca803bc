"""Training documents that hold a near copy of protected text: of held-out documents, or of a benchmark's."""

import functools
import io
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.batches import Batches, is_mostly_learned
from scholartok_assets.corpus.clean.benchmarks import SHORTEST_TEXT
from scholartok_assets.corpus.clean.protected import Benchmarks, Matcher, Protected
from scholartok_assets.corpus.encode.index import Index, StoredTable, load_table, store_table, tables_of
from scholartok_assets.corpus.encode.writer import hash_and_size
from scholartok_assets.corpus.plan import TRAIN
from scholartok_assets.corpus.tasks import Runner, Task, task_ranges
from scholartok_assets.sources.documents import in_batches, read_documents
from scholartok_assets.storage.data_files import ByteRange, DataWriter, Located, read_ranges
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import Record
from scholartok_assets.util.text import some_of

log = logging.getLogger("scholartok")
QUOTED = 1000  # characters of a benchmark's text


class _StoredMatcher(NamedTuple):
    width: int
    wanted: int
    arrays: tuple[ByteRange, ...]


class _Protection(Record):
    """A protected text is known by a held-out document's number, or by minus a benchmark's text's number from 1."""

    matchers: list[_StoredMatcher]
    names: list[tuple[str, str]]  # of the benchmarks' texts: each one's source and name
    beginnings: ByteRange  # of those, as a table
    unsearchable: list[tuple[int, int, int]]  # of those: each one's number, and the halves of its hash


def _store(matcher: Matcher, data: DataWriter) -> _StoredMatcher:
    def store(array: NDArray[Any]) -> ByteRange:
        file = io.BytesIO()
        np.save(file, array)
        return data.add(file.getbuffer())

    arrays: list[Any] = [matcher.hashes, matcher.passages, matcher.needed, matcher.numbers, *matcher.bitmaps]
    return _StoredMatcher(matcher.width, int(matcher.wanted), tuple(map(store, arrays)))


@functools.lru_cache(2)
def _load(path: Place, stored: _StoredMatcher) -> Matcher:
    contents = read_ranges((path, where) for where in stored.arrays)
    hashes, passages, needed, numbers, short, long = (np.load(io.BytesIO(content)) for content in contents)
    return Matcher(stored.width, hashes, passages, needed, numbers, (short, long), stored.wanted)


def _held_out(index: Index) -> Batches:
    return Batches.of(index, index.batches.filter(pl.col("split") != TRAIN, index.plan.protects_held_out))


def _protect(index: Index, data: DataWriter) -> _Protection:
    held_out, benchmarks, documents = _held_out(index), Benchmarks(), Protected()
    encoder, names, hashes = held_out.encoder, list[tuple[str, str]](), list[bytes]()
    beginnings = list[str]()
    sources = list(dict.fromkeys(input_file.source for input_file in index.plan.benchmarks))
    for input_file in index.plan.benchmarks:
        for batch in in_batches(read_documents(input_file.file, input_file.reading, parents=False)):
            texts, numbers = [document.text for document in batch.values()], -1 - len(names) - np.arange(len(batch))
            names += [(input_file.source, one.id or f"{input_file.file.name}:{row}") for row, one in batch.items()]
            beginnings += [text[:QUOTED] for text in texts]
            hashes += [hash_and_size(text)[0] for text in texts]
            letters = held_out.letters(encoder.encode(texts))
            benchmarks.add(letters, numbers, np.zeros(len(numbers), np.bool_), sources.index(input_file.source))
    for tokens, numbers in held_out.read():
        documents.add(held_out.letters(tokens), numbers, is_mostly_learned(tokens))
    matchers = [_store(matcher, data) for texts in (benchmarks, documents) if (matcher := texts.matcher())]
    short = [(n, *np.frombuffer(hashes[-1 - n], "<u8").tolist()) for n in benchmarks.unprotected.tolist()]
    quoted = store_table(pl.DataFrame({"text": beginnings}, {"text": pl.String}), data)
    return _Protection(matchers=matchers, names=names, beginnings=quoted, unsearchable=short)


class _Search(NamedTuple):
    batches: Batches
    protection: Place
    matchers: list[_StoredMatcher]


def _search(search: _Search, data: DataWriter) -> StoredTable:
    found = [pl.DataFrame(schema={"document": pl.Int64, "protected": pl.Int64})]
    for tokens, documents in search.batches.read():
        letters, among = search.batches.letters(tokens), np.ones(len(documents), np.bool_)
        for matcher in search.matchers:
            texts, protected = _load(search.protection, matcher).matches(letters, among)
            among[texts] = False
            found.append(pl.DataFrame({"document": documents[texts], "protected": protected}))
    return StoredTable(at=store_table(pl.concat(found), data))


class Contamination(NamedTuple):
    tables: list[Located]
    protection: _Protection
    path: Place  # of that

    def benchmark_text(self, number: int) -> tuple[str, str, str]:
        """Its source, its name, and its beginning."""
        beginnings = load_table((self.path, self.protection.beginnings))["text"]
        return *self.protection.names[-1 - number], beginnings[-1 - number]

    def found(self, index: Index) -> Iterable[pl.DataFrame]:
        """Each `document`, and the `protected` text that it holds. A very short text is found only as a whole."""
        yield from map(load_table, self.tables)
        schema = {"protected": pl.Int64, "hash high": pl.UInt64, "hash low": pl.UInt64}
        short = pl.DataFrame(self.protection.unsearchable, schema, orient="row")
        for table in index.scan(["hash high", "hash low", "split"]) if len(short) else ():
            copies = table.filter(split=TRAIN).join(short, ["hash high", "hash low"])
            yield copies.group_by("document").agg(pl.max("protected"))


def find_contamination(index: Index, runner: Runner) -> Contamination:
    log.info("Looking for protected text in the training documents")
    protected = runner.run_here(_protect, Task(index.key, index, _held_out(index).files))
    protection, training = protected.record, index.batches.filter(split=TRAIN)
    if short := [": ".join(protection.names[-1 - number]) for number, *_ in protection.unsearchable]:
        log.warning(
            "Warning: only exact copies are found of texts that have under %d bytes of letters, or only "
            "boilerplate: %s.",
            *(SHORTEST_TEXT, some_of(short)),
        )
    tasks = []
    for run in task_ranges(index.plan.shard_tokens, training["tokens"].to_numpy()) if protection.matchers else ():
        batches = Batches.of(index, training[run.start : run.stop])
        needs = {protected.path, *batches.files}
        search = _Search(batches, protected.path, protection.matchers)
        tasks.append(Task((index.key, run.start), search, needs, int(batches.tokens.sum())))
    return Contamination(
        tables_of(runner.run("Looking for protected text", _search, tasks)), protection, protected.path
    )
