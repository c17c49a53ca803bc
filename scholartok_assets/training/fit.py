"""One fit for every size: a smaller BPE vocabulary is the beginning of a larger one."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.machine import cores
from scholartok_assets.recipe.schema import Trainer
from scholartok_assets.records import Record, Summary
from scholartok_assets.sampling.chunks import read_groups, read_texts
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.training.bytelevel import BYTES, LOOSE, Digits, tokenizer_json
from scholartok_assets.training.reference import merges_of, train_reference

log = logging.getLogger("scholartok")


@dataclass(frozen=True)
class FitSettings:
    splitter: Digits | str  # a string is a user's own pattern
    merges: int
    trainer: Trainer


@dataclass(frozen=True)
class SuperwordSettings:
    first_stage: FitSettings
    merges: int
    specials: tuple[str, ...]


class Fit(Record):
    pattern: str
    engine: str
    wanted: int  # the text may have had fewer merges
    merges: list[list[int]]


class Candidate(Summary):
    size: int
    specials: tuple[str, ...]
    pattern: str
    engine: str
    merges: list[list[int]]

    @cached_property
    def file(self) -> TokenizerFile:
        return TokenizerFile(self.folder / "tokenizer.json")

    def begins_with(self, other: "Candidate") -> bool:
        same_kind = (self.pattern, self.specials) == (other.pattern, other.specials)
        return same_kind and self.merges[: len(other.merges)] == other.merges


def _train_compiled(
    text: Path, sources: Iterable[str], digits: Digits, wanted: int, trainer: Trainer
) -> list[list[int]]:
    # numba takes most of a second to load, which a run that reuses its fit is spared.
    import numpy as np

    from scholartok_assets.training.merger import learn_merges
    from scholartok_assets.training.splitter import character_classes
    from scholartok_assets.training.words import Words, add_up, count_words

    def counted(source: str) -> Words:
        return count_words((group["text"] for group in read_groups(text, source, ["text"])), digits)

    character_classes()
    with ThreadPoolExecutor(cores()) as pool:
        words = add_up(pool.map(counted, sources))
    symbols = np.argsort(BYTES).astype(np.int32)[words.text]
    return learn_merges(
        symbols,
        words.ends,
        words.counts,
        [1] * 256,
        wanted=wanted,
        least=trainer.min_frequency,
        longest=trainer.max_token_length,
    )


def fit_bpe(text: Path, sources: Iterable[str], settings: FitSettings) -> Fit:
    """`text` is a split of these sources, whose words are counted side by side."""
    splitter, wanted, trainer = settings.splitter, settings.merges, settings.trainer
    pattern = splitter if isinstance(splitter, str) else splitter.pattern
    if isinstance(splitter, Digits) and trainer.engine == "compiled":
        merges = _train_compiled(text, sources, splitter, wanted, trainer)
        return Fit(pattern=pattern, engine="compiled", wanted=wanted, merges=merges)
    if trainer.engine == "compiled":
        log.info("The compiled trainer does not know the pattern %s, so tokenizers trains it", pattern)
    merges = merges_of(train_reference(read_texts(text), pattern, (), 256 + wanted, trainer))
    return Fit(pattern=pattern, engine="tokenizers", wanted=wanted, merges=merges)


def fit_superwords(text: Path, sources: Iterable[str], settings: SuperwordSettings) -> Fit:
    from scholartok_assets.training.superword import second_stage

    first = fit_bpe(text, sources, settings.first_stage).merges
    second = second_stage(first, text, settings.specials, settings.merges - len(first), settings.first_stage.trainer)
    return Fit(pattern=LOOSE, engine="compiled", wanted=settings.merges, merges=first + second)


def cut_to_size(fit: Fit, size: int, specials: tuple[str, ...], folder: Path) -> Candidate:
    kept = size - 256 - len(specials)
    if kept > fit.wanted:
        raise InputError(f"The fit was made for fewer than {size:,} entries. Materialize it again.")
    (folder / "tokenizer.json").write_bytes(tokenizer_json(fit.merges, fit.pattern, specials, size).encode())
    return Candidate(
        folder=folder, size=size, specials=specials, pattern=fit.pattern, engine=fit.engine, merges=fit.merges[:kept]
    )
