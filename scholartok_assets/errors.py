"""Failures that a person can act on. Each message names the cause and the fix, and is shown without a traceback."""

import errno
from collections.abc import Sequence


class ScholartokError(Exception):
    """The work could not be done, though the input may be sound."""

    exit_status = 1


class InputError(ScholartokError):
    """A recipe, a file or an argument is at fault."""

    exit_status = 2


def explain(error: BaseException) -> ScholartokError | None:
    """The error as a person should read it, or None for a bug, whose traceback is worth showing."""
    if isinstance(error, ScholartokError):
        return error
    cause: BaseException | None = error
    while cause:
        full = isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if full or "disk is full" in str(cause):  # SQLite's words for it
            return ScholartokError(
                "The disk is full. Finished results are intact: free some space "
                "(`scholartok prune` may help) and run the same command again."
            )
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, OSError) and error.filename:
        kind = InputError if error.errno in (errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG) else ScholartokError
        return kind(f"Cannot use {error.filename}: {error.strerror}. Check the path and its permissions.")
    return None


def combine(errors: Sequence[ScholartokError]) -> ScholartokError:
    """One error that says everything; the input is at fault if it is in any of them."""
    kind = InputError if any(isinstance(error, InputError) for error in errors) else ScholartokError
    return kind("\n".join(dict.fromkeys(map(str, errors))))
