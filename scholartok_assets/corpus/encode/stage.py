"""Encoding as much of each source as the corpus needs: all of it, or under a budget its lowest lots.

A guess says how far to read, and is raised until there is enough. Which parts are then used does not depend on it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scholartok_assets.corpus.budget import UNBOUNDED
from scholartok_assets.corpus.encode.catalog import Parts, refuse_files
from scholartok_assets.corpus.encode.encoder import forget_encoders
from scholartok_assets.corpus.encode.parts import BYTES_A_TOKEN, Encoding, FileCounts, Origin, Part
from scholartok_assets.corpus.encode.splits import FIRST_STEP, InputSplit, Scan, text_bytes, whole_splits
from scholartok_assets.corpus.encode.task import Fault
from scholartok_assets.corpus.inputs import InputFile
from scholartok_assets.corpus.plan import TRAIN, Plan
from scholartok_assets.corpus.workers import Workers
from scholartok_assets.sources.drops import Drop, total_drops
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import digest

MARGIN = 1.05  # of what is read over what is wanted, since lots are spread only about evenly
SMALL_SOURCE = 4 * FIRST_STEP  # it is read whole under any budget


class PlacedPart(NamedTuple):
    """A part within the corpus."""

    path: Place
    part: Part
    files: list[int]  # the numbers in the plan of those that it has
    origins: list[Origin]  # likewise


@dataclass
class FileTotals:
    rows: int = 0
    documents: int = 0
    drops: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)

    def add(self, counts: FileCounts) -> None:
        self.rows += counts.rows
        self.documents += counts.documents
        if counts.drops or counts.notes:
            self.drops, self.notes = total_drops([self.drops, counts.drops]), total_drops([self.notes, counts.notes])


@dataclass(frozen=True)
class Encoded:
    encoding: Encoding
    parts: list[PlacedPart]  # in the input's order
    files: dict[int, FileTotals]  # those that were read, by their numbers in the plan
    frontiers: dict[str, float]  # by source, the lowest lot that may not have been encoded
    from_beginning: dict[str, int]  # by source, the files that a spread scan could read only from their beginnings

    @cached_property
    def key(self) -> str:
        parts = [(placed.path.name, placed.part.index.checksum, placed.files) for placed in self.parts]
        return digest(parts, self.frontiers)

    @cached_property
    def exhausted(self) -> set[str]:
        """The sources that were read to their ends."""
        return {source for source, lot in self.frontiers.items() if math.isinf(lot)}

    @cached_property
    def tokens(self) -> dict[str, Counter[int]]:
        """By source and split."""
        found: dict[str, Counter[int]] = {}
        for placed in self.parts:
            for batch in placed.part.batches:
                found.setdefault(placed.part.files[batch.file].source, Counter())[batch.split] += batch.tokens
        return found

    def with_parts(self, more: list[PlacedPart]) -> "Encoded":
        return replace(self, parts=[*self.parts, *more])

    @property
    def drops(self) -> dict[int, dict[str, int]]:
        """By input file."""
        return {number: totals.drops for number, totals in self.files.items()}

    def training_tokens(self, source: str) -> int:
        return self.tokens[source][TRAIN] if source in self.tokens else 0


def sum_by_source(plan: Plan, drops: Mapping[int, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    """`drops` are by input file. Every source of the plan gets an entry."""
    tallies = {source: list[Mapping[str, int]]() for source in plan.sources}
    for number, dropped in drops.items():
        tallies[plan.files[number].source].append(dropped)
    return {source: total_drops(some) for source, some in tallies.items()}


def first_demands(plan: Plan) -> dict[str, int]:
    """By source, the training tokens to read. For the largest corpus, the files' sizes give a first guess."""
    if not plan.budget:
        return {}
    guesses = Counter[str]()
    if plan.budget.tokens == UNBOUNDED:
        for input_file in plan.files:
            guesses[input_file.source] += input_file.file.size // BYTES_A_TOKEN + 1
    return plan.budget.shares(plan.sources, guesses)


def _first_guess(encoding: Encoding, files: Sequence[InputFile], tokens: float) -> float:
    share = sum(encoding.held_out or ()) / 100 if encoding.only_held_out else 0.8
    return (tokens + 1) * BYTES_A_TOKEN / (share * sum(map(text_bytes, files)) or 1)


def _tokens_below(encoding: Encoding, parts: Sequence[Part]) -> tuple[list[float], list[float]]:
    """Lots, and about how many wanted tokens these parts have below each. Between them it is a straight line."""
    filled = [(*part.lots, encoding.wanted_tokens(part)) for part in parts if part.lots[0] < part.lots[1]]
    low, high, tokens = np.array(filled or [(0, 1, 0)], np.float64).T
    lots, slopes = np.concatenate([low, high]), np.concatenate([tokens, -tokens]) / np.tile(high - low, 2)
    order = np.argsort(lots, kind="stable")
    gains = np.maximum(np.cumsum(slopes[order])[:-1], 0) * np.diff(lots[order])
    return lots[order].tolist(), [0, *np.cumsum(gains).tolist()]


class SourceEncoder:
    """The first stage, which may be asked for more."""

    def __init__(self, plan: Plan, encoding: Encoding, workers: Workers, made: set[Place]) -> None:
        self._plan, self._workers, self._parts, self._made = plan, workers, Parts(encoding, workers, made), made
        self._used: list[PlacedPart] = []
        self._files: dict[str, list[InputFile]] = {}
        for input_file in plan.files:
            self._files.setdefault(input_file.source, []).append(input_file)
        block, self._scans = self._parts.encoding.block_bytes, dict[str, Scan]()
        for source, files in self._files.items():
            is_small = sum(input_file.file.size for input_file in files) <= SMALL_SOURCE
            if encoding.seed is not None and (encoding.only_held_out or not is_small):
                self._scans[source] = Scan(files, block, encoding.seed, spread=encoding.spread)
        self._whole = whole_splits([one for one in plan.files if one.source not in self._scans], block)

    def for_held_out(self, percents: tuple[float, float]) -> "SourceEncoder":
        return SourceEncoder(self._plan, self._parts.encoding.for_held_out(percents), self._workers, self._made)

    def _frontier(self, source: str, lot: float) -> float:
        """The lowest lot that is in none of the parts which begin below this one."""
        splits, frontier = self._scans[source].splits_below(lot)
        for split in splits:
            last = [part for _, part in self._parts.of(split) if part.lots[0] < lot][-1]
            if not last.last:
                frontier = min(frontier, last.lots[1])
        return frontier

    def _lot_with(self, source: str, tokens: float, guess: float) -> tuple[float, bool]:
        """The lot below which a source has so many tokens, and whether that is known. If not, it is the next guess."""
        splits, _ = self._scans[source].splits_below(guess)
        parts = [part for split in splits for _, part in self._parts.of(split)]
        frontier, (lots, tokens_below) = self._frontier(source, guess), _tokens_below(self._parts.encoding, parts)
        there = float(np.interp(frontier, lots, tokens_below))
        if there > tokens:
            return float(np.interp(tokens, tokens_below, lots)) + 1e-12, True
        if math.isinf(frontier):
            return math.inf, True
        return frontier * min(MARGIN * (tokens + 1) / (there + 1), 8), False

    def _splits_below(self, lots: Mapping[str, float]) -> list[tuple[InputSplit, float]]:
        """Each with its source's lot."""
        scanned = ((split, lot) for source, lot in lots.items() for split in self._scans[source].splits_below(lot)[0])
        return [*((split, math.inf) for split in self._whole), *scanned]

    def encode(self, demands: Mapping[str, int]) -> Encoded:
        encoding, wanted = self._parts.encoding, {source: MARGIN * demands[source] for source in self._scans}
        lots = {source: _first_guess(encoding, self._files[source], tokens) for source, tokens in wanted.items()}
        total = None if encoding.seed is None else min(sum(demands.values()), UNBOUNDED)
        guessed = set(lots)
        while True:
            self._parts.complete(self._splits_below(lots), total)
            for source in sorted(guessed):
                lots[source], is_known = self._lot_with(source, wanted[source], lots[source])
                if is_known:
                    guessed.remove(source)
            if not guessed:
                break
        forget_encoders()
        frontiers = {source: self._frontier(source, lot) for source, lot in lots.items()}
        return self._placed(self._splits_below(lots), dict.fromkeys(self._files, math.inf) | frontiers)

    def _placed(self, chosen: list[tuple[InputSplit, float]], frontiers: dict[str, float]) -> Encoded:
        numbers = {(one.source, one.file.name): number for number, one in enumerate(self._plan.files)}
        encoding, parts, totals = self._parts.encoding, [], dict[int, FileTotals]()

        def place(pair: tuple[InputSplit, float]) -> tuple[int, int, float]:
            first = pair[0].ranges[0]
            return numbers[first.input.source, first.input.file.name], first.start, pair[0].lots[0]

        for split, lot in sorted(chosen, key=place):
            by_lines = {one.input.file.name for one in split.ranges if one.unit == "lines"}
            has_conversations = split.ranges[0].input.reading.has_conversations
            for path, part in self._parts.of(split):
                if part.lots[0] >= lot:
                    break
                files, origins = [numbers[counts.source, counts.name] for counts in part.files], []
                for number, counts in zip(files, part.files, strict=True):
                    total = totals.setdefault(number, FileTotals())
                    in_lines = counts.name in by_lines
                    rows_before = total.rows if in_lines and not encoding.spread else 0
                    origins.append(
                        Origin(counts.source, counts.name, rows_before, in_lines and encoding.spread, has_conversations)
                    )
                    total.add(counts)
                parts.append(PlacedPart(path, part, files, origins))
        self._require_few_bad_rows(totals)
        heads = {source: len(scan.heads) for source, scan in self._scans.items() if encoding.spread and scan.heads}
        heads = {source: count for source, count in heads.items() if math.isfinite(frontiers[source])}
        self._used = parts
        return Encoded(encoding, parts, totals, frontiers, heads)

    def resumed(self) -> dict[str, tuple[int, bool]]:
        """By input file, how many of its documents an earlier run had encoded, and whether that was all."""
        documents, is_all = Counter[int](), dict[int, bool]()
        for placed in self._used:
            is_old = placed.path not in self._made
            for number, counts in zip(placed.files, placed.part.files, strict=True):
                documents[number] += counts.documents if is_old else 0
                is_all[number] = is_old and is_all.get(number, True)
        return {one.name: (documents[n], is_all.get(n, False)) for n, one in enumerate(self._plan.files)}

    def _require_few_bad_rows(self, totals: Mapping[int, FileTotals]) -> None:
        """Each task has counted only its own."""
        faults = []
        for number, total in totals.items():
            input_file, bad = self._plan.files[number], total.drops.get(Drop.BAD_ROW, 0)
            if bad > input_file.reading.max_bad_rows:
                message = f"{bad:,} rows cannot be parsed. Correct them, or raise `max_bad_rows`."
                faults.append(Fault(input_file, f"{input_file.file.label}: {message}", is_in_a_line=True))
        refuse_files(faults)
