"""The folder of one output, in which a file appears whole or not at all."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from scholartok_assets.corpus.scratch import Claim
from scholartok_assets.release.checksums import is_card, is_edited
from scholartok_assets.storage.bucket_path import Status
from scholartok_assets.storage.data_files import ByteRange, DataWriter
from scholartok_assets.storage.disk import sync
from scholartok_assets.storage.paths import Place, write_pieces, writing
from scholartok_assets.util.errors import InputError

Name = str | PurePosixPath


class Written(NamedTuple):
    sha256: str
    size: int
    version: str = ""  # in a bucket

    def is_still(self, status: Status | None) -> bool:
        return status is not None and status.size == self.size and self.version in ("", status.version)


@dataclass
class Folder:
    claim: Claim
    name: str
    files: dict[str, Written] = field(default_factory=dict)  # by path in the corpus
    scratch_file: DataWriter | None = None  # of the task that writes a shard
    pieces: list[ByteRange] = field(default_factory=list)  # in that

    def path(self, name: Name) -> Place:
        return self.claim.out / self.in_corpus(name)

    def in_corpus(self, name: Name) -> str:
        return str(PurePosixPath(self.name, name))

    def written(self, name: Name) -> Written:
        return self.files[self.in_corpus(name)]

    def _note(self, name: Name, sha256: str, size: int) -> None:
        """For a file that has just got its name. It is on the disk before any part that it was made from is deleted."""
        path = self.path(name)
        if isinstance(path, Path):
            sync(*path.parents[: len(PurePosixPath(self.name, name).parts)])
        version = "" if isinstance(path, Path) else path.status().version
        self.files[self.in_corpus(name)] = Written(sha256, size, version)

    @contextmanager
    def create(self, name: Name) -> Iterator[IO[bytes]]:
        self.claim.require()
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        with writing(self.path(name)) as file:
            yield file
            file.seek(0)
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()  # type: ignore[call-overload]
            self.claim.require()
        self._note(name, sha256, size)

    def set_aside(self, content: Any) -> None:
        """Keeps a piece of a file that many shards make together."""
        assert self.scratch_file
        self.pieces.append(self.scratch_file.add(content))

    def join(self, name: Name, size: int, pieces: Callable[[], Iterable[bytes]]) -> None:
        hashers = []

        def content() -> Iterator[bytes]:
            hashers.append(hashlib.sha256())
            for piece in pieces():
                hashers[-1].update(piece)
                yield piece
            self.claim.require()

        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        write_pieces(self.path(name), size, content)
        self._note(name, hashers[-1].hexdigest(), size)

    def write_bytes(self, name: Name, content: bytes) -> None:
        """For a file of text, which its owner may have edited. A finished corpus's card then stays as it is."""
        path = self.path(name)
        theirs = path.read_bytes() if is_edited(path) else content
        if theirs == content:
            with self.create(name) as file:
                file.write(content)
        elif is_card(path.name) and (self.claim.out / "manifest.json").exists():
            self._note(name, hashlib.sha256(content).hexdigest(), len(theirs))
        else:
            raise InputError(
                f"{path} is not what scholartok wrote, and the corpus needs its name. Move it away, and run the same "
                "command again."
            )

    def write_unlisted(self, name: Name, content: bytes) -> None:
        """For a file that the manifest does not list. A finished corpus's stays as it is."""
        if not (self.path(name).exists() and (self.claim.out / "manifest.json").exists()):
            with self.create(name) as file:
                file.write(content)

    def write_text(self, name: Name, text: str) -> None:
        self.write_bytes(name, text.encode())

    def write_json(self, name: Name, value: object) -> None:
        self.write_text(name, json.dumps(value, indent=2, sort_keys=True) + "\n")
