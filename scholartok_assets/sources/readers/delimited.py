"""CSV and TSV, as spreadsheets, pandas and Spark save them. No guess about a file changes a cell."""

import csv
import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from scholartok_assets.recipe.schema import Quoting
from scholartok_assets.sources.readers import rows
from scholartok_assets.sources.readers.rows import BadRow, FormatError, Row, plain_key
from scholartok_assets.sources.readers.streams import Peeked

log = logging.getLogger("scholartok")
HEADER_WITHIN = 20  # lines: a title or Excel's `sep=;` may stand above it
HEADER_CHARACTERS = 1 << 20
EVIDENCE_WITHIN = 1 << 20  # characters after the first quoted cell
_BLANK = re.compile("[\x1a \t]*+")
_WAYS_OUT = (
    "If quotes are ordinary text in this file, set `quoting: none`; "
    'if it writes a quote as \\", as Spark does, set `quoting: backslash`'
)


class _Record(NamedTuple):
    number: int  # of its first line
    lines: list[str]
    cells: list[str]


def _lines(stream: Peeked) -> Iterator[str]:
    text = io.TextIOWrapper(io.BufferedReader(stream), "utf-8", newline="")
    for number, line in enumerate(iter(lambda: text.readline(rows.LONGEST_ROW + 1), ""), 1):
        if len(line) > rows.LONGEST_ROW:
            raise rows.too_long(f"line {number}")
        yield line


def _top(lines: Iterator[str]) -> list[str]:
    top: list[str] = []
    for line in lines:
        top.append(line)
        if len(top) == HEADER_WITHIN or len(line) > HEADER_CHARACTERS:
            break
    return top


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:HEADER_CHARACTERS]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(top: list[str], columns: Sequence[str], usual: str) -> tuple[int, str]:
    """The first line that names a wanted column, and the delimiter under which it names most.

    One such word among other cells, under a line that is as full, is a row that happens to hold the word.
    """
    wanted = set(map(plain_key, columns))
    delimiters = list(dict.fromkeys([usual, ",", ";", "\t", "|"]))
    for index, (above, line) in enumerate(itertools.pairwise(["", *top])):
        hits = {d: len(wanted & set(map(plain_key, _cells(line, d)))) for d in delimiters}
        best = max(delimiters, key=hits.__getitem__)
        filled = [sum(bool(cell.strip()) for cell in _cells(own, best)) for own in (above, line)]
        if hits[best] and (filled[0] < filled[1] or hits[best] >= min(filled[1], 2) or above.startswith(("sep=", "#"))):
            return index, best
    index = next((index for index, line in enumerate(top) if line.strip()), 0)
    return index, max(delimiters, key="".join(top[index : index + 1]).count)


def _with_doubled_quotes(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Spark's escapes as the standard's. `csv` would take every backslash for one, and so lose those of C:\\Users."""
    quoted = re.compile(rf'(?<![^{re.escape(delimiter)}])"((?:[^"\\]++|\\.?)*+)("?)', re.DOTALL)
    inside = False

    def translate(cell: re.Match[str]) -> str:
        nonlocal inside
        inside = not cell[2]
        return '"' + re.sub(r'\\([\\"])', lambda escape: escape[1].replace('"', '""'), cell[1]) + cell[2]

    for line in lines:
        yield quoted.sub(translate, '"' + line)[1:] if inside else quoted.sub(translate, line)


def _records(
    lines: Iterable[str], number: int, delimiter: str, quoting: Quoting | None, padded: bool
) -> Iterator[_Record]:
    held: list[str] = []

    def holding() -> Iterator[str]:
        characters = 0
        for line in _with_doubled_quotes(lines, delimiter) if quoting == "backslash" else lines:
            characters = len(line) + characters * bool(held)
            if characters > rows.LONGEST_ROW:
                raise FormatError(f"{rows.too_long(f'the row at line {number}')}, or close its quote. {_WAYS_OUT}")
            if len(held) > rows.MOST_VALUES or (line.count(delimiter) > rows.MOST_VALUES):
                raise rows.too_many_values(f"the row at line {number}")
            held.append(line)
            yield line

    style: Literal[0, 3] = csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL
    dialect, source = (
        csv.reader((), delimiter=delimiter, quoting=style, skipinitialspace=padded, strict=True).dialect,
        holding(),
    )
    try:
        # A reader keeps four bytes for each character of its longest cell, so each record gets a new one.
        while (cells := next(csv.reader(source, dialect), None)) is not None:
            record, number, held = _Record(number, held, cells), number + len(held), []
            yield record
    except csv.Error as error:
        raise FormatError(
            f"the row at line {number} has a stray or unclosed quote ({error}). {_WAYS_OUT}. "
            "Otherwise put the cell in quotes, and double the quotes inside it"
        ) from None


def _shown_to_be_quoted(header: Sequence[str], records: Iterator[_Record], delimiter: str) -> Iterator[_Record]:
    """Files with tabs or bars are as often written without quoting as with it, so the file has to show which."""
    enclosed = re.compile(rf'(?<![^{re.escape(delimiter)}])"((?:[^"]++|"")*+)"')
    first_quoted, bare_quotes, shown = 0, False, False
    waiting, characters = list[_Record](), 0
    for record in records:
        if any('"' in line for line in record.lines):
            pieces = enclosed.split("".join(record.lines))
            bare_quotes |= any('"' in outside for outside in pieces[::2])  # which no writer that quotes would leave
            first_quoted = first_quoted or (record.number if pieces[1:] else 0)
            fits = all(line.count(delimiter) + 1 == len(header) for line in record.lines if line.strip())
            whole = len(record.cells) == len(header)
            shown |= any('""' in inside for inside in pieces[1::2]) or bool(pieces[1:] and whole and not fits)
        waiting.append(record)
        if first_quoted and (bare_quotes or (not shown and characters > EVIDENCE_WITHIN)):
            break
        if first_quoted and not shown:
            characters += sum(map(len, record.lines))
        else:
            yield from waiting
            waiting = []
    if waiting:
        raise FormatError(
            f"line {first_quoted} has a cell that begins with a quote, and the file does not show whether quotes "
            "enclose cells or are text. Set `quoting: standard` if they enclose cells, or `quoting: none` if not"
        )


def _evenly_padded(records: Iterator[_Record], delimiter: str) -> Iterator[_Record]:
    """Under a header like `id, text`, the space belongs to the delimiter only if every unquoted cell has just that."""
    cell = re.compile(
        rf'(^|{re.escape(delimiter)})( *+)(?:(?:"[^"]*+")++|([^{re.escape(delimiter)}\r\n])[^{re.escape(delimiter)}]*+)'
    )
    paddings: set[str] = set()
    for record in records:
        for after, spaces, unquoted in cell.findall("".join(record.lines)):
            if unquoted and (after or spaces):
                paddings.add(spaces if after else "before the first cell")
        if paddings not in (set(), {""}, {" "}):
            raise FormatError(
                f"the header has a space after {delimiter!r}, and line {record.number} is spaced in another way, so "
                "its spaces may be text. Set `quoting: standard` to keep every space, or remove those that are not text"
            )
        yield record


def delimited_rows(
    stream: Peeked, label: str, columns: Sequence[str], usual: str, quoting: Quoting | None
) -> Iterator[Row]:
    csv.field_size_limit(rows.LONGEST_ROW)
    top = _top(lines := _lines(stream))
    above, delimiter = _find_header(top, columns, usual)
    if any(line.strip() for line in top[:above]):
        log.warning("%s: line %d is its header, and the lines above it are left out", label, above + 1)
    padded = not quoting and f"{delimiter} " in re.sub('"[^"]*"', "", "".join(top[above : above + 1]))
    records = _records(
        itertools.chain((top.pop(above) for _ in range(above, len(top))), lines), above + 1, delimiter, quoting, padded
    )
    if not (first := next(records, None)):
        return
    header = first.cells
    for name in set(map(plain_key, columns)):
        if list(map(plain_key, header)).count(name) > 1:
            raise FormatError(f"two columns are called {name!r}. Rename one")
    wanted = set(map(plain_key, columns)) - {"id", "url"}
    needed = max((place for place, name in enumerate(header, 1) if plain_key(name) in wanted), default=0)
    if padded:
        records = _evenly_padded(records, delimiter)
    if not quoting and delimiter in "\t|" and '"' not in first.lines[0]:
        records = _shown_to_be_quoted(header, records, delimiter)
    for number, written, cells in records:
        written.clear()
        if all(map(_BLANK.fullmatch, cells)):
            continue
        if any(cells[len(header) :]) or (quoting == "none" and len(cells) < needed):
            advice = f"Quote the cells that hold {delimiter!r}. {_WAYS_OUT}"
            advice = f"Without quoting, no cell can hold {delimiter!r} or a line break" if quoting == "none" else advice
            yield BadRow(f"line {number} has {len(cells)} cells under {len(header)} headings. {advice}")
        elif cells == header:
            log.info("%s: line %d repeats the header, as where files were joined, and is left out", label, number)
        else:
            yield dict(zip(header, cells, strict=False))
        cells.clear()  # it may be huge, and so may the next
