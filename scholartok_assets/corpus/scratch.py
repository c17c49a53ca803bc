"""The hidden folder in which an unfinished corpus keeps its parts and its progress.

Every file in it is renamed into place and has the same content whoever writes it. So a worker may be killed, or do
the same work as another at the same time, or go on after the run has ended, and no lock is needed.
"""

import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scholartok_assets.corpus.plan import InputFile, Plan
from scholartok_assets.store import Record


class Part(Record):
    """A stretch of one input file, encoded: an Arrow file with one record batch for each block of documents."""

    blocks: list[list[int]]  # split, documents, then tokens under each vocabulary
    fast: list[bool]  # by vocabulary
    drops: dict[str, int]
    # The rest count from the start of the input file.
    rows: int
    documents: int
    tokens: int
    training_tokens: int
    input_bytes: int
    last: bool

    def reaches(self, limit: float) -> bool:
        """Whether the file has been read far enough for that many training tokens, or has no more."""
        return self.last or self.training_tokens >= limit


def total_drops(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sorted(sum(map(Counter, tallies), Counter[str]()).items()))


@dataclass(frozen=True)
class Scratch:
    out: Path

    @property
    def root(self) -> Path:
        return self.out / ".unfinished"

    @property
    def lock(self) -> Path:
        return self.out / ".lock"

    @property
    def finished(self) -> bool:
        return (self.out / "manifest.json").exists()

    @property
    def begun(self) -> bool:
        return (self.root / "plan.json").exists()

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json((self.root / "plan.json").read_bytes())

    @property
    def distrust(self) -> Path:
        """Exists once the fast encoder has failed a sample. Earlier parts are in another folder, unused."""
        return self.root / "distrust"

    @property
    def layout(self) -> Path:
        """Exists once assembly has begun."""
        return self.root / "layout.npz"

    def discard(self) -> None:
        """Forget a start that led to nothing, so that other settings are not refused."""
        shutil.rmtree(self.out / "tokenizers", ignore_errors=True)
        shutil.rmtree(self.root, ignore_errors=True)

    def parts_folder(self, input_file: InputFile) -> Path:
        return self.root / f"parts-{input_file.key}{'-slow' if self.distrust.exists() else ''}"

    def parts(self, input_file: InputFile, first: int = 0) -> list[Part]:
        folder, parts = self.parts_folder(input_file), list[Part]()
        while (path := folder / f"{first + len(parts)}.json").exists():
            parts.append(Part.model_validate_json(path.read_bytes()))
        return parts

    def all_parts(self) -> list[list[Part]]:
        return [self.parts(input_file) for input_file in self.plan.subsets]

    def drop_unused_parts(self) -> None:
        """Those of files that have changed, and those of a fast encoder that is no longer trusted."""
        for folder in set(self.root.glob("parts-*")).difference(map(self.parts_folder, self.plan.subsets)):
            shutil.rmtree(folder)
