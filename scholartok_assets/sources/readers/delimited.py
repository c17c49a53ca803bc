"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence

from scholartok_assets.sources.readers import rows
from scholartok_assets.sources.readers.rows import BadRow, FormatError, Row, plain_key
from scholartok_assets.sources.readers.streams import Peeked

HEADER_WITHIN = 20  # lines: a title or Excel's `sep=;` may stand above it


def _lines(stream: Peeked) -> Iterator[str]:
    text = io.TextIOWrapper(io.BufferedReader(stream), "utf-8", newline="")
    for number, line in enumerate(iter(lambda: text.readline(rows.LONGEST_ROW + 1), ""), 1):
        if len(line) > rows.LONGEST_ROW:
            raise rows.too_long(f"line {number}")
        yield line


def _find_header(top: list[str], columns: Sequence[str], usual: str) -> tuple[int, str]:
    """The first line that names a wanted column, and the delimiter under which it names most."""
    wanted = set(map(plain_key, columns))
    delimiters = list(dict.fromkeys([usual, ",", ";", "\t", "|"]))
    for index, line in enumerate(top):
        hits = {
            d: len(wanted & set(map(plain_key, next(csv.reader([line], delimiter=d, skipinitialspace=True), []))))
            for d in delimiters
        }
        if any(hits.values()):
            return index, max(delimiters, key=hits.__getitem__)
    index = next((index for index, line in enumerate(top) if line.strip()), 0)
    return index, max(delimiters, key="".join(top[index : index + 1]).count)


def delimited_rows(stream: Peeked, columns: Sequence[str], usual: str) -> Iterator[Row]:
    csv.field_size_limit(rows.LONGEST_ROW)
    lines = _lines(stream)
    top = list(itertools.islice(lines, HEADER_WITHIN))
    above, delimiter = _find_header(top, columns, usual)
    padded = f"{delimiter} " in "".join(top[above : above + 1])
    reader = csv.reader(itertools.chain(top[above:], lines), delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        header = next(reader, [])
        for name in set(map(plain_key, columns)):
            if list(map(plain_key, header)).count(name) > 1:
                raise FormatError(f"two columns are called {name!r}. Rename one")
        line = above + reader.line_num + 1
        for cells in reader:
            if any(cells[len(header) :]):
                yield BadRow(
                    f"line {line} has {len(cells)} cells under {len(header)} headings; "
                    f"quote cells that hold {delimiter!r}"
                )
            elif cells != header and "".join(cells).strip("\x1a \t"):
                yield dict(zip(header, cells, strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise rows.too_long(f"the cell at line {line}") from None
        raise FormatError(
            f"the row at line {line} has a stray or unclosed quote ({error}). "
            "Put such a cell in quotes and double the quotes inside it"
        ) from None
