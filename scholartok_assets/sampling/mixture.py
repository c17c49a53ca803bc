"""The mixture: every sample cut to its quota, with no chunk twice and none in both splits."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sampling.chunks import Chunk, cut, read_chunks, write_chunks
from scholartok_assets.sampling.quotas import parent_cap, quotas
from scholartok_assets.sampling.sample import Scan, read_scan, totals
from scholartok_assets.sampling.split import SPLITS, Split
from scholartok_assets.sources.documents import Drop
from scholartok_assets.store import Record, Step, digest, write_json
from scholartok_assets.text import named_counts

MIXTURE = Step("mixture", 1)
SLACK = 3  # bytes: the most that cutting at a character can lose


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

    def of(self, split: Split) -> SplitCounts:
        return self.train if split == "train" else self.validation


class Mixture(Record):
    sources: dict[str, SourceCounts]
    checks: dict[str, bool]

    def bytes(self, split: Split) -> int:
        return sum(counts.of(split).bytes for counts in self.sources.values())

    def digest(self, split: Split) -> str:
        """Of the split's content, whatever settings led to it."""
        return digest([(name, counts.of(split).digest) for name, counts in self.sources.items()])


class SpareExhaustedError(Exception):
    """Duplicates used up these samples' spare, though their sources have more to give."""

    def __init__(self, sources: list[str]) -> None:
        self.sources = sources


def fill(chunks: Sequence[Chunk], quota: int, taken: set[bytes]) -> list[Chunk]:
    """Chunks in scan order, up to the quota, under the lowest cap on a parent that lets them fill it."""
    cap = parent_cap(quota)
    while True:
        picked: dict[bytes, Chunk] = {}
        by_parent: Counter[str] = Counter()
        room = quota
        for chunk in chunks:
            text = cut(chunk.text, min(room, cap - by_parent[chunk.parent]))
            if text and chunk.text not in taken and text not in taken and text not in picked:
                picked[text] = chunk._replace(text=text)
                by_parent[chunk.parent] += len(text)
                room -= len(text)
                if room <= SLACK and len(text) < len(chunk.text):
                    break
        if room <= SLACK or cap >= quota:
            return list(picked.values())
        cap += cap // 20 + 1


def _size(chunks: Sequence[Chunk]) -> int:
    return sum(len(chunk.text) for chunk in chunks)


def _shortfall(name: str, split: Split, found: int, quota: int, scan: Scan) -> str:
    lost = f" ({scan.bytes[split] - found:,} more were duplicates)" if scan.bytes[split] > found else ""
    end = "stopped at `max_scanned_documents_per_source`" if scan.stopped == "limit" else "read every file"
    return (
        f"Source {name} cannot fill its {split} quota: found {found:,} of {quota:,} bytes{lost}. "
        f"The scan {end}, {scan.scanned:,} rows; dropped: {named_counts(scan.drops)}."
    )


def _nothing(name: str, split: Split, scan: Scan) -> str:
    return (
        f"Source {name} has no text for its {split} quota: found 0 bytes in {scan.scanned:,} rows; dropped: "
        f"{named_counts(scan.drops)}. "
        "Documents are split by parent, and one parent in ten is held out, so a source needs a few dozen. "
        "Add documents, name a finer `parent_field`, or cut large text files into several: split -C 20k FILE part-"
    )


def _ways_out(split: Split) -> str:
    total = "training_utf8_bytes" if split == "train" else "validation_utf8_bytes"
    return (
        f"Ways out: lower `{total}` or the source's `weight_percent`; add `files`; raise `max_chunks_per_document` or "
        "`max_scanned_documents_per_source`; or set `on_shortfall: shrink` to scale every quota down alike."
    )


def _fill_split(
    split: Split,
    pools: Mapping[str, Sequence[Chunk]],
    scans: Mapping[str, Scan],
    settings: MixtureSettings,
    held_out: set[bytes],
) -> tuple[dict[str, list[Chunk]], dict[str, int]]:
    weights = {name: Fraction(weight) for name, weight in settings.weights}
    total = settings.totals[split]
    while True:
        shares, taken, picks = quotas(total, weights), set(held_out), {}
        for name, quota in shares.items():
            picks[name] = fill(pools[name], quota, taken)
            taken.update(chunk.text for chunk in picks[name])
        short = {name: found for name, quota in shares.items() if (found := _size(picks[name])) < quota - SLACK}
        if not short:
            return picks, shares
        if has_more := [name for name in short if scans[name].stopped == "full"]:
            raise SpareExhaustedError(has_more)
        if settings.shrink and (empty := [name for name, found in short.items() if not found]):
            raise InputError("\n".join(_nothing(name, split, scans[name]) for name in empty))
        total = min(total - 1, *(int(found / weights[name]) for name, found in short.items()))
        if not settings.shrink or not total:
            lines = [_shortfall(name, split, found, shares[name], scans[name]) for name, found in short.items()]
            lines += [_nothing(name, split, scans[name]) for name, found in short.items() if not found]
            raise InputError("\n".join([*lines, _ways_out(split)]))


def _counts(chunks: Sequence[Chunk], quota: int) -> SplitCounts:
    by_parent: Counter[str] = Counter()
    content = hashlib.sha256()
    for chunk in chunks:
        by_parent[chunk.parent] += len(chunk.text)
        content.update(f"{len(chunk.parent)}:{chunk.parent}{len(chunk.text)}:".encode())
        content.update(chunk.text)
    return SplitCounts(
        quota=quota,
        bytes=by_parent.total(),
        chunks=len(chunks),
        documents=len({chunk.row for chunk in chunks}),
        parents=len(by_parent),
        largest_parent_bytes=max(by_parent.values(), default=0),
        digest=content.hexdigest(),
    )


def check_splits(
    picks: Mapping[Split, Mapping[str, Sequence[Chunk]]], shares: Mapping[Split, Mapping[str, int]]
) -> dict[str, bool]:
    train, held_out = (
        [chunk for chunks in picks[split].values() for chunk in chunks] for split in ("train", "validation")
    )
    return {
        "quotas": all(
            0 <= quota - _size(picks[split][name]) <= SLACK for split in SPLITS for name, quota in shares[split].items()
        ),
        "disjoint": {chunk.parent for chunk in held_out}.isdisjoint(chunk.parent for chunk in train)
        and {chunk.text for chunk in held_out}.isdisjoint(chunk.text for chunk in train),
    }


def mix_samples(
    samples: Mapping[str, Path], settings: MixtureSettings, folder: Path, *, can_read_on: bool = True
) -> None:
    """The held-out split is settled first and alone; what it holds then leaves training."""
    scans = {name: read_scan(path) for name, path in samples.items()}
    if not can_read_on:
        scans = {name: scan.model_copy(update={"stopped": "exhausted"}) for name, scan in scans.items()}
    pools = {
        split: {name: read_chunks(path / f"{split}.parquet") for name, path in samples.items()} for split in SPLITS
    }
    picks: dict[Split, dict[str, list[Chunk]]] = {}
    shares: dict[Split, dict[str, int]] = {}
    picks["validation"], shares["validation"] = _fill_split("validation", pools["validation"], scans, settings, set())
    write_chunks(folder / "validation.parquet", picks["validation"])

    rows = {(name, chunk.row) for name, chunks in picks["validation"].items() for chunk in chunks}
    held_out = {chunk.text for chunks in picks["validation"].values() for chunk in chunks}
    held_out |= {
        chunk.text for name, chunks in pools["validation"].items() for chunk in chunks if (name, chunk.row) in rows
    }
    leaks: set[bytes] = set()
    if settings.drop_leaks:
        from scholartok_assets.sampling.overlap import find_matches  # numba is loaded only on request

        spares = [chunk.text for chunks in pools["train"].values() for chunk in chunks]
        matches = find_matches(folder / "validation.parquet", [path / "train.parquet" for path in samples.values()])
        leaks = {spares[index] for match in matches for index in match.training}
    picks["train"], shares["train"] = _fill_split("train", pools["train"], scans, settings, held_out | leaks)
    write_chunks(folder / "train.parquet", picks["train"])

    taken = held_out | {chunk.text for chunks in picks["train"].values() for chunk in chunks}
    sources = {}
    for name, scan in scans.items():
        used = {chunk.row for split in SPLITS for chunk in picks[split][name]}
        unused = {
            chunk.row: Drop.DUPLICATE
            if chunk.text in taken
            else Drop.NEAR_DUPLICATE
            if chunk.text in leaks
            else Drop.QUOTA_FULL
            for split in SPLITS
            for chunk in pools[split][name]
            if chunk.row not in used
        }
        sources[name] = SourceCounts(
            scanned=scan.scanned,
            used=len(used),
            drops=dict(sorted((Counter(scan.drops) + Counter(map(str, unused.values()))).items())),
            parents_from=scan.parents_from,
            train=_counts(picks["train"][name], shares["train"][name]),
            validation=_counts(picks["validation"][name], shares["validation"][name]),
        )
    write_json(folder / "mixture.json", Mixture(sources=sources, checks=check_splits(picks, shares)))


def read_mixture(folder: Path) -> Mixture:
    return Mixture.model_validate_json((folder / "mixture.json").read_bytes())
