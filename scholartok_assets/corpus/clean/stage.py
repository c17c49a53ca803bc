"""Keep or drop: exact and near copies, and training documents that hold protected text."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.copies import find_copies
from scholartok_assets.corpus.clean.evidence import Evidence
from scholartok_assets.corpus.clean.pairs import Example, Overlap, Pairs
from scholartok_assets.corpus.encode.index import Index
from scholartok_assets.corpus.encode.parts import tokens_columns
from scholartok_assets.corpus.plan import TRAIN
from scholartok_assets.corpus.tasks import Runner, Task
from scholartok_assets.sources.drops import Drop
from scholartok_assets.storage.data_files import ByteRange, DataWriter, Located, read_one
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import Record


class Left(NamedTuple):
    """What cleaning has left of one source."""

    documents: int = 0
    tokens: int = 0
    training_tokens: int = 0  # without the spare documents


class Cleaning(Record):
    kept: ByteRange  # a bit for each document
    left: dict[str, Left]
    drops: dict[int, dict[str, int]]  # by input file and cause
    dropped_tokens: dict[str, dict[str, int]]  # by source and cause
    overlaps: list[Overlap]
    examples: list[Example]
    too_long: dict[int, int]  # by input file, the conversations that packing would drop unasked
    longest: int  # conversation


@dataclass(frozen=True)
class Cleaned:
    index: Index
    copies: list[Located]
    found: Cleaning
    path: Place

    @property
    def files(self) -> list[Place]:
        return [self.path, *self.index.files, *(path for path, _ in self.copies)]

    def kept(self) -> NDArray[np.uint8]:
        bits = np.frombuffer(read_one((self.path, self.found.kept)), np.uint8)
        return np.unpackbits(bits, count=self.index.count)

    def training_tokens(self) -> dict[str, int]:
        return {source: self.found.left.get(source, Left()).training_tokens for source in self.index.plan.sources}

    def one_pass(self) -> dict[str, int]:
        """The training tokens of each source that can give no more."""
        exhausted = self.index.encoded.exhausted
        return {source: tokens for source, tokens in self.training_tokens().items() if source in exhausted}


def _totals(index: Index, causes: NDArray[Any]) -> pl.DataFrame:
    """By source, file and cause."""
    plan, keys = index.plan, ("source", "file", "cause")
    lengths = tokens_columns(plan)
    rooms = [output.pack for output in plan.outputs.values() if output.pack and not output.long_conversations]
    length, tokens = pl.max_horizontal(lengths) * pl.col("conversation"), pl.col("tokens").cast(pl.Int64)
    partial = [
        table.group_by(keys).agg(
            documents=pl.len().cast(pl.Int64),
            tokens=tokens.sum(),
            training_tokens=(tokens * ((pl.col("split") == TRAIN) & ~pl.col("spare"))).sum(),
            too_long=(length > min(rooms, default=1 << 31)).sum(),
            longest=length.max(),
        )
        for table in index.scan(["source", "file", "split", "spare", "conversation", *lengths], cause=causes)
    ]
    return pl.concat(partial).group_by(keys).agg(pl.sum(*Left._fields, "too_long"), pl.max("longest")).sort(keys)


def _clean(evidence: Evidence, data: DataWriter) -> Cleaning:
    pairs, sources = Pairs(evidence), evidence.index.plan.sources
    numbers, causes = evidence.decide(pairs.add)
    for copies in evidence.later_copies():
        pairs.add("", copies.filter(numbers[copies["document"]] == 0))
    totals, drops, tokens = _totals(evidence.index, numbers), dict[int, dict[str, int]](), dict[str, dict[str, int]]()
    dropped = totals.filter(pl.col("cause") > 0)
    for file, cause, count in dropped.select("file", "cause", "documents").iter_rows():
        drops.setdefault(file, {})[causes[cause]] = count
    for source, cause, count in dropped.group_by("source", "cause", maintain_order=True).agg(pl.sum("tokens")).rows():
        tokens.setdefault(sources[source], {})[causes[cause]] = count
    by_source = totals.filter(cause=0).group_by("source", maintain_order=True).agg(pl.sum(*Left._fields))
    sound = totals.filter(
        pl.col("cause").is_in([n for n, one in enumerate(causes) if one in ("", Drop.LONGER_THAN_A_ROW)])
    )
    too_long = sound.group_by("file", maintain_order=True).agg(pl.sum("too_long")).filter(pl.col("too_long") > 0)
    return Cleaning(
        kept=data.add(np.packbits(numbers == 0)),
        left={sources[source]: Left(*counts) for source, *counts in by_source.iter_rows()},
        drops=drops,
        dropped_tokens=tokens,
        overlaps=pairs.overlaps(),
        examples=pairs.examples(numbers),
        too_long=dict(too_long.iter_rows()),
        longest=max(sound["longest"], default=0),
    )


class _Survivors(Record):
    bits: list[ByteRange]  # for each partition of the index


def _survivors(evidence: Evidence, data: DataWriter) -> _Survivors:
    numbers, bounds = evidence.decide()[0], itertools.pairwise(evidence.index.bounds)
    return _Survivors(bits=[data.add(np.packbits(numbers[first:end] == 0)) for first, end in bounds])


def clean(index: Index, runner: Runner) -> Cleaned:
    """Near copies are looked for last, so that no other cause drops the document that is kept for one."""
    plan, evidence = index.plan, Evidence(index, find_copies(index, runner), None)
    if plan.protects_held_out or plan.benchmarks:
        from scholartok_assets.corpus.clean.contamination import find_contamination  # numba is slow to load

        evidence = replace(evidence, contamination=find_contamination(index, runner))
    if plan.min_similarity:
        from scholartok_assets.corpus.clean.near import find_near_copies

        found = runner.run_here(_survivors, Task(index.key, evidence, evidence.files))
        survivors = [(found.path, bits) for bits in found.record.bits]
        evidence = replace(evidence, near_copies=find_near_copies(index, survivors, plan.min_similarity, runner))
    needs = [*evidence.files, *(placed.path for placed in index.encoded.parts if placed.part.batches)]
    result = runner.run_here(_clean, Task(index.key, evidence, needs))
    return Cleaned(index, evidence.copies, result.record, result.path)
