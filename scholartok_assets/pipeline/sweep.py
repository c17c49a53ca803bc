"""A sweep's variants on one held-out text. Each has its own too, but figures on different texts cannot be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.evaluation.heldout import HeldOut, encode_held_out
from scholartok_assets.evaluation.intervals import Bootstrap, Comparison
from scholartok_assets.evaluation.metrics import Measures, measure
from scholartok_assets.evaluation.winner import Verdict, find_winner
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.release.checksums import read_manifest
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.report.page import saving_text
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest
from scholartok_assets.util.text import size

Table = tuple[tuple[str, ...], list[tuple[str, ...]]]  # a header and rows


@dataclass(frozen=True)
class Standings:
    """Of one tokenizer of each variant."""

    candidates: Mapping[str, str]
    measures: dict[str, Measures]
    comparisons: dict[str, Comparison]  # against the first variant
    verdict: Verdict

    def by_source(self) -> Table:
        (_, first), *others = self.comparisons.items()
        rows = [(name, *map(saving_text, own.sources.values())) for name, own in others]
        return ("Saves, by source", *first.sources), rows if len(first.sources) > 1 else []


@dataclass(frozen=True)
class Sweep:
    keys: str
    releases: Mapping[str, StoredRelease]  # by variant
    failed: list[str]
    text: str  # which held-out text it is, in words
    digest: str
    selected: Standings
    # Where the variants select different candidates, that would hide what the swept setting does at one size.
    alike: dict[str, Standings]  # by a candidate that one of them has selected, and that all have

    @property
    def first(self) -> str:
        return next(iter(self.releases))

    def _table(self, standings: Standings) -> Table:
        rows = [
            (
                *(name, self.releases[name].version, standings.candidates[name]),
                *(f"{own.tokens:,}", f"{own.bytes_per_token:.3f}"),
                saving_text(standings.comparisons[name]) if name != self.first else "",
            )
            for name, own in standings.measures.items()
        ]
        header = self.keys, "Release", "Tokenizer", "Tokens", "Bytes/token", "Saves (95% interval)"
        return header, [*rows, *((name, "failed", "", "", "", "") for name in self.failed)]

    def told(self) -> list[str | Table]:
        """For the terminal and for MLflow."""
        amount = size(self.selected.measures[self.first].bytes)
        parts: list[str | Table] = [
            self.selected.verdict.reason,
            f"Each variant's selected tokenizer, on {self.text} ({amount}). Savings are against {self.first}.",
            self._table(self.selected),
            self.selected.by_source(),
        ]
        for candidate, standings in self.alike.items():
            parts += [f"They select different candidates, which is a part of those savings. With {candidate} for all:"]
            parts += [self._table(standings), standings.by_source()]
        return [part for part in parts if isinstance(part, str) or part[1]]


def _split(release: StoredRelease, name: str) -> Path:
    return Path(release.home.root, read_manifest(release.folder)["splits"][name])


def _standings(
    releases: Mapping[str, StoredRelease], candidates: Mapping[str, str], held_out: HeldOut, recipe: Recipe
) -> Standings:
    files: dict[str, TokenizerFile] = {name: releases[name].candidate(own) for name, own in candidates.items()}
    measures, counts = {}, {}
    for name, file in files.items():
        encoded = encode_held_out(file.read(), held_out.texts)
        measures[name] = measure(held_out, encoded, held_out.weights_percent, recipe.model.context)
        counts[name] = encoded.tokens.lengths
    bootstrap = Bootstrap.of(held_out.chunks, counts, recipe.seed)
    comparisons = {name: bootstrap.compare(next(iter(files)), name) for name in files}
    return Standings(candidates, measures, comparisons, find_winner(bootstrap, measures, recipe.selection))


def measure_together(recipe: Recipe, keys: str, made: Mapping[str, StoredRelease | None]) -> Sweep:
    """`made` is by variant, the recipe's own first, and has None for one that failed."""
    releases = {name: release for name, release in made.items() if release}
    name, first = next(iter(releases.items()))
    words = "the recipe's own held-out text" if name == next(iter(made)) else f"the held-out text of {name}"
    chunks = whole = HeldOut.read(_split(first, "validation")).chunks
    for train in {_split(release, "train") for release in releases.values()}:
        trained = HeldOut.read(train).chunks  # under other settings, a held-out chunk may have been training text
        chunks = chunks.filter(~pl.col("text").is_in(trained["text"].implode()))
    if chunks.is_empty():
        raise InputError("The variants cannot be compared: together they have trained on all of the held-out text.")
    if left_out := len(whole) - len(chunks):
        words += f", less {left_out:,} chunks that a variant has trained on"
    held_out, selected = HeldOut(chunks), {name: release.selection.selected for name, release in releases.items()}
    differing = dict.fromkeys(selected.values()) if len(set(selected.values())) > 1 else {}
    shared = [own for own in differing if all(own in release.evaluation.candidates for release in releases.values())]
    return Sweep(
        keys=keys,
        releases=releases,
        failed=[name for name in made if name not in releases],
        text=words,
        digest=digest(held_out.texts)[:12],
        selected=_standings(releases, selected, held_out, recipe),
        alike={own: _standings(releases, dict.fromkeys(releases, own), held_out, recipe) for own in shared},
    )
