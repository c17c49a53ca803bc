"""A source's documents in a seeded order that draws on several files at once."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.sources.condition_check import require_sound_condition
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.documents import Document, read_documents, warn_of_unusable
from scholartok_assets.sources.drops import Dropped
from scholartok_assets.sources.files import File, format_by_name
from scholartok_assets.util.errors import ScholartokError
from scholartok_assets.util.records import digest

# These fix the order of documents, and so every sample. They must not depend on quotas or on the machine.
LANES = 8
TURN_ROWS = 32
TURN_CHARACTERS = 128 << 10
# For a spread scan:
GROUP = 128  # files that take part together
GROUP_OF_TABLES = 32  # a look at a large Parquet or Arrow file fetches megabytes
LARGE_TABLE = 8 << 20
FIRST_ROUND = 8 << 20  # characters, from all of a group's files
GROWTH = 4  # of each round over the last, so that little is read twice
SHORTEST_ROW = 256  # characters that any row counts as


def seed_of(file: File, seed: int) -> int:
    return int(digest(seed, file.stem)[:8], 16)


class _Reader:
    """One file's rows, a visit at a time. It is closed in between, and then passes over those that it has given."""

    def __init__(self, file: File, reading: ReadOptions, seed: int, *, spread: bool) -> None:
        self.file, self._reading, self._seed, self._spread = file, reading, seed, spread
        self.given, self.drops, self.ended = 0, Counter[str](), False

    def visit(self, characters: float = math.inf) -> Generator["Row"]:
        seed = seed_of(self.file, self._seed)
        with closing(read_documents(self.file, self._reading, seed=seed, scatter=self._spread)) as items:
            for item in itertools.islice(items, self.given, None):
                if characters <= 0:
                    return
                self.given += 1
                if isinstance(item, Dropped):
                    self.drops[item] += 1
                characters -= max(_length(item), SHORTEST_ROW)
                yield self, item
        self.ended = True


Row = tuple[_Reader, Document | Dropped]


def _length(item: Document | Dropped) -> int:
    return len(item.text) if isinstance(item, Document) else 0


def _lane(readers: Iterable[_Reader], allowance: float) -> Generator[list[Row]]:
    turn, characters = list[Row](), 0
    for reader in readers:
        with closing(reader.visit(allowance)) as rows:
            for row in rows:
                turn.append(row)
                characters += _length(row[1])
                if len(turn) == TURN_ROWS or characters >= TURN_CHARACTERS:
                    yield turn
                    turn, characters = [], 0
    if turn:
        yield turn


def _in_turns(readers: Sequence[_Reader], allowance: float = math.inf) -> Generator[Row]:
    """Lanes of files take turns. Each reads its next turn meanwhile, which hides latency and changes no order."""
    lanes = [_lane(readers[index::LANES], allowance) for index in range(min(LANES, len(readers)))]
    pool = ThreadPoolExecutor(LANES)
    try:
        turns = deque((lane, pool.submit(next, lane, None)) for lane in lanes)
        while turns:
            lane, pending = turns.popleft()
            if turn := pending.result():
                turns.append((lane, pool.submit(next, lane, None)))
                yield from turn
    finally:
        pool.shutdown(cancel_futures=True)
        for lane in lanes:
            lane.close()


def _dealt(readers: Sequence[_Reader], allowance: float) -> Generator[Row]:
    """A row of each file, and then the next of each, so that even a small quota meets them all."""
    pool, hands = ThreadPoolExecutor(LANES), []
    try:
        for hand in pool.map(lambda reader: list(reader.visit(allowance)), readers):
            yield from hand[:1]
            hands.append(hand[1:])
    finally:
        pool.shutdown(cancel_futures=True)
    yield from filter(None, itertools.chain.from_iterable(itertools.zip_longest(*hands)))


def _spread(readers: Sequence[_Reader], reading: ReadOptions) -> Generator[Row]:
    """Every file of a group gives the same amount, in rounds, with no more files open than there are lanes."""
    kinds = {reading.format or format_by_name(one.file.name) for one in readers if one.file.size > LARGE_TABLE}
    width = GROUP_OF_TABLES if kinds & {"parquet", "arrow"} else GROUP
    for first in range(0, len(readers), width):
        group = readers[first : first + width]
        allowance = FIRST_ROUND / max(len(group), LANES)
        if len(group) > 1:
            yield from _dealt(group, allowance)
        while group := [reader for reader in group if not reader.ended]:
            allowance *= GROWTH
            yield from _in_turns(group, allowance if len(group) > LANES else math.inf)


def scan(
    pin: Pin, seed: int, *, spread: bool = False, took_part: set[str] | None = None
) -> Generator[Document | Dropped]:
    """`took_part` gets the name of each file from which a row has been given."""
    if not pin.files:
        raise ScholartokError("Its files cannot be reached, and this home has no sample of them. Restore the files.")
    require_sound_condition(pin.files, pin.reading)
    files = sorted(pin.files, key=lambda file: digest(seed, file.stem))
    readers = [_Reader(file, pin.reading, seed, spread=spread) for file in files]
    try:
        with closing(_spread(readers, pin.reading) if spread else _in_turns(readers)) as rows:
            for reader, item in rows:
                if took_part is not None:
                    took_part.add(reader.file.name)
                yield item
    finally:
        unusable = (one for one in readers if one.ended and one.given == one.drops.total())
        warn_of_unusable({(one.file, pin.reading): one.drops for one in unusable})
