"""A Hub-ready Parquet dataset with one config for each tokenizer, as its card describes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow.parquet as pq

from scholartok_assets.corpus.formats.folder import Folder
from scholartok_assets.corpus.formats.reading import Rows, table_rows
from scholartok_assets.corpus.formats.shard import Batch, Shard, by_tokenizer_and_split
from scholartok_assets.corpus.formats.tables import columns_of, record_batches, schema_of, split_size
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import digest


class Config(NamedTuple):
    """As a card's front matter has it, under `dataset_info` and under `configs`."""

    info: Mapping[str, object]
    files: Mapping[str, object]


def _prefix(shard: Shard) -> str:
    return f"{'data' if shard.output.pack and not shard.has_configs else shard.tokenizer.name}/{shard.split}"


def name_of(shard: Shard) -> PurePosixPath:
    return PurePosixPath(f"{_prefix(shard)}-{shard.numbered}.parquet")


def write(shard: Shard, batches: Iterable[Batch], folder: Folder) -> None:
    # zstd without a dictionary takes 1.3 bytes a token, where the default takes 1.8.
    with (
        folder.create(name_of(shard)) as file,
        pq.ParquetWriter(
            file,
            schema_of(shard),
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_batch_size=1 << 16,
        ) as writer,
    ):
        for batch in record_batches(shard, batches):
            writer.write_batch(batch)


def configs_of(shards: Sequence[Shard], folder: Folder, within: str = "", prefix: str = "") -> Iterator[Config]:
    """For a card. `within` leads from it to the folder, and `prefix` goes before the configs' names."""
    for tokenizer, splits in by_tokenizer_and_split(shards).items():
        config, name = [shard for split in splits.values() for shard in split], prefix + tokenizer
        sizes = {split: split_size(members) for split, members in splits.items()}
        files = [folder.written(name_of(shard)) for shard in config]
        # Without this hash, `load_dataset` would serve its cached, older tokens when the files change.
        content = digest([file.sha256 for file in files])[:16]
        columns = columns_of(config[0]).items()
        info = {
            "config_name": name,
            "features": [{"name": key, "sequence" if kind.is_list else "dtype": kind.dtype} for key, kind in columns],
            "splits": [{"name": split, **size} for split, size in sizes.items()],
            "download_size": sum(file.size for file in files),
            "dataset_size": sum(size["num_bytes"] for size in sizes.values()),
        }
        paths = [{"split": split, "path": f"{within}{_prefix(members[0])}-*"} for split, members in splits.items()]
        description = f"Tokenizer {config[0].tokenizer.sha256[:16]}, content {content}"
        yield Config(info, {"config_name": name, "description": description, "data_files": paths})


def read(path: Place, _: str) -> Iterator[Rows]:
    with path.open("rb") as opened, pq.ParquetFile(opened) as file:
        for group in range(file.num_row_groups):
            yield from table_rows(file.read_row_group(group, use_threads=False).to_batches())
