"""The mixture: every sample cut to its quota, with no chunk twice and none in both splits."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sampling.chunks import ChunkWriter
from scholartok_assets.sampling.picks import Entries, Pool, distinct, each
from scholartok_assets.sampling.quotas import SLACK, parent_cap, quotas
from scholartok_assets.sampling.sample import Sample, draw_sample, totals
from scholartok_assets.sampling.shortfall import no_text, shortfall
from scholartok_assets.sampling.split import SPLITS, Split
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.drops import Drop
from scholartok_assets.sources.parallel import for_each_source
from scholartok_assets.util.records import Record, Summary
from scholartok_assets.util.text import size

log = logging.getLogger("scholartok")


@dataclass(frozen=True)
class MixtureSettings:
    """Every setting that the mixture depends on, besides its samples."""

    weights: tuple[tuple[str, str], ...]
    totals: dict[Split, int]
    shrink: bool
    drop_leaks: bool

    @classmethod
    def of(cls, recipe: Recipe) -> "MixtureSettings":
        weights = tuple((name, str(weight)) for name, weight in recipe.weights.items())
        return cls(weights, totals(recipe), recipe.on_shortfall == "shrink", recipe.leakage.drop)


class SplitCounts(Record):
    """One source's share of one split."""

    quota: int
    bytes: int
    chunks: int
    documents: int
    parents: int
    largest_parent_bytes: int
    digest: str

    @property
    def too_few_parents(self) -> bool:
        return self.largest_parent_bytes > parent_cap(self.quota)


class SourceCounts(Record):
    """Every scanned row of a source: `scanned` is `used` plus the drops."""

    scanned: int
    used: int
    drops: dict[str, int]
    parents_from: dict[str, int]
    train: SplitCounts
    validation: SplitCounts
    files: int
    files_read: int

    def of(self, split: Split) -> SplitCounts:
        return self.train if split == "train" else self.validation


class Mixture(Summary):
    settings: MixtureSettings
    seed: int
    sources: dict[str, SourceCounts]
    checks: dict[str, bool]

    def path(self, split: Split) -> Path:
        return self.folder / f"{split}.parquet"

    def counts(self, split: Split) -> dict[str, SplitCounts]:
        return {name: counts.of(split) for name, counts in self.sources.items()}

    def bytes(self, split: Split) -> int:
        return sum(counts.bytes for counts in self.counts(split).values())

    @property
    def notices(self) -> list[str]:
        """Where the mixture is smaller than the recipe asks for."""
        return [
            f"The {split} split was shrunk from {size(asked)} to {size(self.bytes(split))}."
            for split, asked in self.settings.totals.items()
            if sum(counts.quota for counts in self.counts(split).values()) < asked
        ]

    @property
    def lopsided(self) -> list[str]:
        """The sources with so few parents that one gives over a tenth of a quota."""
        return [
            name for name, own in self.sources.items() if own.train.too_few_parents or own.validation.too_few_parents
        ]


class _SpareExhaustedError(Exception):
    """Duplicates used up these samples' spare, though their sources have more to give."""

    def __init__(self, sources: list[str]) -> None:
        self.sources = sources


def _size(picks: Entries) -> int:
    return int(picks["bytes"].sum())


def _fill_split(
    split: Split,
    pools: Mapping[str, Pool],
    samples: Mapping[str, Sample],
    settings: MixtureSettings,
    held_out: set[bytes],
) -> tuple[dict[str, Entries], dict[str, int]]:
    weights = {name: Fraction(weight) for name, weight in settings.weights}
    total = settings.totals[split]
    while True:
        shares, taken, picks = quotas(total, weights), set(held_out), {}
        for name, quota in shares.items():
            picks[name] = pools[name].pick(quota, taken)
            taken.update(picks[name]["text"].tolist())
        short = {name: found for name, quota in shares.items() if (found := _size(picks[name])) < quota - SLACK}
        if not short:
            return picks, shares
        if has_more := [name for name in short if samples[name].stopped == "full"]:
            raise _SpareExhaustedError(has_more)
        if settings.shrink and (empty := {name: samples[name] for name, found in short.items() if not found}):
            raise no_text(split, empty)
        total = min(total - 1, *(int(found / weights[name]) for name, found in short.items()))
        if not settings.shrink or not total:
            raise shortfall(split, short, shares, samples)


def _write_source(writer: ChunkWriter, source: str, pool: Pool, picks: Entries, quota: int) -> SplitCounts:
    by_parent: Counter[str] = Counter()
    content = hashlib.sha256()
    for chunk in pool.chunks(picks):
        writer.add(chunk, source)
        by_parent[chunk.parent] += len(chunk.text)
        content.update(f"{len(chunk.parent)}:{chunk.parent}{len(chunk.text)}:".encode())
        content.update(chunk.text)
    return SplitCounts(
        quota=quota,
        bytes=by_parent.total(),
        chunks=len(picks),
        documents=len(np.unique(picks["row"])),
        parents=len(by_parent),
        largest_parent_bytes=max(by_parent.values(), default=0),
        digest=content.hexdigest(),
    )


def check_splits(
    picks: Mapping[Split, Mapping[str, Entries]], shares: Mapping[Split, Mapping[str, int]]
) -> dict[str, bool]:
    return {
        "quotas": all(
            0 <= quota - _size(picks[split][name]) <= SLACK for split in SPLITS for name, quota in shares[split].items()
        ),
        "disjoint": all(
            held_out.isdisjoint(own[field].tolist())
            for field in ("parent", "text")
            for held_out in [distinct(picks["validation"].values(), field)]
            for own in picks["train"].values()
        ),
    }


def _leaks(validation: Path, samples: Mapping[str, Sample], pools: Mapping[str, Pool]) -> set[bytes]:
    from scholartok_assets.sampling.overlap import find_matches  # numba is loaded only on request

    matches = find_matches(validation, [sample.path("train") for sample in samples.values()])
    spares = np.concatenate([pool.entries["text"] for pool in pools.values()])
    return set(spares[[index for match in matches for index in match.training]].tolist())


def _mix(samples: Mapping[str, Sample], settings: MixtureSettings, folder: Path) -> Mixture:
    """The held-out split is settled first and alone; what it holds then leaves training."""
    pools = {split: {name: Pool(sample.path(split)) for name, sample in samples.items()} for split in SPLITS}
    picks: dict[Split, dict[str, Entries]] = {}
    shares: dict[Split, dict[str, int]] = {}

    def settle(split: Split, taken: set[bytes]) -> dict[str, SplitCounts]:
        picks[split], shares[split] = _fill_split(split, pools[split], samples, settings, taken)
        with closing(ChunkWriter(folder / f"{split}.parquet")) as writer:
            return {
                name: _write_source(writer, name, pools[split][name], own, shares[split][name])
                for name, own in picks[split].items()
            }

    validation = settle("validation", set())
    held_out = distinct(picks["validation"].values()) | distinct(
        pool.entries[np.isin(pool.entries["row"], picks["validation"][name]["row"])]
        for name, pool in pools["validation"].items()
    )
    leaks = _leaks(folder / "validation.parquet", samples, pools["train"]) if settings.drop_leaks else set()
    train = settle("train", held_out | leaks)
    taken = distinct(picks["train"].values())
    taken |= held_out

    sources = {}
    for name, sample in samples.items():
        used = {row for split in SPLITS for row in picks[split][name]["row"].tolist()}
        unused = {
            row: Drop.DUPLICATE if text in taken else Drop.NEAR_DUPLICATE if text in leaks else Drop.QUOTA_FULL
            for split in SPLITS
            for text, row in each(pools[split][name].entries[["text", "row"]])
            if row not in used
        }
        sources[name] = SourceCounts(
            scanned=sample.scanned,
            used=len(used),
            drops=dict(sorted((Counter(sample.drops) + Counter(map(str, unused.values()))).items())),
            parents_from=sample.parents_from,
            train=train[name],
            validation=validation[name],
            files=sample.files,
            files_read=sample.files_read,
        )
    seed = next(iter(samples.values())).settings.seed
    return Mixture(folder=folder, settings=settings, seed=seed, sources=sources, checks=check_splits(picks, shares))


def mix_samples(
    samples: Mapping[str, Sample], pins: Mapping[str, Pin], settings: MixtureSettings, folder: Path
) -> Mixture:
    """Where duplicates use up a sample's spare text, its source is read further."""
    samples = dict(samples)
    with TemporaryDirectory(dir=folder) as scratch:

        def read_further(name: str) -> Sample:
            log.info("%s: duplicates used up its spare text; reading further", name)
            before = samples[name].settings
            more = replace(before, spare_percent=5 * before.spare_percent)
            return draw_sample(pins[name], more, Path(mkdtemp(dir=scratch)))

        while True:
            try:
                return _mix(samples, settings, folder)
            except _SpareExhaustedError as short:
                samples |= for_each_source(short.sources, read_further)
