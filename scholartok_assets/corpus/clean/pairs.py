"""Dropped documents with the texts that they were dropped for: counted by their sources, and a few of them quoted."""

import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.causes import COPY, NEAR_COPY
from scholartok_assets.corpus.clean.evidence import Evidence
from scholartok_assets.corpus.encode.encoder import plain_encoder
from scholartok_assets.util.records import Record

EXAMPLES, MOST_EXAMPLES = 4, 60  # for each source and cause, and in all
MOST_OVERLAPS = 100
SEARCHED, QUOTED, LEAD = 20_000, 700, 120  # tokens of a document; characters of those; and of those before the point
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]{1,40}")
_RUN = 4  # words


class Overlap(NamedTuple):
    source: str
    other: str
    cause: str  # empty for exact copies that are kept
    documents: int


class Quotation(Record):
    source: str
    document: str
    passage: list[tuple[str, bool]]  # stretches of it, each with whether the other text has it too


class Example(Record):
    cause: str
    similarity: float | None
    dropped: Quotation
    other: Quotation


def _shared(text: str, other: str) -> list[bool]:
    """For each character, whether it lies in a run of words that both have."""
    words, theirs = list(_WORD.finditer(text)), [word.lower() for word in _WORD.findall(other)]
    own, run = [word[0].lower() for word in words], min(_RUN, len(words), len(theirs))
    runs, shared = {tuple(theirs[n : n + run]) for n in range(len(theirs))}, [text == other] * len(text)
    for first in range(len(words) - run + 1 if run else 0):
        if tuple(own[first : first + run]) in runs:
            start, end = (
                words[first].start() if first else 0,
                words[first + run].start() if first + run < len(words) else len(text),
            )
            shared[start:end] = [True] * (end - start)
    return shared


def _passage(text: str, other: str, *, at_a_difference: bool) -> list[tuple[str, bool]]:
    shared, wanted = _shared(text, other), not at_a_difference
    start = max(shared.index(wanted) - LEAD, 0) if wanted in shared else 0
    end = min(start + QUOTED, len(text))
    cuts = [start, *(at for at in range(start + 1, end) if shared[at] != shared[at - 1]), end]
    stretches = [(text[a:b], shared[a]) for a, b in itertools.pairwise(cuts) if a < b]
    return [("…", False)] * (start > 0) + stretches + [("…", False)] * (end < len(text))


class Pairs:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._index = evidence, evidence.index
        self._counts = Counter[tuple[int, int, str]]()
        kinds = {"source": pl.Int64, "cause": pl.String, "similarity": pl.Float32, "document": pl.Int64}
        self._examples = pl.DataFrame(schema=kinds | {"other": pl.Int64})

    def add(self, cause: str, drops: pl.DataFrame) -> None:
        """Of near copies, the least similar are quoted, since those show whether the threshold is right."""
        if "other" not in drops.columns or drops.is_empty():
            return
        sources, (documents, others) = self._index.batches["source"], drops.select("document", "other").to_numpy().T
        pairs = drops.with_columns(
            source=sources[self._index.batch_of(documents)],
            other_source=sources[self._index.batch_of(np.maximum(others, 0))],
            cause=pl.lit(cause),
            similarity="similarity" if cause == NEAR_COPY else pl.lit(None, pl.Float32),
        )
        for *key, count in pairs.filter(pl.col("other") >= 0).group_by("source", "other_source", "cause").len().rows():
            self._counts[tuple(key)] += count
        if cause:
            both = pl.concat([self._examples, pairs.select(self._examples.columns)]).sort(self._examples.columns)
            self._examples = both.group_by("source", "cause", maintain_order=True).head(EXAMPLES)

    def overlaps(self) -> list[Overlap]:
        names, ranked = self._index.plan.sources, sorted(self._counts.items(), key=lambda item: (-item[1], item[0]))
        return [Overlap(names[one], names[other], cause, n) for (one, other, cause), n in ranked[:MOST_OVERLAPS]]

    def _text(self, number: int) -> tuple[str, str, str]:
        if number < 0 and self._evidence.contamination:
            return self._evidence.contamination.benchmark_text(number)
        source, name, ids = self._index.look_up(number, SEARCHED)
        encoder = plain_encoder(self._index.encoded.encoding.scratch, self._index.plan.tokenizers[0])
        return source, name, encoder.reference.decode(ids, skip_special_tokens=False)

    def _example(self, cause: str, similarity: float | None, document: int, other: int) -> Example:
        def quoted(source: str, name: str, text: str, beside: str) -> Quotation:
            passage = _passage(text, beside, at_a_difference=cause == NEAR_COPY) if self._index.plan.passages else []
            return Quotation(source=source, document=name, passage=passage)

        ours, theirs = self._text(document), self._text(other)
        return Example(
            cause=cause, similarity=similarity, dropped=quoted(*ours, theirs[2]), other=quoted(*theirs, ours[2])
        )

    def examples(self, causes: NDArray[Any]) -> list[Example]:
        """If there are too many, the first of each source and cause. None has a first copy that was dropped too."""
        turn, is_kept = pl.int_range(pl.len()).over("source", "cause"), causes[self._examples["other"].clip(0)] == 0
        sound = self._examples.filter((pl.col("cause") != COPY) | pl.Series(is_kept))
        chosen = sound.sort(turn, maintain_order=True).head(MOST_EXAMPLES).sort(self._examples.columns)
        return [self._example(*row) for row in chosen.drop("source").iter_rows()]
