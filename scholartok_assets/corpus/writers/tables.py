"""What Parquet and Arrow datasets have in common: their columns, and their sizes as `datasets` counts them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from scholartok_assets.arrays import lists, numbers
from scholartok_assets.corpus.shards import Shard


def schema_of(shard: Shard) -> pa.Schema:
    return pa.schema(
        [("input_ids", pa.list_(pa.type_for_alias(shard.dtype))), *([] if shard.output.pack else [("uid", pa.int64())])]
    )


def record_batches(shard: Shard) -> Iterator[pa.RecordBatch]:
    schema = schema_of(shard)
    for batch in shard.batches():
        yield pa.RecordBatch.from_arrays([lists(*batch.tokens), numbers(batch.uids)][: len(schema)], schema=schema)


def split_size(shards: Sequence[Shard]) -> dict[str, int]:
    rows, tokens = sum(len(shard.rows) for shard in shards), sum(len(shard.tokens) for shard in shards)
    per_row = 4 if shards[0].output.pack else 12  # a list's offset, and the uid
    return {"num_bytes": np.dtype(shards[0].dtype).itemsize * tokens + per_row * rows, "num_examples": rows}
