"""An input file's documents, a batch at a time. Where a batch ends depends on the input and its size alone."""

import io
import itertools
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from scholartok_assets.corpus.plan import InputFile
from scholartok_assets.sources.documents import Document, Drop, read_documents

ROW_CHARACTERS = 32  # a row costs memory too, however short its text


class TextBatch(NamedTuple):
    documents: list[Document]  # none in the last batch, and only there
    drops: Counter[str]
    input_bytes: int  # read so far


def _take(items: Iterator[Document | Drop], characters: int) -> tuple[list[Document], Counter[str]]:
    documents, drops = list[Document](), Counter[str]()
    for item in items:
        if isinstance(item, Drop):
            drops[item] += 1
            continue
        documents.append(item)
        characters -= len(item.text) + ROW_CHARACTERS
        if characters <= 0:
            break
    return documents, drops


def read_batches(input_file: InputFile, characters: int, *, first_row: int, parents: bool) -> Generator[TextBatch]:
    opened: list[io.RawIOBase] = []
    with closing(read_documents(input_file.file, input_file.reading, parents=parents, on_open=opened.append)) as items:
        rest = itertools.islice(items, first_row, None)
        while True:
            documents, drops = _take(rest, characters)
            yield TextBatch(documents, drops, input_file.file.size if opened[0].closed else opened[0].tell())
            if not documents:
                return
