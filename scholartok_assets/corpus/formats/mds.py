"""Mosaic's MDS shards, with the columns `id`, `input_ids` (or another name) and `len`, and those that it adds."""

import itertools
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.corpus.formats.folder import Folder
from scholartok_assets.corpus.formats.reading import TOKENS_AT_ONCE, Rows, listed_entry, read_values, require
from scholartok_assets.corpus.formats.shard import Batch, Shard, by_tokenizer_and_split
from scholartok_assets.corpus.order.streams import PROVENANCE
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.encoding.encoder import Tokens
from scholartok_assets.storage.paths import Place, status_of
from scholartok_assets.util.arrays import groups, offsets_of
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import size

LARGEST_SHARD = (1 << 32) - 1  # bytes


def name_of(shard: Shard) -> PurePosixPath:
    return shard.split_folder / f"shard.{shard.number:05d}.mds"


def _config(shard: Shard) -> dict[str, object]:
    more = {name: f"ndarray:{kind}" for name, kind in shard.number_columns.items()}
    more |= dict.fromkeys(PROVENANCE if shard.output.provenance else (), "json" if shard.output.pack else "str")
    return {
        "column_encodings": ["str", f"ndarray:{shard.dtype}", "int", *more.values()],
        "column_names": ["id", shard.output.column or "input_ids", "len", *more],
        "column_sizes": [None, None, 8, *[None] * len(more)],
        "compression": None,
        "format": "mds",
        "hashes": [],
        "size_limit": None,
        "version": 2,
    }


def _array(values: NDArray[Any]) -> bytes:
    """After its shape: one dimension, and the narrowest unsigned integer that holds it."""
    code = 0 if len(values) < 1 << 8 else 1 if len(values) < 1 << 16 else 2
    return bytes([1 << 2 | code]) + len(values).to_bytes(1 << code, "little") + values.tobytes()


def write(shard: Shard, batches: Iterable[Batch], folder: Folder) -> None:
    config = json.dumps(_config(shard), sort_keys=True).encode()
    table_end, sizes = 4 * (shard.rows + 2), []
    with folder.create(name_of(shard)) as file:
        file.seek(table_end)
        file.write(config)
        for batch in batches:
            spell = json.dumps if shard.output.pack else str
            others: list[Iterable[bytes]] = [map(_array, column.rows()) for column in batch.numbers.values()]
            others += [map(str.encode, map(spell, column)) for column in batch.provenance.values()]
            rows = zip(batch.tokens.rows(), batch.uids.tolist(), batch.names, *others, strict=True)
            for ids, uid, document_id, *more in rows:
                name, array = (document_id or str(uid)).encode(), _array(ids)
                head = struct.pack(f"<{2 + len(more)}I", *map(len, (name, array, *more)))
                sizes.append(file.write(b"".join([head, name, array, struct.pack("<q", len(ids)), *more])))
        if file.tell() > LARGEST_SHARD:
            raise InputError(
                f"{folder.path(name_of(shard))} would be over {size(LARGEST_SHARD)}, the most that MDS can address. "
                "Delete this corpus, and make it with a lower `shard_tokens`."
            )
        file.seek(0)
        file.write(np.array([len(sizes), *(offsets_of(sizes) + table_end + len(config))], "<u4").data)


def finish(shards: Sequence[Shard], folder: Folder, _: Plan) -> None:
    def entry(shard: Shard) -> dict[str, object]:
        raw = {"basename": name_of(shard).name, "bytes": folder.written(name_of(shard)).size, "hashes": {}}
        return _config(shard) | {"raw_data": raw, "samples": shard.rows, "zip_data": None}

    for splits in by_tokenizer_and_split(shards).values():
        for split in splits.values():
            folder.write_json(split[0].split_folder / "index.json", {"shards": list(map(entry, split)), "version": 2})


def _read_array(cell: memoryview, dtype: str) -> NDArray[Any]:
    values_from = 1 + (1 << (cell[0] & 3))
    values = np.frombuffer(cell[values_from:], dtype)
    require(len(values) == int.from_bytes(cell[1:values_from], "little"), "a sample's lengths disagree")
    return values


def _read_row(sample: bytes, entry: dict[str, Any], dtype: str) -> tuple[list[NDArray[Any]], tuple[Any, ...]]:
    """Its ids, which are the second column, with its later arrays; and its provenance.

    A column without a fixed size states its own.
    """
    sized = entry["column_sizes"].count(None)
    stated = iter(struct.unpack_from(f"<{sized}I", sample))
    ends = list(itertools.accumulate((size or next(stated) for size in entry["column_sizes"]), initial=4 * sized))
    _, ids, length, *more = (memoryview(sample)[start:end] for start, end in itertools.pairwise(ends))
    arrays = [_read_array(ids, dtype)]
    require(
        (ends[-1], int.from_bytes(length, "little")) == (len(sample), len(arrays[0])), "a sample's lengths disagree"
    )
    origin = []
    for cell, kind in zip(more, entry["column_encodings"][3:], strict=True):
        if kind.startswith("ndarray"):
            arrays.append(_read_array(cell, kind.removeprefix("ndarray:")))
        else:
            origin.append(json.loads(bytes(cell)) if kind == "json" else str(cell, "utf-8"))
    return arrays, tuple(origin)


def read(path: Place, dtype: str) -> Iterator[Rows]:
    entry, size = listed_entry(path, path.with_name("index.json")), status_of(path).size
    count, *starts = read_values(path, "<u4", 0, entry["samples"] + 2).tolist()
    require((count, starts[-1], size) == (entry["samples"], size, entry["raw_data"]["bytes"]), "index.json differs")
    require(((sizes := np.diff(starts)) > 0).all(), "its offsets do not rise")
    bounds = groups(sizes, TOKENS_AT_ONCE)
    with path.open("rb") as file:
        file.seek(starts[0])
        for lengths in np.split(sizes, bounds[1:-1]):
            samples, origins = zip(*(_read_row(file.read(length), entry, dtype) for length in lengths), strict=True)
            ids, *more = map(Tokens.stacked, zip(*samples, strict=True))
            columns = dict(zip(entry["column_names"][3:], more, strict=False))
            yield Rows(*ids, None, **columns, origins=origins.__iter__ if origins[0] else None)
