"""One source's sample: enough chunks for its two quotas, with some to spare. It knows no other source."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sampling.chunks import Chunk, ChunkWriter, fingerprint, spans
from scholartok_assets.sampling.quotas import parent_cap, quotas
from scholartok_assets.sampling.split import SPLITS, Split, split_of
from scholartok_assets.sources.condition_check import keeps_nothing
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.documents import Document, stated_licenses
from scholartok_assets.sources.drops import Drop, Dropped, by_cause
from scholartok_assets.sources.losses import large_loss
from scholartok_assets.sources.parallel import current_task
from scholartok_assets.sources.scan import scan
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import Summary
from scholartok_assets.util.text import size

log = logging.getLogger("scholartok")
SPARE_PERCENT = 15  # refills what the mixture drops as duplicates of other sources


@dataclass(frozen=True)
class SampleSettings:
    """Every setting that a sample depends on."""

    quotas: dict[Split, int]
    seed: int
    chunk_characters: int
    chunks_per_document: int
    document_characters: int
    scan_limit: int
    spread: bool
    spare_percent: int = SPARE_PERCENT

    @classmethod
    def of(cls, recipe: Recipe, source: str) -> "SampleSettings":
        return cls(
            {split: quotas(total, recipe.weights)[source] for split, total in totals(recipe).items()},
            recipe.seed,
            recipe.max_chunk_characters,
            recipe.max_chunks_per_document,
            recipe.max_document_characters,
            recipe.max_scanned_documents_per_source,
            recipe.scan == "spread",
        )


def totals(recipe: Recipe) -> dict[Split, int]:
    return {"validation": recipe.validation_utf8_bytes, "train": recipe.training_utf8_bytes}


class Sample(Summary):
    """What became of the rows that were read: `scanned` is `kept` plus the drops."""

    settings: SampleSettings
    scanned: int
    kept: int
    drops: dict[str, int]
    bytes: dict[Split, int]
    parents_from: dict[str, int]
    stopped: Literal["full", "exhausted", "limit"]
    files: int = 0
    files_read: int = 0  # those of which a row was scanned
    licenses: dict[str, int] = {}  # as the rows state them, if the filter dropped nearly all

    def path(self, split: Split) -> Path:
        return self.folder / f"{split}.parquet"


class _Pool:
    """One split's chunks. Bytes past a parent's cap do not fill it; they are kept in case parents prove too few."""

    def __init__(self, quota: int, settings: SampleSettings, writer: ChunkWriter) -> None:
        self.writer = writer
        self.cap = parent_cap(quota)
        self.target = quota + -(-quota * settings.spare_percent // 100)
        self.fingerprints: set[bytes] = set()
        self.by_parent: Counter[str] = Counter()
        self.filled = 0

    @property
    def full(self) -> bool:
        return self.filled >= self.target

    def add(self, chunk: Chunk) -> None:
        held = self.by_parent[chunk.parent]
        self.writer.add(chunk)
        self.by_parent[chunk.parent] += len(chunk.text)
        self.filled += min(held + len(chunk.text), self.cap) - min(held, self.cap)

    def offer(self, document: Document, row: int, settings: SampleSettings) -> Drop | None:
        if self.full:
            return Drop.QUOTA_FULL
        if self.by_parent[document.parent] >= self.target:
            return Drop.PARENT_FULL
        before = len(self.fingerprints)
        salt = f"{settings.seed}:{document.parent}"
        for start, end in spans(len(document.text), settings.chunk_characters, settings.chunks_per_document, salt):
            if (own := fingerprint(text := document.text[start:end].encode())) not in self.fingerprints:
                self.fingerprints.add(own)
                self.add(Chunk(document.parent, document.id, text, row))
        return None if len(self.fingerprints) > before else Drop.DUPLICATE


def _fill_pools(
    items: Iterable[Document | Dropped],
    pools: Mapping[Split, _Pool],
    settings: SampleSettings,
    progress: Callable[[int, float], None],
) -> Sample:
    """Read until both pools are full. The held-out pool never looks at the training pool, so it ignores its size."""
    drops: Counter[str] = Counter()
    parents_from: Counter[str] = Counter()
    scanned = 0
    stopped: Literal["full", "exhausted", "limit"] = "exhausted"
    for scanned, item in enumerate(items, 1):
        drop: Dropped | None
        if isinstance(item, Dropped):
            drop = item
        elif len(item.text) > settings.document_characters:
            drop = Drop.TOO_LONG
        else:
            parents_from[item.parent_from] += 1
            drop = pools[split].offer(item, scanned, settings) if (split := split_of(item.parent)) else Drop.EXCLUDED
        if drop:
            drops[drop] += 1
        share = min(pool.filled / pool.target if pool.target else 1 for pool in pools.values())
        progress(scanned, share)
        if share >= 1 or scanned >= settings.scan_limit:
            stopped = "full" if share >= 1 else "limit"
            break
    return Sample(
        settings=settings,
        scanned=scanned,
        kept=scanned - drops.total(),
        drops=dict(sorted(drops.items())),
        bytes={split: pool.by_parent.total() for split, pool in pools.items()},
        parents_from=parents_from,
        stopped=stopped,
    )


def draw_sample(pin: Pin, settings: SampleSettings, folder: Path) -> Sample:
    """To be called within `for_each_source`."""
    task, took_part = current_task(), set[str]()
    with ExitStack() as stack:
        writers = {s: stack.enter_context(closing(ChunkWriter(folder / f"{s}.parquet", rows=True))) for s in SPLITS}
        pools = {split: _Pool(settings.quotas[split], settings, writer) for split, writer in writers.items()}
        items = stack.enter_context(closing(scan(pin, settings.seed, spread=settings.spread, took_part=took_part)))
        drawn = _fill_pools(items, pools, settings, task.progress)
    files = {"files": len(pin.files), "files_read": len(took_part)}
    read = [file for file in pin.files if file.name in took_part]
    if loss := large_loss(drawn.drops, drawn.scanned, read, pin.reading):
        raise InputError(loss)
    if drawn.scanned and drawn.drops.get(Drop.FILTERED) == drawn.scanned:
        raise InputError(keeps_nothing(pin.files, pin.reading))
    drawn = drawn.model_copy(update={"folder": folder, "drops": by_cause(drawn.drops), **files})
    if drawn.drops.get(Drop.LICENSE, 0) > 0.9 * drawn.scanned:
        drawn = drawn.model_copy(update={"licenses": stated_licenses(pin.files, pin.reading)})
    log.info("%s: sampled %s from %s rows", task.source, size(sum(drawn.bytes.values())), f"{drawn.scanned:,}")
    return drawn
