"""Content-addressed results: each is made once, under a temporary name, and renamed when whole."""

import dataclasses
import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1


class Record(BaseModel):
    """A frozen value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Versioned(Record):
    """A file that users keep. Later releases must read every earlier version."""

    format_version: int = FORMAT_VERSION


R = TypeVar("R", bound=BaseModel)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"{type(value).__name__} has no stable JSON form")


def digest(*values: object) -> str:
    """A hash of whole values, so that no setting in them can be forgotten."""
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` only if the block ends well."""
    partial = path.with_name(f".partial-{secrets.token_hex(6)}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    with replacing(path) as partial:
        partial.write_text(
            json.dumps(value, default=_plain, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8"
        )


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with its process. Without `wait`, a taken lock raises BlockingIOError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield


def make_folder(folder: Path, fill: Callable[[Path], object], locks: Path) -> bool:
    """Make `folder` whole or not at all, once among all processes. Says whether this call made it."""
    if folder.exists():
        return False
    with locked(locks / folder.name):
        if folder.exists():
            return False
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
            fill(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return True


@dataclass(frozen=True)
class Step:
    """A kind of result. Raise `version` when the same inputs would give other files."""

    name: str
    version: int


@dataclass(frozen=True)
class Result:
    folder: Path
    reused: bool

    @property
    def key(self) -> str:
        return self.folder.name.rpartition("-")[2]


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.used: set[str] = set()

    def folder(self, step: Step, inputs: object) -> Path:
        return self.root / f"{step.name}-{digest(step, inputs)[:20]}"

    def result(self, step: Step, inputs: object, fill: Callable[[Path], object]) -> Result:
        folder = self.folder(step, inputs)
        made = make_folder(folder, fill, self.root / ".locks")
        self.used.add(folder.name)
        return Result(folder, reused=not made)

    def record(self, step: Step, inputs: object, kind: type[R], compute: Callable[[], R]) -> R:
        result = self.result(step, inputs, lambda folder: write_json(folder / "record.json", compute()))
        return kind.model_validate_json((result.folder / "record.json").read_bytes())

    def recall(self, *topic: object) -> Any:
        """A remembered hint, or None. Unlike results, hints are overwritten."""
        path = self.root / ".hints" / digest(topic)[:20]
        return read_json(path) if path.exists() else None

    def remember(self, value: object, *topic: object) -> None:
        (self.root / ".hints").mkdir(parents=True, exist_ok=True)
        write_json(self.root / ".hints" / digest(topic)[:20], value)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
