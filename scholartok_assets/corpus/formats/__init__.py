"""One module for each output format, with its writer and an independent reader."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from scholartok_assets.corpus.formats import arrow, llmc, mds, megatron, nanogpt, nanotron, parquet
from scholartok_assets.corpus.formats.folder import Folder
from scholartok_assets.corpus.formats.reading import Rows
from scholartok_assets.corpus.formats.shard import Batch, Shard
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.recipe.schema import OutputFormat
from scholartok_assets.storage.paths import Place


class Format(NamedTuple):
    name_of: Callable[[Shard], PurePosixPath]  # the file that holds a shard's tokens
    write: Callable[[Shard, Iterable[Batch], Folder], None]
    read: Callable[[Place, str], Iterator[Rows]]  # given the tokenizer's integer type
    finish: Callable[[Sequence[Shard], Folder, Plan], None] | None = None  # writes what describes all shards


FORMATS: dict[OutputFormat, Format] = {
    "parquet": Format(parquet.name_of, parquet.write, parquet.read),
    "arrow": Format(arrow.name_of, arrow.write, arrow.read, arrow.finish),
    "nanogpt": Format(nanogpt.name_of, nanogpt.write, nanogpt.read, nanogpt.finish),
    "llmc": Format(llmc.name_of, llmc.write, llmc.read),
    "megatron": Format(megatron.name_of, megatron.write, megatron.read),
    "nanotron": Format(nanotron.name_of, nanotron.write, nanotron.read),
    "mds": Format(mds.name_of, mds.write, mds.read, mds.finish),
}
