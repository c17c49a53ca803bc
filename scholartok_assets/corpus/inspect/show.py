"""A corpus's rows, decoded from its files by the readers that `verify` uses."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from scholartok_assets.chat.labels import IGNORED
from scholartok_assets.corpus.formats import FORMATS
from scholartok_assets.corpus.formats.reading import MalformedError, Rows, reading_faults
from scholartok_assets.corpus.manifest import CorpusManifest, ShardFile
from scholartok_assets.corpus.tokenizers import CorpusTokenizer, copied_tokenizer, delimiters
from scholartok_assets.encoding.encoder import Tokens
from scholartok_assets.recipe.schema import Output
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.arrays import offsets_of
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import Record
from scholartok_assets.util.text import some_of


class Span(Record):
    text: str
    learned: bool


class ShownDocument(Record):
    source: str | None
    document: str | None
    tokens: int
    ends: bool  # or else it goes on in another row
    spans: list[Span]


class ShownRow(Record):
    row: int
    split: str
    file: str
    input_ids: list[int]
    labels: list[int] | None
    documents: list[ShownDocument]


class _Row(NamedTuple):
    ids: NDArray[Any]
    labels: NDArray[Any] | None = None
    seq_lengths: NDArray[Any] | None = None
    origin: tuple[Any, Any] | None = None

    @property
    def origins(self) -> list[tuple[str, str]]:
        if not self.origin:
            return []
        return [self.origin] if isinstance(self.origin[0], str) else list(zip(*self.origin, strict=True))


def _pick(what: str, wanted: str | None, known: Iterable[str]) -> str:
    names = list(dict.fromkeys(known))
    if wanted and wanted not in names:
        raise InputError(f"The corpus has no {what} {wanted}. Give --{what} one of: {some_of(names, 20)}.")
    return wanted or names[0]


def _document_ends(ids: NDArray[Any], before: int | None, after: int | None, *, is_whole: bool) -> NDArray[np.intp]:
    """In a stream of tokens. `is_whole` says that it begins with a document."""
    if after is None:
        return np.flatnonzero(ids[1:] == before) + 1
    ends = np.flatnonzero(ids == after) + 1
    if before != after:
        return ends
    return ends[1::2] if is_whole else ends[(ids[np.minimum(ends, len(ids) - 1)] == after) & (ends > 1)]


def _in_documents(stream: Iterable[Rows], marks: tuple[int | None, int | None]) -> Iterator[Rows]:
    """Where a format has no rows, each document counts as one."""
    rest = np.empty(0, np.uint16)
    for rows in stream:
        if rows.offsets is not None:
            yield rows
            continue
        ids = np.concatenate([rest, rows.ids])
        offsets = np.append(0, _document_ends(ids, *marks, is_whole=True))
        yield Rows(ids, offsets)
        rest = ids[offsets[-1] :]
    if len(rest):
        yield Rows(rest, np.array([0, len(rest)]))


@contextmanager
def _naming(path: Place) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        raise InputError(f"{path}: {error}. `scholartok verify` checks the whole corpus.") from None


class Viewer:
    """Of one split of one output, under one tokenizer."""

    def __init__(
        self,
        out: Place,
        manifest: CorpusManifest,
        split: str,
        source: str | None,
        output: str | None,
        tokenizer: str | None,
    ) -> None:
        outputs = {one.label: one for one in manifest.outputs}
        traced = [label for label, one in outputs.items() if source and (one.by_source or one.provenance)]
        self._output: Output = outputs[_pick("output", output, [*traced, *outputs])]
        tokenizers = {one.name: one for one in manifest.tokenizers}
        self._tokenizer: CorpusTokenizer = tokenizers[_pick("tokenizer", tokenizer, tokenizers)]
        self._out, self._split = out, _pick("split", split, manifest.splits)
        self._source = source and _pick("source", source, manifest.sources)
        self._only_source = next(iter(manifest.sources)) if len(manifest.sources) == 1 else None
        if source and not (self._only_source or self._output.label in traced):
            raise InputError(
                f"The rows of {self._output.label} do not tell their sources. Leave out --source, or make the corpus "
                "with `provenance` or `by_source`."
            )
        own = self._output.label, self._tokenizer.name, self._split
        shards = (shard for shard in manifest.shards if (shard.output, shard.tokenizer, shard.split) == own)
        self._shards = [shard for shard in shards if not source or shard.source in (None, source)]
        self._decoder: Tokenizer = copied_tokenizer(out, self._tokenizer).tokenizer
        self._marks = delimiters(self._output, self._tokenizer)

    def _rows(self, shard: ShardFile, skipped: int) -> Iterator[_Row | None]:
        """Those that are skipped come as None."""
        with _naming(self._out / shard.path), reading_faults(self._output.format):
            read = FORMATS[self._output.format].read(self._out / shard.path, self._tokenizer.dtype)
            for rows in _in_documents(read, self._marks):
                assert rows.offsets is not None
                if skipped >= (count := len(rows.offsets) - 1):
                    skipped -= count
                    yield from itertools.repeat(None, count)
                    continue
                skipped = 0
                more = (
                    column.rows() if column else itertools.repeat(None) for column in (rows.labels, rows.seq_lengths)
                )
                origins = rows.origins() if rows.origins else itertools.repeat(None)
                yield from map(_Row, Tokens(rows.ids, rows.offsets).rows(), *more, origins)

    def _spans(self, ids: NDArray[Any], labels: NDArray[Any] | None) -> list[Span]:
        is_learned = np.ones(len(ids), np.bool_) if labels is None else labels != IGNORED
        cuts = sorted({0, *(np.flatnonzero(np.diff(is_learned)) + 1).tolist(), len(ids)})
        return [
            Span(
                text=self._decoder.decode(ids[start:end].tolist(), skip_special_tokens=False),
                learned=is_learned[start].item(),
            )
            for start, end in itertools.pairwise(cuts)
        ]

    def _documents(self, row: _Row, source: str | None) -> Iterator[ShownDocument]:
        bounds: Sequence[int] = [0, len(row.ids)]
        if row.seq_lengths is not None:
            bounds = offsets_of(row.seq_lengths).tolist()
        elif self._output.pack:
            bounds = sorted({*bounds, *_document_ends(row.ids, *self._marks, is_whole=False).tolist()})
        origins = row.origins if len(row.origins) == len(bounds) - 1 else [(source, None)] * (len(bounds) - 1)
        for (start, end), (own_source, name) in zip(itertools.pairwise(bounds), origins, strict=True):
            spans = self._spans(row.ids[start:end], None if row.labels is None else row.labels[start:end])
            ends = not self._output.pack or row.ids[end - 1] == self._marks[1] or not all(one.learned for one in spans)
            yield ShownDocument(source=own_source, document=name, tokens=end - start, ends=bool(ends), spans=spans)

    def rows_from(self, first: int) -> Iterator[ShownRow]:
        """They are numbered from 0 through the split's files."""
        number = 0
        for shard in self._shards:
            if shard.rows is not None and number + shard.rows <= first:
                number += shard.rows
                continue
            for row in self._rows(shard, first - number):
                number += 1
                if not row or number <= first:
                    continue
                if self._source and row.origins and all(source != self._source for source, _ in row.origins):
                    continue
                yield ShownRow(
                    row=number - 1,
                    split=self._split,
                    file=shard.path,
                    input_ids=row.ids.tolist(),
                    labels=None if row.labels is None else row.labels.tolist(),
                    documents=list(self._documents(row, shard.source or self._only_source)),
                )
        if number <= first:
            raise InputError(f"The split {self._split} has {number:,} such rows, counted from 0. Give a lower --row.")
