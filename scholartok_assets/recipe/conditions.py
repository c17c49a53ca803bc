"""A source's `where`: a SQL condition, which may read the row and nothing else."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

QUOTED_TIME = re.compile(r"('\d{4}-\d\d-\d\d)[T ]")
_DOTTED_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)""")
# polars opens the files of a subquery while it parses. A semicolon before these words changes nothing inside quotes,
# and anywhere else it ends the parsing.
_BEYOND_THE_ROW = re.compile(
    r"(?<![a-z_])(?<!distinct )(?=(select|from|now|today|current_(date|time|timestamp)|localtime(stamp)?)\b)",
    re.IGNORECASE,
)
ONLY_THE_ROW = "a condition can read the row and nothing else: no subquery, other row, time or random number"


def is_by_row(condition: "pl.Expr", types: "Mapping[str, pl.DataType] | None") -> bool | None:
    """Whether it gives one value for each row, from that row alone. None if these types do not suit it."""
    import polars as pl

    with suppress(pl.exceptions.PolarsError):
        return condition.meta.is_row_separable(schema=types) and condition.meta.is_length_preserving(schema=types)
    return None


@functools.cache
def parse_condition(written: str) -> "pl.Expr":
    """Each of its columns is a field's name, or a dotted path. Raises ValueError."""
    import polars as pl

    text = _DOTTED_NAME.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], written)
    text = QUOTED_TIME.sub(r"\1T", text)  # formats differ in that, so the rows' are spelled so too
    guarded = _BEYOND_THE_ROW.sub(";", text)
    try:
        pl.sql_expr(guarded)
        pl.sql_expr(f"({guarded}\n)")  # without brackets, a stray last word would be taken for an alias
        condition = pl.sql_expr(text)
    except pl.exceptions.PolarsError as error:
        if ";" in str(error) and ";" not in text and guarded != text:
            advice = "Write DATE_PART('year', day) in place of EXTRACT, and a field called \"from\" in double quotes"
            raise ValueError(f"{ONLY_THE_ROW}. {advice}") from None
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{written!r} is not a SQL condition ({cause}); write one like score >= 4") from None
    no_field = f"{written!r} names no field; write a field's name without single quotes, as in lang = 'en'"
    guesses = [dict.fromkeys(condition.meta.root_names(), kind) for kind in (pl.String(), pl.List(pl.Null))]
    if {is_by_row(condition, types) for types in (None, *guesses)} - {None} == {False}:  # the rows' types settle it
        raise ValueError(ONLY_THE_ROW if "(" in text else no_field)
    if not condition.meta.root_names():
        raise ValueError(no_field)
    return condition


def condition_fields(written: str | None) -> list[str]:
    return list(dict.fromkeys(parse_condition(written).meta.root_names())) if written else []
