"""Kills, and what a power cut leaves of a file."""

import pytest


class KilledError(Exception):
    pass


def die_at(monkeypatch, module, call, function="write_seal"):
    """Fail at the nth record of progress, and at every one after it. Gives the way to stop failing."""
    honest, calls = getattr(module, function), []

    def write(*arguments, **options):
        calls.append(None)
        if len(calls) >= call:
            raise KilledError
        return honest(*arguments, **options)

    monkeypatch.setattr(module, function, write)
    return lambda: monkeypatch.setattr(module, function, honest)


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
