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
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1


class Record(BaseModel):
    """A frozen value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Versioned(Record):
    """A file that users keep. Later releases must read every earlier version."""

    format_version: int = FORMAT_VERSION


class Summary(Record):
    """A record of the other files in its folder."""

    folder: Path = Field(default=Path(), exclude=True)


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


def point(link: Path, target: Path) -> None:
    """Make or move a link to a folder beside it."""
    with replacing(link) as partial:
        partial.symlink_to(target.name)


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


class Content(NamedTuple):
    """Where a result is, and what it is."""

    folder: Path
    digest: str
    label: str | None = None  # a revision or a version, where people know the content by one
    reused: bool = False

    @property
    def version(self) -> str:
        return self.label or self.digest[:20]


def load_result(kind: type[R]) -> Callable[[Path], R]:
    def load(folder: Path) -> R:
        record = kind.model_validate(read_json(folder / "result.json"))
        return record.model_copy(update={"folder": folder}) if isinstance(record, Summary) else record

    return load


@dataclass(frozen=True)
class Store:
    root: Path

    def keep(self, name: str, key: object, fill: Callable[[Path], Record]) -> Content:
        """The result for this key. If there is none yet, `fill` writes its files and returns its record."""

        def fill_and_seal(folder: Path) -> None:
            (folder / "result.json").write_text(json.dumps(fill(folder), default=_plain))
            files = [(path.name, file_digest(path)) for path in sorted(folder.iterdir())]
            (folder / "digest").write_text(digest(files))

        folder = self.root / f"{name}-{digest(key)[:20]}"
        made = make_folder(folder, fill_and_seal, self.root / ".locks")
        return Content(folder, (folder / "digest").read_text(), reused=not made)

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
