"""A part is an encoded block: a data file of Arrow batches, and its commit record.

A batch holds documents of one source and split. The part's index has a row for each document, in the batches' order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from scholartok_assets.corpus.encode.fidelity import Fidelity
from scholartok_assets.corpus.encode.splits import InputSplit
from scholartok_assets.corpus.plan import TRAIN, Plan
from scholartok_assets.corpus.tokenizers import CorpusTokenizer
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.storage.data_files import ByteRange
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.records import Record, digest

PARTS_VERSION = 7
BYTES_A_TOKEN = 4
BLOCK_BYTES = 8 << 20  # of text in a part, which is about the work that a kill costs each worker
SHUFFLED_BATCH_TOKENS = 32 << 10
ORDERED_BATCH_TOKENS = 1 << 20
HELD_OUT_SEED = 0


class FileCounts(NamedTuple):
    """What a part has of one file."""

    source: str
    name: str  # within its source
    rows: int
    documents: int
    drops: dict[str, int]
    notes: dict[str, int]  # of conversations: their unused fields, and the thoughts that the template forgets


class Origin(NamedTuple):
    """Where a part's documents of one file come from."""

    source: str
    file: str
    rows_before: int  # in earlier parts, if the part's own are counted from its beginning
    by_byte: bool  # whether its positions are offsets. Under a spread scan, nobody knows a line's number
    has_conversations: bool

    def name(self, document_id: str | None, position: int) -> str:
        place = f"at byte {position:,}" if self.by_byte else self.rows_before + position
        return document_id or f"{self.file}:{place}"


class Batch(NamedTuple):
    file: int  # the number within the part of its first document's file
    split: int
    documents: int
    tokens: int
    offset: int
    size: int
    checksum: int

    @property
    def byte_range(self) -> ByteRange:
        return ByteRange(self.offset, self.size, self.checksum)


class Part(Record):
    files: list[FileCounts]
    fields: str  # see `fields_key`
    batches: list[Batch]
    index: ByteRange
    lots: tuple[float, float]
    last: bool  # of its input split
    input_bytes: int
    fast: list[bool]  # by tokenizer
    fidelity: dict[str, dict[str, Fidelity]] = {}  # by source, and by each tokenizer that may lose text


def fields_key(reading: ReadOptions) -> str:
    """Of what is read from a file, however the file is spelled."""
    return digest(replace(reading.without_limits, encoding=None, quoting=None))[:20]


def ids_column(tokenizer: int) -> str:
    return f"ids {tokenizer}"


def tokens_column(tokenizer: int) -> str:
    """The first tokenizer's are those that are counted and budgeted."""
    return f"tokens {tokenizer}" if tokenizer else "tokens"


def tokens_columns(plan: Plan) -> list[str]:
    return list(map(tokens_column, range(len(plan.tokenizers))))


def ids_fields(tokenizers: Sequence[CorpusTokenizer]) -> list[tuple[str, pa.DataType]]:
    return [(ids_column(n), pa.list_(pa.type_for_alias(one.part_dtype))) for n, one in enumerate(tokenizers)]


@dataclass(frozen=True)
class Encoding:
    """All that an encoding task knows of the plan."""

    scratch: Place  # which has the tokenizers
    folder: Place
    distrust: Place  # exists once the fast encoder has failed a sample. Its parts are then not used
    tokenizers: list[CorpusTokenizer]
    held_out: tuple[float, float] | None
    seed: int | None  # of the lots, if only the lowest are wanted
    spread: bool
    block_bytes: int
    batch_tokens: int
    indexes_parents: bool
    only_held_out: bool = False  # whether it passes over all other documents
    fast: bool = True  # until the fast encoder has failed a sample

    @classmethod
    def of(cls, plan: Plan, scratch: Place) -> "Encoding":
        """Its folder is named after all that parts depend on, besides their input."""
        batch_tokens = ORDERED_BATCH_TOKENS if plan.shuffle_seed is None else SHUFFLED_BATCH_TOKENS
        settings: dict[str, Any] = {
            "held_out": (0, 0) if plan.validation_tokens else plan.held_out,  # see `held_out.py`
            "seed": plan.budget.seed if plan.budget else None,
            "spread": bool(plan.budget and plan.budget.spread),
            "block_bytes": min(BLOCK_BYTES, BYTES_A_TOKEN * plan.shard_tokens),
            "batch_tokens": min(batch_tokens, plan.shard_tokens // 8),
            "indexes_parents": bool(plan.validation_tokens),
        }
        ids = [(one.name, one.sha256) for one in plan.tokenizers]
        templates = [
            (one.chat_templates, one.template_options, one.markers, one.roles) for one in plan.tokenizers if one.markers
        ]
        folder = (plan.keep_parts or scratch) / f"parts-{digest(PARTS_VERSION, ids, templates, settings)[:20]}"
        return cls(scratch, folder, folder / "distrust", plan.tokenizers, **settings)

    def for_held_out(self, percents: tuple[float, float]) -> "Encoding":
        """One whose lots depend on no setting of the mix."""
        own: dict[str, Any] = {"seed": HELD_OUT_SEED, "spread": True, "block_bytes": BLOCK_BYTES}
        folder = self.folder / f"held-out-{digest(percents)[:8]}"
        return replace(self, folder=folder, held_out=percents, only_held_out=True, **own)

    def wanted_tokens(self, part: Part) -> int:
        """Those that a source is read for."""
        return sum(batch.tokens for batch in part.batches if self.only_held_out or batch.split == TRAIN)

    def path(self, split: InputSplit, number: int) -> Place:
        return self.folder / f"{split.key}-{number}{'' if self.fast else '-slow'}.bin"

    @property
    def schema(self) -> pa.Schema:
        """Of a batch. `file` is a number within the part, and `position` a row's place in that file."""
        places = [("id", pa.string()), ("file", pa.int32()), ("position", pa.int64())]
        return pa.schema([*places, *ids_fields(self.tokenizers)])

    @property
    def index_schema(self) -> pa.Schema:
        counts = ["bytes", "learned", *map(tokens_column, range(len(self.tokenizers)))]
        others = [("file", pa.int32()), ("hash high", pa.uint64()), ("hash low", pa.uint64()), ("lot", pa.float32())]
        parents = [("parent", pa.uint64())] if self.indexes_parents else []
        return pa.schema([*others, *((name, pa.uint32()) for name in counts), *parents])
