"""Finding a field in a row, by its name or by a dotted path."""

import functools
import itertools
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from scholartok_assets.sources.formats import rows
from scholartok_assets.sources.formats.rows import plain_key

ABSENT: Any = object()
ROWS_TO_FIND_A_FIELD = 10_000


def _as_record(value: Any) -> dict[str, Any]:
    """A list's fields are its indices. What is neither a record nor a list, nor their JSON, has none."""
    if isinstance(value, str) and len(value) < 2 * rows.MOST_VALUES:
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


@functools.lru_cache(256)
def _way_to(path: str, keys: tuple[str, ...]) -> tuple[Any, str]:
    """The key at which a path begins, whatever its case, and the rest of the path. A file's rows have the same keys."""
    loose = {plain_key(key): key for key in keys}
    head, _, rest = path.partition(".")
    if plain_key(path) in loose or not rest:
        return loose.get(plain_key(path), ABSENT), ""
    return head if head in keys else loose.get(plain_key(head), ABSENT), rest


def lookup(value: Any, path: str) -> Any:
    """A dotted path, followed through records, lists, and strings that hold JSON."""
    if not isinstance(value, dict):
        value = _as_record(value)
    if path in value:
        return value[path]
    key, rest = _way_to(path, tuple(value))
    if key is ABSENT:
        return ABSENT
    return lookup(value[key], rest) if rest else value[key]


def spelled(value: object) -> str:
    """As JSON writes it, but text and what JSON would make text of, such as a date, without quotes."""
    is_json = isinstance(value, list | dict | int | float)
    return json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)


def field_names(names: Iterable[str]) -> str:
    return ", ".join(name[:40] for name in itertools.islice(names, 30))
