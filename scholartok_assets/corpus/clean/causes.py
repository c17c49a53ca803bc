"""The causes for which cleaning drops a document."""

HELD = "held_out"  # it is in a held-out split instead
PARENT = "held_out_parent"
COPY = "exact_copy"
NEAR_COPY = "near_copy"
_HOLDS = "holds_"


def holds(protected: str) -> str:
    """The cause for a document with a near copy of that text."""
    return f"{_HOLDS}{protected}"


def held_text(cause: str) -> str | None:
    return cause.removeprefix(_HOLDS) if cause.startswith(_HOLDS) else None


def is_cleaning(cause: str) -> bool:
    return cause in (HELD, PARENT, COPY, NEAR_COPY) or cause.startswith(_HOLDS)
