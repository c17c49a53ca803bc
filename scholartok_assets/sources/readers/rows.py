"""What every reader yields and raises."""

from dataclasses import dataclass
from typing import Any

LONGEST_ROW = 256 << 20


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be parsed, in a file that can be read on."""

    problem: str


Row = dict[str, Any] | BadRow


class FormatError(Exception):
    """The cause and the fix; the caller adds the file's name."""


def too_long(where: str) -> FormatError:
    return FormatError(
        f"{where} is longer than {LONGEST_ROW >> 20} MiB, the limit for one row. Split it into documents"
    )


def plain_key(key: object) -> str:
    """Field names match whatever their case and the spaces around them."""
    return str(key).strip().lower()
