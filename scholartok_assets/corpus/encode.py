"""Phase one: an input file becomes parts. Where a part ends depends on the input and the plan alone."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scholartok_assets.arrays import groups, lists, strings
from scholartok_assets.corpus.batches import BATCH_CHARACTERS, BatchReader, TextBatch
from scholartok_assets.corpus.budget import Due
from scholartok_assets.corpus.encoded import NO_SPLIT, BatchEncoder, Batches, Encoded, EncodedBatch, TextEncoder
from scholartok_assets.corpus.extents import Extent, Holder, holding, seal_of
from scholartok_assets.corpus.parts import PART_TOKENS, Part, Shelf, is_small, part_bytes
from scholartok_assets.corpus.plan import TRAIN, InputFile, Plan
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.encoding import DisagreementError, OverLimitError
from scholartok_assets.errors import InputError, combine
from scholartok_assets.places import write_bytes
from scholartok_assets.records import digest
from scholartok_assets.seals import write_seal
from scholartok_assets.sources.readers.rows import Bookmark, Stretch

FIRST_PART_TOKENS = 4 << 10  # of reusable parts, which then grow, so that a small budget reads little
SHUFFLED_BLOCK_TOKENS = 32 << 10
ORDERED_BLOCK_TOKENS = 1 << 20
FILES_AT_ONCE = 1000  # small ones

# Has other processes encode a file from a bookmark on, or from its start, by the fast encoder if that is allowed.
Elsewhere = Callable[[Bookmark | None, bool], Batches]


def _bounds(plan: Plan, due: Due) -> tuple[int, float, int]:
    """Of the part that follows: its tokens, the training tokens by its end, and the characters of each batch."""
    most, characters = min(PART_TOKENS, plan.shard_tokens), min(BATCH_CHARACTERS, 2 * plan.shard_tokens)
    if plan.reusable_parts:
        most = min(most, max(FIRST_PART_TOKENS, due.after.tokens // 2))
        return most, math.inf, min(characters, 2 * most)
    return most, due.limit, int(min(characters, 8 * due.limit))


def take_part(source: Batches, plan: Plan, due: Due, keep: Callable[[Encoded], None]) -> dict[str, Any]:
    """Hands over the batches of the part that follows. Gives those of its fields that tell how far it goes."""
    (most, limit, characters), before, drops = _bounds(plan, due), due.after, dict[str, int]()
    documents, tokens, training = 0, 0, before.training_tokens
    for batch in source.batches(before.rows, characters):
        for (_, cause), count in batch.reach.drops.items():
            drops[cause] = drops.get(cause, 0) + count
        if splits := batch.encoded.documents["split"].tolist():
            keep(batch.encoded)
            lengths = batch.encoded.records["tokens"][:, 0].tolist()
            documents, tokens = documents + len(splits) - splits.count(NO_SPLIT), tokens + sum(lengths)
            training += sum(itertools.compress(lengths, map(TRAIN.__eq__, splits)))
        if tokens >= most or training >= limit:
            break
    return {
        "number": before.number + 1,
        "fast": batch.fast,
        "drops": drops,
        "first_row": before.rows,
        "rows": batch.reach.rows,
        "documents": before.documents + documents,
        "tokens": before.tokens + tokens,
        "training_tokens": training,
        "input_bytes": batch.reach.input_bytes,
        "bookmark": batch.reach.bookmark,
        "last": not splits,
    }


def _blocks(encoded: Encoded, plan: Plan) -> Iterator[tuple[int, Encoded]]:
    """Each with its split."""
    splits = encoded.documents["split"]
    target = min(ORDERED_BLOCK_TOKENS if plan.seed is None else SHUFFLED_BLOCK_TOKENS, plan.shard_tokens // 8)
    present = dict.fromkeys(splits.tolist())
    for split in (split for split in present if split != NO_SPLIT):
        own = encoded.where(splits == split) if len(present) > 1 else encoded
        if own.tokens[0].offsets[-1] < target:
            yield split, own
            continue
        for first, last in itertools.pairwise(groups(own.tokens[0].lengths, target)):
            yield split, own.between(first, last)


def _columns(block: Encoded) -> list[pa.Array]:
    names, places, rows = (block.documents[field].tolist() for field in ("id", "place", "row"))
    places = [None if name else place or str(row) for name, place, row in zip(names, places, rows, strict=True)]
    return [strings(names), strings(places), *itertools.starmap(lists, block.tokens)]


def _add_part(holder: Holder, source: Batches, scratch: Scratch, input_file: InputFile, due: Due) -> Part:
    blocks, extents, records = list[tuple[int, int]](), list[Extent](), list[bytes]()

    def keep(encoded: Encoded) -> None:
        for split, block in _blocks(encoded, scratch.plan):
            extents.append(holder.add(pa.RecordBatch.from_arrays(_columns(block), schema=scratch.schema).serialize()))
            blocks.append((split, len(block.documents)))
            records.append(block.records.tobytes())

    try:
        reach = take_part(source, scratch.plan, due, keep)
    except OverLimitError as error:
        raise InputError(f"{input_file.file.label}: {error}") from None
    extents.append(holder.add(b"".join(records)))
    return Part(file=input_file.key, holder=holder.name, blocks=blocks, extents=extents, **reach)


def write_part(shelf: Shelf, source: Batches, input_file: InputFile, due: Due) -> Part:
    """The part of a large file that follows."""
    with holding(shelf.root / shelf.folder(input_file) / f"{due.after.number + 1}.bin") as holder:
        part = _add_part(holder, source, shelf.scratch, input_file, due)
    write_seal(seal_of(holder.path), [part], holder.sealed)
    return part


def bookmark_after(part: Part, input_file: InputFile) -> Bookmark | None:
    """Under a limit that has been lowered, the file is read again as far as the row that is to be named."""
    return part.bookmark if part.bookmark and part.bookmark.bad_rows <= input_file.reading.max_bad_rows else None


def _source(shelf: Shelf, input_file: InputFile, after: Part, elsewhere: Elsewhere | None = None) -> Batches:
    start = bookmark_after(after, input_file)
    if elsewhere:
        return elsewhere(start, shelf.is_fast)
    return BatchEncoder(shelf.scratch, input_file, Stretch(start) if start else None, fast=shelf.is_fast)


def _encode_large(shelf: Shelf, input_file: InputFile, due: Due, stop: Event, elsewhere: Elsewhere | None) -> None:
    if (part := shelf.go_on(input_file, due.after)).reaches(due.limit):
        return
    with closing(_source(shelf, input_file, part, elsewhere)) as source:
        while not (part.reaches(due.limit) or stop.is_set() or (shelf.is_fast and shelf.scratch.distrust.exists())):
            # If that part was a damaged one, those after it are still good.
            part = shelf.go_on(input_file, write_part(shelf, source, input_file, Due(due.limit, part)))


class _Encoded(NamedTuple):
    """All the batches of a file, the size of which is settled."""

    rest: Iterator[EncodedBatch]

    def batches(self, first_row: int, characters: int) -> Iterator[EncodedBatch]:
        return self.rest

    def close(self) -> None:
        pass


def _read_whole(plan: Plan, input_file: InputFile, due: Due) -> list[TextBatch]:
    """A file's only batch, and its end. Nothing if it has more batches, or is begun."""
    if due.after.number >= 0:
        return []
    with closing(BatchReader(input_file, parents=plan.by_parent, spread_seed=plan.spread_seed)) as reader:
        batches = reader.batches(0, _bounds(plan, due)[2])
        first = next(batches)
        return [first, *batches] if reader.has_ended else []


def _small_sources(shelf: Shelf, due: Mapping[int, Due], faults: list[InputError]) -> Iterator[tuple[int, Batches]]:
    """Files that have a single batch are encoded together."""
    plan, rest = shelf.scratch.plan, iter(due)
    encoder = TextEncoder(shelf.scratch, plan.subsets[min(due)].reading, fast=shelf.is_fast)
    for first in rest:
        read, room = dict[int, list[TextBatch]](), BATCH_CHARACTERS
        for index in itertools.chain([first], rest):
            try:
                read[index] = _read_whole(plan, plan.subsets[index], due[index])
            except InputError as fault:
                faults.append(fault)
                continue
            if (room := room - sum(len(one.text) for batch in read[index] for one in batch.documents)) <= 0:
                break
        encoded = iter(encoder.encode(*itertools.chain.from_iterable(read.values())))
        for index, batches in read.items():
            own = _Encoded(iter([next(encoded) for _ in batches]))
            yield index, own if batches else _source(shelf, plan.subsets[index], due[index].after)


def _encode_small(shelf: Shelf, due: Mapping[int, Due]) -> None:
    files, parts, faults = shelf.scratch.plan.subsets, list[Part](), list[InputError]()
    name = digest([(files[index].key, after.number, limit) for index, (limit, after) in due.items()])[:20]
    with holding(shelf.root / shelf.folder(files[min(due)]) / f"{name}.bin") as holder:
        for index, source in _small_sources(shelf, due, faults):
            limit, part = due[index]
            try:
                with closing(source):
                    while not part.reaches(limit):
                        parts.append(part := _add_part(holder, source, shelf.scratch, files[index], Due(limit, part)))
            except InputError as fault:
                faults.append(fault)
    write_seal(seal_of(holder.path), parts, holder.sealed)
    if faults:
        raise combine(faults)


def in_lots(plan: Plan, due: Mapping[int, Due]) -> list[dict[int, Due]]:
    """What one worker takes at a time, the largest first: a large file, or about a part's worth of small ones."""
    lots, small = list[list[int]](), dict[str, list[int]]()
    for index in due:
        if is_small(plan, plan.subsets[index]):
            small.setdefault(plan.subsets[index].source, []).append(index)
        else:
            lots.append([index])
    for own in small.values():
        sizes = np.array([max(plan.subsets[index].file.size, part_bytes(plan) // FILES_AT_ONCE) for index in own])
        lots += [own[first:last] for first, last in itertools.pairwise(groups(sizes, part_bytes(plan)))]
    lots.sort(key=lambda lot: -sum(plan.subsets[index].file.size for index in lot))
    return [{index: due[index] for index in lot} for lot in lots]


@contextmanager
def heeding_disagreement(scratch: Scratch) -> Iterator[None]:
    """If the fast encoder fails a sample, the block ends, and all its parts are due again."""
    try:
        yield
    except DisagreementError:
        write_bytes(scratch.distrust, b"")


def encode_lot(
    scratch: Scratch, lot: Mapping[int, Due], stop: Event | None = None, elsewhere: Elsewhere | None = None
) -> None:
    """Go on from each file's last part, to its end or to its limit."""
    shelf, first = Shelf(scratch), min(lot)
    with heeding_disagreement(scratch):
        if is_small(scratch.plan, input_file := scratch.plan.subsets[first]):
            _encode_small(shelf, lot)
        else:
            _encode_large(shelf, input_file, lot[first], stop or Event(), elsewhere)
