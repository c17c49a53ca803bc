"""The order of the finished corpus, as a table of blocks, fixed before any shard is written.

Shuffling takes bounded memory in two steps. Blocks are ordered so that every source, and every file of it, is spread
over the whole corpus; then the documents of each window of blocks are permuted. A part's blocks stay within a short
stretch, so that its scratch space can be freed on the way.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.arrays import list_buffers, offsets_of
from scholartok_assets.corpus.encode import ORDERED_BLOCK_TOKENS, groups
from scholartok_assets.corpus.plan import CORPUS_SPLITS
from scholartok_assets.corpus.scratch import Part, Scratch
from scholartok_assets.disk import replacing
from scholartok_assets.encoding import Tokens
from scholartok_assets.records import digest
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.seals import Span, reusable, write_seal

SUBSET, PART, BATCH, SPLIT, DOCUMENTS, TOKENS = range(6)  # the table's columns; TOKENS + n is vocabulary n's
WINDOW_TOKENS = 4 << 20
PARTS_AT_ONCE = 32  # of each source

Table = NDArray[np.int64]


class Layout(NamedTuple):
    table: Table
    key: str  # of the table, the plan and the parts' content


def _read_block(scratch: Scratch, block: Table) -> pa.RecordBatch:
    with pa.OSFile(str(scratch.part_path(block[SUBSET], block[PART]))) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        return reader.get_batch(int(block[BATCH])).slice(0, int(block[DOCUMENTS]))


def _tokens(blocks: Table) -> int:
    return int(blocks[:, TOKENS].sum())


def _around(scratch: Scratch, blocks: Table, share: int) -> tuple[Table, Table]:
    """A file's first blocks, without and with the document in which its share of tokens ends."""
    whole = int(np.searchsorted(np.cumsum(blocks[:, TOKENS]), share, "right"))
    if whole == len(blocks):
        return blocks, blocks
    ends = [list_buffers(column)[1] for column in _read_block(scratch, blocks[whole]).columns[1:]]
    fitting = int(np.searchsorted(ends[0], share - _tokens(blocks[:whole]), "right")) - 1

    def up_to(documents: int) -> Table:
        last = [*blocks[whole, :DOCUMENTS], documents, *(end[documents] for end in ends)]
        return np.vstack([blocks[:whole], last]) if documents else blocks[:whole]

    return up_to(fitting), up_to(fitting + 1)


def _trim(scratch: Scratch, blocks: Table, budget: int, generator: np.random.Generator) -> Table:
    """One source's training blocks, cut file by file at a document, to within one document of the budget.

    The document in which a file's share ends is kept by a lottery, with odds of how much of it is within the share.
    Keeping only what fits would lose the long documents of a source whose files hold one each.
    """
    files = np.split(blocks, np.flatnonzero(np.diff(blocks[:, SUBSET])) + 1)
    shares = quotas(budget, dict(enumerate(map(_tokens, files))))
    kept, longer = map(list, zip(*(_around(scratch, own, shares[n]) for n, own in enumerate(files)), strict=True))
    lengths = np.array([_tokens(more) - _tokens(less) for less, more in zip(kept, longer, strict=True)])
    owed = np.array([shares[number] - _tokens(own) for number, own in enumerate(kept)])
    room = budget - sum(map(_tokens, kept))
    for number in np.argsort(generator.random(len(files)) * lengths / (owed + 0.5), kind="stable"):
        if lengths[number] <= room:
            kept[number], room = longer[number], room - lengths[number]
    return np.concatenate(kept)


def _spread(blocks: Table, generator: np.random.Generator) -> NDArray[np.float64]:
    """Places in [0, 1) for one source's blocks, evenly spaced by their tokens within each split.

    A part has about the same place in every split, so that no split keeps it from being freed.
    """
    parts, part_of = np.unique(blocks[:, SUBSET] << 32 | blocks[:, PART], return_inverse=True)
    around = generator.permutation(len(parts))[part_of] + generator.random(len(blocks)) * min(PARTS_AT_ONCE, len(parts))
    order, places = np.argsort(around % max(len(parts), 1), kind="stable"), np.empty(len(blocks))
    for split in range(len(CORPUS_SPLITS)):
        own = order[blocks[order, SPLIT] == split]
        sizes = blocks[own, TOKENS] + 1
        places[own] = (np.cumsum(sizes) - sizes * generator.random(len(own))) / max(sizes.sum(), 1)
    return places


def _made_from(scratch: Scratch, parts: Mapping[int, list[Part]]) -> str:
    contents = [[part.digest for part in parts[index]] for index in sorted(parts)]
    return digest(scratch.plan.settings_key, scratch.plan.inputs_key, contents)


def lay_out(scratch: Scratch, parts: Mapping[int, list[Part]]) -> Layout:
    plan, generator = scratch.plan, np.random.default_rng(scratch.plan.seed or 0)
    rows: dict[str, list[Table]] = {}
    for index in sorted(parts):
        for number, part in enumerate(parts[index]):
            own = np.array([[index, number, batch, *block] for batch, block in enumerate(part.blocks)], np.int64)
            rows.setdefault(plan.subsets[index].source, []).append(own.reshape(-1, TOKENS + len(plan.vocabularies)))
    by_source = []
    for source, blocks in zip(rows, map(np.concatenate, rows.values()), strict=True):
        if plan.budgets:
            training = blocks[:, SPLIT] == CORPUS_SPLITS.index("train")
            blocks = np.concatenate(
                [_trim(scratch, blocks[training], plan.budgets[source], generator), blocks[~training]]
            )
        by_source.append(blocks)
    table = np.concatenate(by_source)
    places = (
        np.arange(len(table)) if plan.seed is None else np.concatenate([_spread(own, generator) for own in by_source])
    )
    table = table[np.lexsort((places, table[:, SPLIT]))]
    with replacing(scratch.layout) as partial, partial.open("wb") as file:
        np.save(file, table)
    seal = write_seal(
        scratch.layout.with_suffix(".json"), _made_from(scratch, parts), [Span(scratch.layout)], durable=True
    )
    return Layout(table, seal)


def read_layout(scratch: Scratch, parts: Mapping[int, list[Part]]) -> Layout | None:
    """The layout of these very parts, if it has been made."""
    seal = reusable(scratch.layout.with_suffix(".json"))
    return Layout(np.load(scratch.layout), seal.digest) if seal and seal.record == _made_from(scratch, parts) else None


@dataclass(frozen=True)
class Stream:
    """One split's documents in their final order, which is the same under every vocabulary, read a window at a time."""

    scratch: Scratch
    split: str
    blocks: Table
    first_uid: int

    @cached_property
    def bounds(self) -> list[int]:
        plan = self.scratch.plan
        size = (
            min(ORDERED_BLOCK_TOKENS, plan.shard_tokens // 8)
            if plan.seed is None
            else min(WINDOW_TOKENS, plan.shard_tokens)
        )
        return groups(self.blocks[:, TOKENS], size)

    def starts(self, column: int) -> NDArray[np.int64]:
        """The documents or tokens before each window, then the total."""
        return offsets_of(self.blocks[:, column])[self.bounds]

    def parts(self, windows: range) -> set[tuple[int, int]]:
        return set(map(tuple, self.blocks[self.bounds[windows.start] : self.bounds[windows.stop], :BATCH].tolist()))

    def read(self, window: int, vocabulary: int) -> tuple[Tokens, list[str | None]]:
        """Its tokens, and its documents' own ids."""
        batches = [
            _read_block(self.scratch, block) for block in self.blocks[self.bounds[window] : self.bounds[window + 1]]
        ]
        tokens = Tokens.joined([Tokens(*list_buffers(batch.column(1 + vocabulary))) for batch in batches])
        names = list(itertools.chain.from_iterable(batch.column(0).to_pylist() for batch in batches))
        if self.scratch.plan.seed is None:
            return tokens, names
        order = np.random.default_rng([self.scratch.plan.seed, window]).permutation(len(names))
        rows = list(tokens.rows())
        return Tokens.stacked([rows[n] for n in order]), [names[n] for n in order]


def streams(scratch: Scratch, table: Table) -> list[Stream]:
    """The splits that have documents."""
    return [
        Stream(scratch, name, table[table[:, SPLIT] == split], int(table[table[:, SPLIT] < split, DOCUMENTS].sum()))
        for split, name in enumerate(CORPUS_SPLITS)
        if (table[:, SPLIT] == split).any()
    ]
