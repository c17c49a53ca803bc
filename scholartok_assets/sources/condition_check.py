"""A look at a source's first rows, to see whether its `where` can be what its owner means."""

import itertools
import logging
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from scholartok_assets.recipe.conditions import condition_fields
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.sources.conditions import ConditionError, with_verdicts
from scholartok_assets.sources.documents import Fields
from scholartok_assets.sources.files import File
from scholartok_assets.sources.formats import read_rows
from scholartok_assets.sources.formats.rows import Row
from scholartok_assets.sources.lookup import ABSENT, ROWS_TO_FIND_A_FIELD, field_names, lookup, spelled
from scholartok_assets.util.errors import InputError

log = logging.getLogger("scholartok")
MOST_FILES = 1000
MOST_ROWS = 5 * ROWS_TO_FIND_A_FIELD


@dataclass
class _Look:
    rows: int = 0
    is_whole: bool = True
    keeps_any: bool = False
    fields: dict[str, None] = field(default_factory=dict)
    values: dict[str, Counter[str]] = field(default_factory=dict)  # of those fields of the condition that were seen

    @property
    def extent(self) -> str:
        return f"its {self.rows:,} rows" if self.is_whole else f"the {self.rows:,} rows that were looked at"

    def add(self, row: dict[str, object], paths: Sequence[str]) -> None:
        self.rows += 1
        self.fields |= dict.fromkeys(row)
        for path in paths:
            if isinstance(record := lookup(row, parent := path.rpartition(".")[0]), dict):
                self.fields |= dict.fromkeys(f"{parent}.{name}" for name in record)
            if (value := lookup(row, path)) is not ABSENT:
                told = "NULL" if value is None else repr(value[:40]) if isinstance(value, str) else spelled(value)[:40]
                self.values.setdefault(path, Counter())[told] += 1

    def advice(self) -> str:
        values = (
            f"`{path}`: {', '.join(f'{value} ({count:,})' for value, count in counts.most_common(8))}"
            for path, counts in self.values.items()
        )
        return f"The commonest values in {self.extent} are {'; '.join(values)}. Correct the condition."


def _judged(file: File, reading: ReadOptions) -> Generator[tuple[Row, bool]]:
    with file.open() as raw:
        try:
            yield from with_verdicts(
                read_rows(file, raw, reading, Fields(reading, parents=False).columns), reading.where
            )
        except ConditionError as error:
            raise InputError(f"{file.label}: {error}") from None


def _look(files: Sequence[File], reading: ReadOptions) -> _Look:
    """It ends as soon as all is well."""
    look, paths, chosen = _Look(), condition_fields(reading.where), files[:: -(-len(files) // MOST_FILES)]
    look.is_whole, each = len(chosen) == len(files), MOST_ROWS // len(chosen)
    for file in chosen:
        with closing(_judged(file, reading)) as judged:
            for row, is_kept in itertools.islice(judged, each):
                if isinstance(row, dict):
                    look.add(row, paths)
                look.keeps_any |= is_kept
                if look.keeps_any and len(look.values) == len(paths):
                    return look
            look.is_whole &= next(judged, None) is None
    return look


def keeps_nothing(files: Sequence[File], reading: ReadOptions) -> str:
    return f"`where` keeps none of its rows. {_look(files, reading).advice()}"


def require_sound_condition(files: Sequence[File], reading: ReadOptions) -> None:
    if not (reading.where and files) or not (look := _look(files, reading)).rows:
        return
    for path in (path for path in condition_fields(reading.where) if path not in look.values):
        raise InputError(
            f"`where` names the field `{path}`, which none of {look.extent} has. Their fields are: "
            f"{field_names(look.fields)}. Name one of those; a text goes in single quotes, as in lang = 'en'."
        )
    if not look.keeps_any and look.is_whole:
        raise InputError(f"`where` keeps none of its rows. {look.advice()}")
    if not look.keeps_any:
        log.warning("Warning: `where: %s` has kept no row so far. %s", reading.where, look.advice())
