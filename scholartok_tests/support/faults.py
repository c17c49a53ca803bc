"""Kills, and what a power cut leaves of a file."""

import os
import re
from contextlib import contextmanager

import pytest

PART = r"/parts-\w+/.*\.json$"  # the commit record of what has been encoded
SHARD = r"/write_shard/.*\.json$"  # that of a shard


class KilledError(BaseException):
    pass


@contextmanager
def before_renames(pattern, act):
    """Every file gets its name by a rename. `act` is called before each that matches, with its number from 1."""
    honest, matched = os.replace, []

    def replace(source, target, **options):
        if re.search(pattern, str(target)):
            matched.append(target)
            act(len(matched))
        honest(source, target, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", replace)
        yield matched


@contextmanager
def killed_at(pattern, number):
    """The block must die just before the nth such file appears."""

    def die(count):
        if count >= number:
            raise KilledError

    with before_renames(pattern, die), pytest.raises(KilledError):
        yield


DAMAGES = ("empty", "cut", "zeros")
EACH_DAMAGE = [pytest.param(how, marks=() if how == "zeros" else pytest.mark.slow) for how in DAMAGES]


def damage(path, how, where=0.1):
    """In place, as a disk would do it. `where` is a share of the file's length."""
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(0 if how == "empty" else int(size * where))
        if how == "zeros":
            file.write(bytes(min(32 << 10, size - file.tell())))
        else:
            file.truncate()
