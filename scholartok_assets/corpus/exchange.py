"""An exchange by key: senders scatter their rows among partitions, and each partition is then read by one receiver.

Senders work a buffer at a time, so memory does not grow with the corpus. It serves copies and the full shuffle.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.corpus.tasks import Result
from scholartok_assets.storage.data_files import ByteRange, DataWriter, Located
from scholartok_assets.util.arrays import by_key, numbers, values_of
from scholartok_assets.util.records import Record

BUFFER_BYTES = 32 << 20


def _buffers(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held, size = list[pa.RecordBatch](), 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= BUFFER_BYTES:
            whole, held, size = pa.concat_batches(held), [], 0
            yield whole
    if held:
        yield pa.concat_batches(held)


def scatter(
    batches: Iterable[pa.RecordBatch], partitions_of: Callable[[pa.RecordBatch], NDArray[Any]], data: DataWriter
) -> Iterator[tuple[int, pa.RecordBatch, ByteRange]]:
    """Gives each piece that it has written, with its partition."""
    for buffer in _buffers(batches):
        for partition, rows in by_key(partitions_of(buffer)):
            piece = buffer.take(numbers(rows))
            yield partition, piece, data.add(piece.serialize())


class Sent(Record):
    pieces: list[tuple[int, ByteRange]]  # each with its partition


def send(batches: Iterable[pa.RecordBatch], key: str, partitions: int, data: DataWriter) -> Sent:
    """By a column of evenly spread integers."""
    pieces = scatter(batches, lambda batch: (values_of(batch[key]) % partitions).astype(np.int16), data)
    return Sent(pieces=[(partition, stored) for partition, _, stored in pieces])


def received(results: Iterable[Result[Any]]) -> list[tuple[int, list[Located]]]:
    """Each partition that has been sent anything, with its pieces."""
    pieces: dict[int, list[Located]] = {}
    for sent in results:
        for partition, stored in sent.record.pieces:
            pieces.setdefault(partition, []).append((sent.path, stored))
    return sorted(pieces.items())
