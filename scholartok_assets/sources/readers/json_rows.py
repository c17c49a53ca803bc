"""JSON Lines, arrays of records, and indented records one after another."""

import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence

import orjson

from scholartok_assets.sources.readers import rows
from scholartok_assets.sources.readers.rows import BadRow, FormatError, Row
from scholartok_assets.sources.readers.streams import BLOCK, Peeked, lines

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")


def looks_like_json(head: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*"', head) is not None


def is_json_lines(head: bytes, columns: Sequence[str]) -> bool:
    """Sure enough to outrank a suffix like .txt: the first line is a record, and has a wanted field."""
    line, ended, _ = head.partition(b"\n")
    has_field = any(f'"{name}":'.encode() in line for name in columns if name != "id")
    return line.startswith(b'{"') and has_field and (not ended or line.rstrip().endswith(b"}"))


def _record(value: object, line: int) -> Row:
    return (
        value
        if isinstance(value, dict)
        else BadRow(f'line {line} holds {value!r:.40}, not a record like {{"text": …}}')
    )


def _by_line(stream: Peeked) -> Iterator[Row]:
    for number, line in enumerate(lines(stream), 1):
        try:
            yield _record(orjson.loads(line), number)
        except orjson.JSONDecodeError:
            # The slower parser also takes NaN and lone surrogates, which Python writes.
            if text := line.decode().strip("\ufeff\x1a \t\r\n"):
                try:
                    yield _record(json.loads(text), number)
                except (ValueError, RecursionError) as error:
                    yield BadRow(
                        f"line {number} is not JSON ({getattr(error, 'msg', 'nested too deeply')}): {text[:40]!r}"
                    )


def _by_value(stream: Peeked) -> Iterator[Row]:
    text, decoder = io.TextIOWrapper(io.BufferedReader(stream), "utf-8"), json.JSONDecoder()
    buffer, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        start = _BETWEEN_RECORDS.match(buffer, at).end()  # type: ignore[union-attr]
        line, at = line + buffer.count("\n", at, start), start
        if buffer[at : at + 1] == ("]" if in_array else "["):
            in_array, at = not in_array, at + 1
            continue
        if ended and at == len(buffer):
            if in_array:
                raise EOFError("the array is never closed")
            return
        try:
            value, end = decoder.raw_decode(buffer, at)
        except RecursionError:
            raise FormatError(f"line {line} is nested too deeply. Correct or remove it") from None
        except json.JSONDecodeError as error:
            if ended or (error.pos < len(buffer) - 16 and not error.msg.startswith("Unterminated")):
                line += buffer.count("\n", at, error.pos)
                raise FormatError(
                    f"line {line} is not JSON ({error.msg}). Correct it, or write the file again"
                ) from None
            if len(buffer) - at > rows.LONGEST_ROW:
                raise rows.too_long(f"the record at line {line}") from None
            more = text.read(max(BLOCK, min(len(buffer) - at, rows.LONGEST_ROW // 4)))
            buffer, at, ended = buffer[at:] + more, 0, not more
        else:
            yield _record(value, line)
            line, at = line + buffer.count("\n", at, end), end


def json_rows(stream: Peeked, columns: Sequence[str]) -> Iterator[Row]:
    first_line, newline, _ = stream.head.lstrip().partition(b"\n")
    spans_lines = first_line.startswith(b"[") or (newline and first_line.rstrip().endswith((b"{", b"[")))
    records = _by_value(stream) if spans_lines or b"\r" in first_line.rstrip() else _by_line(stream)
    start = list(itertools.islice(records, 2))
    if len(start) == 1 and isinstance(only := start[0], dict) and only.keys().isdisjoint(set(columns) - {"id", "url"}):
        # A file of one record like {"data": [...]} is a wrapper around the real ones.
        lists = [v for v in only.values() if isinstance(v, list) and v and all(isinstance(item, dict) for item in v)]
        start = lists[0] if len(lists) == 1 else start
    return itertools.chain(start, records)
