"""What the formats' readers share. Each reads as a trainer would, and uses no code of the writers."""

import functools
import itertools
import json
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.encoding.encoder import Tokens
from scholartok_assets.storage.paths import Place, files_under, read_range, status_of
from scholartok_assets.util.arrays import groups, offsets_of
from scholartok_assets.util.errors import shortage

TOKENS_AT_ONCE = 4 << 20
_MORE = ("labels", "seq_lengths")


class MalformedError(Exception):
    """Says what is wrong; the caller adds the file's name."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise MalformedError(problem)


@contextmanager
def reading_faults(format_name: str) -> Iterator[None]:
    """Whatever a damaged file makes a reader raise becomes a MalformedError."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, struct.error) as error:
        raise shortage(error) or MalformedError(f"it cannot be read as {format_name} ({error})") from None


class Rows(NamedTuple):
    ids: NDArray[Any]
    offsets: NDArray[np.int64] | None  # None where the format is one stream of tokens
    uids: NDArray[np.int64] | None = None
    labels: Tokens | None = None
    seq_lengths: Tokens | None = None
    # With `provenance`, gives each row's source and document, or lists of those for a packed row.
    origins: Callable[[], Iterable[tuple[Any, Any]]] | None = None


def _lists(column: pa.Array) -> Tokens:
    return Tokens(column.flatten().to_numpy(), offsets_of(column.value_lengths().to_numpy()))


def _origins(batch: pa.RecordBatch) -> Iterable[tuple[Any, Any]]:
    return zip(batch["source"].to_pylist(), batch["document"].to_pylist(), strict=True)


def table_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Rows]:
    for batch in batches:
        batch.validate(full=True)
        uids = batch["uid"].to_numpy() if "uid" in batch.schema.names else None
        labels, lengths = (_lists(batch[name]) if name in batch.schema.names else None for name in _MORE)
        origins = functools.partial(_origins, batch) if "source" in batch.schema.names else None
        yield Rows(*_lists(batch["input_ids"]), uids, labels, lengths, origins)


@functools.lru_cache(1)
def _listed(index: Place, _version: str) -> dict[str, Any]:
    """The entries of a folder's index, by the names of its shards."""
    content = json.loads(index.read_bytes())
    entries = {entry["filename"]: entry for entry in content.get("_data_files", ())}
    entries |= {entry["raw_data"]["basename"]: entry for entry in content.get("shards", ())}
    names = (name for name in files_under(index.parent) if name.endswith((".arrow", ".mds")) and "/" not in name)
    present = sorted(name for name in names if not name.startswith((".", "cache-")))
    require(list(entries) == present, f"{index.name} lists other shards")
    return entries


def listed_entry(shard: Place, index: Place) -> Any:
    return _listed(index, status_of(index).version)[shard.name]


def count_values(path: Place, dtype: str, header: int = 0) -> int:
    count, rest = divmod(status_of(path).size - header, np.dtype(dtype).itemsize)
    require(count >= 0 and not rest, "it ends in the middle of a token")
    return count


def read_values(path: Place, dtype: str, first: int, end: int, header: int = 0) -> NDArray[Any]:
    width = np.dtype(dtype).itemsize
    return np.frombuffer(read_range(path, header + first * width, header + end * width), dtype)


def stream_rows(path: Place, dtype: str, header: int = 0) -> Iterator[Rows]:
    for start in range(0, count_values(path, dtype, header), TOKENS_AT_ONCE):
        yield Rows(read_values(path, dtype, start, start + TOKENS_AT_ONCE, header), None)


def indexed_rows(path: Place, dtype: str, offsets: NDArray[np.int64]) -> Iterator[Rows]:
    require((np.diff(offsets) > 0).all(), "the offsets in its index do not rise")
    require(offsets[-1] == count_values(path, dtype), "its index ends elsewhere than its tokens do")
    bounds = groups(np.diff(offsets), TOKENS_AT_ONCE)
    for first, last in itertools.pairwise(bounds):
        some = offsets[first : last + 1]
        yield Rows(read_values(path, dtype, int(some[0]), int(some[-1])), some - some[0])
