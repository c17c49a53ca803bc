"""The folder of one output, in which a file appears whole or not at all."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.shards import Shard
from scholartok_assets.disk import file_digest, sync
from scholartok_assets.records import digest
from scholartok_assets.seals import Span


@dataclass
class Folder:
    scratch: Scratch
    name: str
    checksums: dict[str, str] = field(default_factory=dict)  # of what was written through it, by path in the corpus
    written: list[Span] = field(default_factory=list)  # what a receipt is to vouch for

    def path(self, name: str | Path) -> Path:
        return self.scratch.out / self.name / name

    def draft(self, name: str | Path) -> Path:
        return self.scratch.root / f"draft-{digest(self.name, str(name))[:20]}"

    def adopt(self, name: str | Path) -> None:
        """Give the draft its name. It is on the disk before any part that it was made from is deleted."""
        path, place = self.path(name), Path(self.name, name)
        self.checksums[place.as_posix()] = file_digest(self.draft(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        sync(self.draft(name))
        self.draft(name).replace(path)
        sync(*(self.scratch.out / folder for folder in place.parents))
        self.written.append(Span(path))

    @contextmanager
    def create(self, name: str | Path) -> Iterator[BinaryIO]:
        with self.draft(name).open("wb") as file:
            yield file
        self.adopt(name)

    def write_text(self, name: str | Path, text: str) -> None:
        with self.create(name) as file:
            file.write(text.encode())

    def write_json(self, name: str | Path, value: object) -> None:
        self.write_text(name, json.dumps(value, indent=2, sort_keys=True) + "\n")


def vocabulary_folder(shard: Shard) -> Path:
    return Path(shard.vocabulary.name if len(shard.stream.scratch.plan.vocabularies) > 1 else "")


def split_folder(shard: Shard) -> Path:
    """For formats whose dataset is a folder. A corpus that is only `train` needs none inside its own."""
    alone = shard.split == "train" and not shard.stream.scratch.plan.by_parent
    return vocabulary_folder(shard) / ("" if alone else shard.split)


def by_vocabulary_and_split(shards: Sequence[Shard]) -> dict[str, dict[str, list[Shard]]]:
    grouped: dict[str, dict[str, list[Shard]]] = {}
    for shard in shards:
        grouped.setdefault(shard.vocabulary.name, {}).setdefault(shard.split, []).append(shard)
    return grouped
