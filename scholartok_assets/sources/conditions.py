"""Which rows a source's `where` keeps.

Rows have no schema, and a CSV file has only text. So rows whose values are of the same kinds are judged together, with
the first types under which the condition makes sense. A row's verdict thus never depends on its neighbours.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from scholartok_assets.recipe.conditions import ONLY_THE_ROW, QUOTED_TIME, condition_fields, is_by_row, parse_condition
from scholartok_assets.sources.formats.rows import Row
from scholartok_assets.sources.lookup import ABSENT, lookup, spelled
from scholartok_assets.util.errors import InputError

if TYPE_CHECKING:
    import polars as pl

ROWS_AT_ONCE, CHARACTERS_AT_ONCE = 1024, 1 << 20
MOST_TRIALS = 4096
_NUMBER = re.compile(r" *[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)? *", re.IGNORECASE)
_INTEGER = re.compile(r" *[-+]?\d{1,19} *")
_PADDED = re.compile(r"0\d")  # like a postcode
_DATE, _DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"^(\d{4}-\d\d-\d\d) ")
_OF_TIME = re.compile(
    r"\b(date|timestamp|datetime)\s*['(]|(::\s*|\bas\s+)(date|time)|date_part|strftime", re.IGNORECASE
)
_WITH_A_COMMA = re.compile(r" *[-+]?\d[\d.,]{0,30},[\d.]+ *")
_OTHER_DATE = re.compile(
    r"(\d\d?[ ./-]+(\d\d?|[a-z]+)|[a-z]+\.? \d\d?)[ ,./-]+\d{4}\b|\d{4}[./]\d\d?[./]\d", re.IGNORECASE
)
_FLAGS = {"true": True, "false": False}
# For each kind of value, the types to try.
_TYPES = {
    "nothing": ("float", "text", "flag", "texts", "floats"),
    "flag": ("flag", "text"),
    "integer": ("integer", "text"),
    "number": ("float", "text"),
    "date": ("text", "time"),
    "text": ("text", "float", "flag"),
    "empty text": ("float", "text", "flag"),
    "empty list": ("texts", "floats"),
    "list of numbers": ("floats", "texts"),
    "list": ("texts",),
}


class ConditionError(InputError):
    """The caller adds the file's name."""


def _is_nothing(value: object) -> bool:
    return value is None or value is ABSENT or value != value


def _kind(value: object, where: str) -> str:
    if _is_nothing(value):
        return "nothing"
    if isinstance(value, bool):
        return "flag"
    if isinstance(value, int | float):
        return "integer" if isinstance(value, int) and abs(value) < 1 << 63 else "number"
    if isinstance(value, list):
        are_numbers = all(type(item) in (int, float) for item in value)
        return "empty list" if not value else "list of numbers" if are_numbers else "list"
    text = spelled(value)
    if _DATE.match(text) and _OF_TIME.search(where):
        return "date"
    if len(text) > 64 or f"'{text}'" in where:
        return "text"
    if _NUMBER.fullmatch(text) and not _PADDED.match(text):
        return "integer" if _INTEGER.fullmatch(text) and abs(int(text)) < 1 << 63 else "number"
    return "flag" if text.lower() in _FLAGS else "text" if text else "empty text"


def _time(text: str) -> datetime | None:
    """In UTC."""
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return None


def _as_written(value: float) -> float:
    """Parquet's 32 bits hold 0.7 as 0.699999988, which `score >= 0.7` would remove."""
    short = float(f"{value:.6g}")
    return short if abs(value) < 1 << 24 and float(np.float32(short)) == value else value


def _as(type_name: str, value: Any, as_iso: bool = False) -> Any:
    """None if it is no such thing. With `as_iso`, a T stands between a date and its time, as in the condition."""
    if _is_nothing(value):
        return None
    if type_name == "integer":
        return int(value)
    if type_name in ("texts", "floats"):
        return [_as(type_name.removesuffix("s"), item) for item in value]
    if type_name == "float" and type(value) is float:
        return _as_written(value)
    text = spelled(value)
    if type_name == "time":
        return _time(text)
    if type_name == "text":
        text = _DATE_AND_TIME.sub(r"\1T", text) if as_iso else text
        return text if text.isascii() else text.encode(errors="replace").decode()
    if type_name == "float" and _WITH_A_COMMA.fullmatch(text):
        raise ConditionError(
            f"`where` meets the number {text!r}, whose comma may mean either thousands or decimals. Say which, as in "
            "CAST(REPLACE(score, ',', '.') AS DOUBLE) > 3."
        )
    return _FLAGS.get(text.lower()) if type_name == "flag" else float(text) if _NUMBER.fullmatch(text) else None


def _evaluate(where: str, types: Sequence[str], columns: Iterable[Sequence[Any]]) -> "pl.Series":
    import polars as pl

    dtypes: dict[str, Any] = {"flag": pl.Boolean, "integer": pl.Int64, "float": pl.Float64, "text": pl.String}
    dtypes |= {"time": pl.Datetime("us"), "texts": pl.List(pl.String), "floats": pl.List(pl.Float64)}
    as_iso = bool(QUOTED_TIME.search(where))
    named = zip(condition_fields(where), types, columns, strict=True)
    table = pl.DataFrame(
        [pl.Series(name, [_as(own, v, as_iso) for v in values], dtypes[own]) for name, own, values in named]
    )
    verdicts = table.select(parse_condition(where)).to_series()
    if not is_by_row(parse_condition(where), table.schema):
        raise pl.exceptions.InvalidOperationError(ONLY_THE_ROW)
    return verdicts


@functools.lru_cache(4096)
def _types(where: str, kinds: tuple[str, ...]) -> tuple[str, ...]:
    import polars as pl

    def losses(types: Sequence[str]) -> int:
        return sum(kind == "text" and own != "text" for kind, own in zip(kinds, types, strict=True))

    causes, trials = [], itertools.islice(itertools.product(*(_TYPES[kind] for kind in kinds)), MOST_TRIALS)
    for types in sorted(trials, key=losses):
        try:
            if _evaluate(where, types, [[None]] * len(types)).dtype == pl.Boolean:
                return types
            causes.append("it gives a value, and not true or false")
        except pl.exceptions.PolarsError as error:
            causes.append(str(error).partition("\n")[0])
    held = ", ".join(f"`{name}` holds {kind}" for name, kind in zip(condition_fields(where), kinds, strict=True))
    raise ConditionError(f"`where` does not suit a row in which {held} ({causes[0]}). Correct the condition.")


def _require_iso_dates(batch: Sequence[Row], where: str) -> None:
    """A date in another form would be compared letter by letter."""
    for path in condition_fields(where):
        compared = rf"\b{re.escape(path)}\W*(?:[<>=]|between\b)[<>= ]*(?:date|timestamp)? *'\d{{4}}-"
        for row in batch if re.search(compared, where, re.IGNORECASE) else ():
            if isinstance(value := lookup(row, path), str) and _OTHER_DATE.match(value):
                raise ConditionError(
                    f"`where` compares `{path}` with a date, but it holds {value[:40]!r}. Give its form, as in "
                    f"DATE({path}, '%d/%m/%Y') >= DATE '2020-06-01'."
                )


def _verdicts(batch: Sequence[Row], where: str) -> list[bool]:
    import polars as pl

    _require_iso_dates(batch, where)
    paths, verdicts = condition_fields(where), [False] * len(batch)
    alike: dict[tuple[str, ...], dict[int, list[Any]]] = {}
    for number, row in enumerate(batch):
        if isinstance(row, dict):
            values = [lookup(row, path) for path in paths]
            alike.setdefault(tuple(_kind(value, where) for value in values), {})[number] = values
    for kinds, some in alike.items():
        try:
            found = _evaluate(where, _types(where, kinds), zip(*some.values(), strict=True))
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise ConditionError(f"`where` fails on a row ({cause:.300}). Correct the condition.") from None
        for number, verdict in zip(some, found.to_list(), strict=True):
            verdicts[number] = bool(verdict)
    return verdicts


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, characters = list[Row](), 0
    for row in rows:
        batch.append(row)
        characters += sum(len(value) for value in row.values() if type(value) is str) if isinstance(row, dict) else 0
        if len(batch) == ROWS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    yield batch


def with_verdicts(rows: Iterable[Row], where: str | None) -> Iterator[tuple[Row, bool]]:
    """As in SQL, a row is kept only if the condition is true, and not if it is unknown."""
    if not where:
        return zip(rows, itertools.repeat(True))
    return (pair for batch in _batches(rows) for pair in zip(batch, _verdicts(batch, where), strict=True))
