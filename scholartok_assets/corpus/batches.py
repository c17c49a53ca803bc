"""An input file's documents, a batch at a time. Where a batch ends depends on the input and its size alone."""

import io
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from scholartok_assets.corpus.plan import InputFile
from scholartok_assets.sources.documents import Document, Drop, read_documents

ROW_CHARACTERS = 32  # a row costs memory too, however short its text


class TextBatch(NamedTuple):
    documents: list[Document]  # none in the last batch, and only there
    drops: Counter[str]
    input_bytes: int  # read so far


class BatchReader:
    """One pass over the file, which can skip the rows of parts that are already made."""

    def __init__(self, input_file: InputFile, characters: int, *, parents: bool) -> None:
        self._size, self._characters, self._row = input_file.file.size, characters, 0
        self._opened: list[io.RawIOBase] = []
        self._items = read_documents(input_file.file, input_file.reading, parents=parents, on_open=self._opened.append)

    def close(self) -> None:
        self._items.close()

    def _take(self, first_row: int) -> TextBatch:
        documents, drops, room = list[Document](), Counter[str](), self._characters
        for item in itertools.islice(self._items, first_row - self._row, None):
            if isinstance(item, Drop):
                drops[item] += 1
                continue
            documents.append(item)
            room -= len(item.text) + ROW_CHARACTERS
            if room <= 0:
                break
        self._row, raw = first_row + len(documents) + drops.total(), self._opened[0]
        return TextBatch(documents, drops, self._size if raw.closed else raw.tell())

    def batches(self, first_row: int) -> Iterator[TextBatch]:
        batch = self._take(first_row)
        while batch.documents:
            yield batch
            batch = self._take(self._row)
        yield batch
