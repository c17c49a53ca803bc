"""Training documents that hold a near copy of protected text: of held-out documents, or of a benchmark's."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from scholartok_assets.corpus.batches import BatchReader
from scholartok_assets.corpus.extents import load_arrays, save_arrays
from scholartok_assets.corpus.index import Index, Placed, read_blocks, tokens_of
from scholartok_assets.corpus.plan import TRAIN
from scholartok_assets.corpus.protected import STRIDE, Benchmarks, Matcher, Protected
from scholartok_assets.corpus.scratch import Scratch, loaded_once
from scholartok_assets.corpus.shingles import Integers, Letters, Speller
from scholartok_assets.corpus.tasks import Crew, Task, complete, task_ranges
from scholartok_assets.corpus.templates import first_encoder
from scholartok_assets.text import some_of

log = logging.getLogger("scholartok")


class Contaminated(NamedTuple):
    documents: Integers
    protected: Integers  # for each, a held-out document's number, or a benchmark's text as minus its number from 1


@loaded_once
def _speller(scratch: Scratch) -> Speller:
    return Speller(first_encoder(scratch).reference)


def _read(scratch: Scratch, parts: Sequence[Placed], *, training: bool) -> Iterator[tuple[Letters, Integers]]:
    """Each part's documents that are in training, or else those that are not, with their numbers."""
    chosen = [
        [placed.block(scratch, n) for n, (split, _) in enumerate(placed.part.blocks) if (split == TRAIN) == training]
        for placed in parts
    ]
    blocks = read_blocks(itertools.chain.from_iterable(chosen), scratch.schema)
    for placed, own in zip(parts, chosen, strict=True):
        if own:
            letters = _speller(scratch).letters(tokens_of(itertools.islice(blocks, len(own))))
            yield letters, np.flatnonzero((placed.splits == TRAIN) == training) + placed.first


def _save(scratch: Scratch, name: str, matcher: Matcher | None) -> list[str]:
    if matcher:
        arrays = matcher.hashes, matcher.passages, matcher.needed, matcher.numbers, *matcher.bitmaps
        save_arrays(scratch.root / name, (matcher.width, int(matcher.wanted)), arrays)
    return [name] if matcher else []


@loaded_once
def _load(scratch: Scratch, name: str) -> Matcher:
    (width, wanted), (hashes, passages, needed, numbers, short, long), _ = load_arrays(scratch.root / name)
    return Matcher(width, hashes, passages, needed, numbers, (short, long), wanted)


class SearchParts(Task):
    parts: list[Placed]
    matchers: list[str]

    def run(self, scratch: Scratch) -> None:
        found = [Contaminated(np.empty(0, np.int64), np.empty(0, np.int64))]
        for letters, documents in _read(scratch, self.parts, training=True):
            among = np.ones(len(documents), np.bool_)
            for name in self.matchers:
                texts, protected = _load(scratch, name).matches(letters, among)
                among[texts] = False
                found.append(Contaminated(documents[texts], protected))
        save_arrays(self.result(scratch), None, map(np.concatenate, zip(*found, strict=True)))


class Decontamination:
    def __init__(self, index: Index) -> None:
        self._index, self._scratch = index, index.scratch
        self.benchmarks: list[tuple[str, str]] = []  # each text's source and name

    def _of_benchmarks(self) -> Matcher | None:
        texts, groups = Benchmarks(), dict[str, int]()
        encoder, speller = first_encoder(self._scratch), _speller(self._scratch)
        for input_file in self._scratch.plan.benchmarks:
            with closing(BatchReader(input_file, parents=False)) as reader:
                for batch in (batch for batch in reader.batches() if batch.documents):
                    letters = speller.letters(encoder.encode([one.text for one in batch.documents]))
                    numbers = -1 - len(self.benchmarks) - np.arange(len(batch.documents))
                    names = map(input_file.name_of, (one.id for one in batch.documents), batch.places)
                    self.benchmarks += [(input_file.source, name) for name in names]
                    texts.add(letters, numbers, groups.setdefault(input_file.source, len(groups)))
        matcher = texts.matcher()
        if left := [": ".join(self.benchmarks[-1 - number]) for number in texts.unprotected]:
            log.warning(
                "Warning: these texts are not protected, since they have under %d bytes of letters, or nothing but "
                "boilerplate: %s.",
                *(texts.width + STRIDE - 1, some_of(left)),
            )
        return matcher

    def _of_held_out(self) -> Matcher | None:
        texts = Protected()
        for read in _read(
            self._scratch, self._index.parts if self._scratch.plan.protects_held_out else [], training=False
        ):
            texts.add(*read)
        return texts.matcher()

    def find(self, crew: Crew, prefix: str) -> Iterator[Contaminated]:
        """Among all training documents. The names of its scratch files begin with `prefix`."""
        scratch, index = self._scratch, self._index
        matchers = _save(scratch, f"{prefix}-benchmarks.bin", self._of_benchmarks())
        matchers += _save(scratch, f"{prefix}-held-out.bin", self._of_held_out())
        tasks = [
            SearchParts(
                name=f"{prefix}-contaminated-{own.start}",
                tokens=sum(index.tokens[own.start : own.stop]),
                parts=index.parts[own.start : own.stop],
                matchers=matchers,
            )
            for own in (task_ranges(scratch.plan, index.tokens) if matchers else ())
        ]
        complete(scratch, crew, "Looking for protected text", tasks)
        return (Contaminated(*load_arrays(task.result(scratch)).arrays) for task in tasks)
