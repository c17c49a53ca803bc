"""Writing a part: documents are encoded a few at a time, and stored as batches with their index."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from scholartok_assets.chat.labels import ids_of, learned_counts
from scholartok_assets.chat.turns import Rendered
from scholartok_assets.corpus.encode.blocks import Block
from scholartok_assets.corpus.encode.encoder import DocumentEncoder
from scholartok_assets.corpus.encode.fidelity import Fidelity, measure
from scholartok_assets.corpus.encode.parts import Batch, Encoding, FileCounts, Part, fields_key
from scholartok_assets.corpus.encode.splits import text_bytes
from scholartok_assets.corpus.plan import SPLITS, TRAIN
from scholartok_assets.encoding.encoder import PIECE, OverLimitError, Tokens
from scholartok_assets.sampling.split import corpus_split
from scholartok_assets.sources.documents import Document
from scholartok_assets.sources.drops import Dropped
from scholartok_assets.storage.data_files import ByteRange, DataWriter
from scholartok_assets.util.arrays import groups, lists, numbers, offsets_of, strings

CHARACTERS_AT_ONCE = 2 << 20


def hash_and_size(text: str) -> tuple[bytes, int]:
    if len(text) <= PIECE:
        content = text.encode()
        return xxhash.xxh3_128_digest(content), len(content)
    hasher, size = xxhash.xxh3_128(), 0
    for start in range(0, len(text), PIECE):  # a huge text is not copied whole
        content = text[start : start + PIECE].encode()
        hasher.update(content)
        size += len(content)
    return hasher.digest(), size


class TooLongError(Exception):
    """Has the input file of a document that is over a limit, and the error that names the limit."""


def _length(text: str | Rendered) -> int:
    return len(text if isinstance(text, str) else text.text)


class PartWriter:
    def __init__(self, encoding: Encoding, block: Block, data: DataWriter) -> None:
        self._encoding, self._block, self._data = encoding, block, data
        self._inputs = [rows.range.input for rows in block.files]
        self._reading = self._inputs[0].reading
        self._encoders = [
            DocumentEncoder(encoding.scratch, tokenizer, self._reading, fast=encoding.fast)
            for tokenizer in encoding.tokenizers
        ]
        self._sources = np.unique([input_file.source for input_file in self._inputs], return_inverse=True)[1]
        self._generator = np.random.default_rng([encoding.seed or 0, block.split.seed, block.number])
        self._text_before = np.full(len(self._inputs), block.text_before)
        self._waiting: list[tuple[int, int, Document]] = []
        self._characters = 0
        self._batches: list[Batch] = []
        self._index: list[pa.RecordBatch] = []
        self._documents = np.zeros(len(self._inputs), np.int64)
        self.drops: dict[int, Counter[str]] = {}
        self._notes: dict[int, Counter[str]] = {}
        self._fidelity: dict[str, dict[str, Fidelity]] = {}

    def add(self, file: int, position: int, item: Document | Dropped) -> None:
        if isinstance(item, Dropped):
            self.drops.setdefault(file, Counter())[str(item)] += 1
            return
        if self._encoding.only_held_out and self._split(item) == TRAIN:
            return
        self._waiting.append((file, position, item))
        self._characters += len(item.text)
        if self._characters >= CHARACTERS_AT_ONCE:
            self.flush()

    def _prepare(self) -> list[list[Any]]:
        """By tokenizer, what it is to encode. Drops the conversations that any tokenizer's template cannot take."""
        prepared = [[encoder.prepare(document) for _, _, document in self._waiting] for encoder in self._encoders]
        if not self._reading.has_conversations:
            return prepared
        kept = []
        for (file, position, document), *renderings in zip(self._waiting, *prepared, strict=True):
            causes = [one for one in renderings if isinstance(one, Dropped)]
            kept.append(not causes)
            if causes:
                self.add(file, position, causes[0])
            elif document.conversation:
                self._notes.setdefault(file, Counter()).update([*document.conversation.unused, *renderings[0].notes])
        self._waiting = list(itertools.compress(self._waiting, kept))
        return [list(itertools.compress(texts, kept)) for texts in prepared]

    def _split(self, document: Document) -> int:
        return SPLITS.index(corpus_split(document.parent, *self._encoding.held_out or (0, 0)))

    def _splits(self, documents: Sequence[Document]) -> NDArray[np.int64]:
        if not any(self._encoding.held_out or ()):
            return np.zeros(len(documents), np.int64)
        return np.array(list(map(self._split, documents)))

    def _lots(self, files: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
        """Under `scan: heads`, a document's lot is a point within it, as a share of its file."""
        shares, (low, high) = self._generator.random(len(files)), self._block.lots
        if self._encoding.seed is None or self._encoding.spread:
            return np.asarray(low + (high - low) * shares)
        starts = offsets_of(sizes)[:-1]
        starts += self._text_before[files] - starts[np.searchsorted(files, files)]
        np.add.at(self._text_before, files, sizes)
        file_sizes = np.array(list(map(text_bytes, self._inputs)))
        return np.asarray((starts + shares * sizes) / file_sizes[files])

    def _describe(self, files: NDArray[Any], documents: Sequence[Document], tokens: list[Tokens]) -> pa.RecordBatch:
        hashes, text_sizes = zip(*(hash_and_size(document.text) for document in documents), strict=True)
        if self._reading.has_conversations:  # two are the same if the model would see the same
            hashes = tuple(xxhash.xxh3_128_digest(ids_of(row).tobytes()) for row in tokens[0].rows())
        high, low = np.frombuffer(b"".join(hashes), "<u8").reshape(-1, 2).T.copy()
        sizes = np.array(text_sizes)
        learned = learned_counts(*tokens[0]) if self._encoding.tokenizers[0].chat_templates else 0 * sizes
        counts = [values.astype(np.uint32) for values in (sizes, learned, *(one.lengths for one in tokens))]
        columns = [files, high, low, self._lots(files, sizes).astype(np.float32), *counts]
        if self._encoding.indexes_parents:
            columns.append(np.array([xxhash.xxh3_64_intdigest(one.parent.encode()) for one in documents], np.uint64))
        return pa.RecordBatch.from_arrays(list(map(numbers, columns)), schema=self._encoding.index_schema)

    def _measure(self, files: NDArray[Any], documents: Sequence[Document], tokens: list[Tokens]) -> None:
        starts = np.flatnonzero(np.diff(self._sources[files], prepend=-1)).tolist()
        for tokenizer, encoder, own in zip(self._encoding.tokenizers, self._encoders, tokens, strict=True):
            for first, end in itertools.pairwise([*starts, len(files)]) if tokenizer.may_lose_text else ():
                texts = [document.text for document in documents[first:end]]
                found = measure(encoder.plain, texts, own.between(first, end).ids, self._block.size)
                so_far = self._fidelity.setdefault(self._inputs[files[first]].source, {})
                so_far[tokenizer.name] = Fidelity.total([so_far.get(tokenizer.name, Fidelity()), found])

    def flush(self) -> None:
        prepared = self._prepare()
        waiting, self._waiting, self._characters = self._waiting, [], 0
        if not waiting:
            return
        tokens = []
        for encoder, texts, tokenizer in zip(self._encoders, prepared, self._encoding.tokenizers, strict=True):
            try:
                ids, offsets = encoder.encode(texts)
            except OverLimitError as error:
                longest = max(range(len(texts)), key=lambda number: _length(texts[number]))
                raise TooLongError(self._inputs[waiting[longest][0]], error) from None
            tokens.append(Tokens(ids.astype(tokenizer.part_dtype, copy=False), offsets))
            del ids
        file_numbers, positions, documents = zip(*waiting, strict=True)
        files, splits = np.array(file_numbers, np.int32), self._splits(documents)
        places = strings([document.id for document in documents]), numbers(files), numbers(np.array(positions))
        table = pa.RecordBatch.from_arrays([*places, *itertools.starmap(lists, tokens)], schema=self._encoding.schema)
        index = self._describe(files, documents, tokens)
        self._measure(files, documents, tokens)
        del waiting, prepared, documents  # they may be huge
        self._documents += np.bincount(files, minlength=len(self._documents))
        self._store(table, index, files, splits, tokens[0].lengths)

    def _store(
        self,
        table: pa.RecordBatch,
        index: pa.RecordBatch,
        files: NDArray[Any],
        splits: NDArray[Any],
        lengths: NDArray[Any],
    ) -> None:
        """In batches of one source and split."""
        kinds = np.cumsum(np.diff(self._sources[files], prepend=-1) != 0) * len(SPLITS) + splits
        if (np.diff(kinds) < 0).any():
            order = np.argsort(kinds, kind="stable")
            table, index = table.take(numbers(order)), index.take(numbers(order))
            files, splits, lengths, kinds = files[order], splits[order], lengths[order], kinds[order]
        self._index.append(index)
        bounds = {*groups(lengths, self._encoding.batch_tokens), *(np.flatnonzero(np.diff(kinds)) + 1).tolist()}
        before = offsets_of(lengths).tolist()
        for first, end in itertools.pairwise(sorted(bounds)):
            stored = self._data.add(table.slice(first, end - first).serialize())
            self._batches.append(
                Batch(int(files[first]), int(splits[first]), end - first, before[end] - before[first], *stored)
            )

    def commit(self) -> Part:
        files = []
        for number, (input_file, documents) in enumerate(zip(self._inputs, self._documents.tolist(), strict=True)):
            drops, notes = dict(self.drops.get(number, {})), dict(self._notes.get(number, {}))
            rows = documents + sum(drops.values())
            files.append(FileCounts(input_file.source, input_file.file.name, rows, documents, drops, notes))
        part = Part.model_construct(
            files=files,
            fields=fields_key(self._reading),
            batches=self._batches,
            index=self._data.add(pa.concat_batches(self._index).serialize()) if self._index else ByteRange(0, 0, 0),
            lots=self._block.lots,
            last=self._block.last,
            input_bytes=self._block.input_bytes,
            fast=[encoder.plain.is_fast for encoder in self._encoders],
            fidelity=self._fidelity,
        )
        self._data.commit(dict(part))
        return part
