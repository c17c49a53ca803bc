"""A source's documents in a seeded order that draws on several files at once."""

from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from scholartok_assets.errors import ScholartokError
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.records import digest
from scholartok_assets.sources.documents import Document, Drop, read_documents, warn_of_unusable
from scholartok_assets.sources.files import File
from scholartok_assets.sources.pin import Pin

# These fix the order of documents, and so every sample. They must not depend on quotas or on the machine.
LANES = 8
TURN_ROWS = 32
TURN_CHARACTERS = 128 << 10

Lane = Generator[list[Document | Drop]]
Unusable = dict[tuple[File, ReadOptions], Counter[str]]


def _lane(files: Sequence[File], reading: ReadOptions, seed: int, unusable: Unusable) -> Lane:
    turn: list[Document | Drop] = []
    characters = 0
    for file in files:
        drops, usable = Counter[str](), False
        for item in read_documents(file, reading, seed=int(digest(seed, file.stem)[:8], 16)):
            turn.append(item)
            if isinstance(item, Document):
                characters, usable = characters + len(item.text), True
            else:
                drops[item] += 1
            if len(turn) == TURN_ROWS or characters >= TURN_CHARACTERS:
                yield turn
                turn, characters = [], 0
        if not usable:
            unusable[file, reading] = drops
    if turn:
        yield turn


def scan(pin: Pin, seed: int, *, threads: int = LANES) -> Generator[Document | Drop]:
    """Lanes of files take turns. Each reads its next turn meanwhile, which hides latency and changes no order."""
    if not pin.files:
        raise ScholartokError("Its files cannot be reached, and this home has no sample of them. Restore the files.")
    files = sorted(pin.files, key=lambda file: digest(seed, file.stem))
    unusable: Unusable = {}
    lanes = [_lane(files[index::LANES], pin.reading, seed, unusable) for index in range(min(LANES, len(files)))]
    pool = ThreadPoolExecutor(threads)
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
        warn_of_unusable(unusable)
