"""One fit for every size: a smaller BPE vocabulary is the beginning of a larger one."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from scholartok_assets.recipe.schema import Challenger, Trainer
from scholartok_assets.sampling.chunks import read_groups, read_texts
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.store import Result, Step, Store, cores, read_json, write_json
from scholartok_assets.training.bytelevel import BYTES, LOOSE, Digits, Merges, tokenizer_json
from scholartok_assets.training.reference import merges_of, train_reference

log = logging.getLogger("scholartok")

WORDS, FIT, SUPERWORD, VOCABULARY = Step("words", 1), Step("fit", 1), Step("superword", 1), Step("vocab", 1)


@dataclass(frozen=True)
class TrainingText:
    path: Path
    digests: dict[str, str]  # of each source's part


@dataclass(frozen=True)
class Fit:
    result: Result
    pattern: str
    engine: str

    @cached_property
    def merges(self) -> Merges:
        return read_json(self.result.folder / "merges.json")  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Candidate:
    name: str
    size: int
    fit: Fit
    result: Result

    @cached_property
    def file(self) -> TokenizerFile:
        return TokenizerFile(self.result.folder / "tokenizer.json")


def train_compiled(store: Store, text: TrainingText, digits: Digits, wanted: int, settings: Trainer) -> Merges:
    """Words are counted per source, on threads, and kept: a change to one source counts only that one again."""
    # numba takes most of a second to load, which a run that reuses its fit is spared.
    import numpy as np

    from scholartok_assets.training.merger import learn_merges
    from scholartok_assets.training.splitter import character_classes
    from scholartok_assets.training.words import Words, add_up, count_words

    def counted(source: str) -> Path:
        columns = (group["text"] for group in read_groups(text.path, source, ["text"]))
        inputs = (text.digests[source], digits)
        return store.result(
            WORDS, inputs, lambda folder: count_words(columns, digits).save(folder / "words.npz")
        ).folder

    character_classes()
    with ThreadPoolExecutor(cores()) as pool:
        words = add_up(Words.load(folder / "words.npz") for folder in pool.map(counted, text.digests))
    symbols = np.argsort(BYTES).astype(np.int32)[words.text]
    return learn_merges(
        symbols,
        words.ends,
        words.counts,
        [1] * 256,
        wanted=wanted,
        least=settings.min_frequency,
        longest=settings.max_token_length,
    )


def fit(store: Store, text: TrainingText, splitter: Digits | str, wanted: int, settings: Trainer) -> Fit:
    """At least `wanted` merges, if the text has them. A stored fit that went further serves as well."""
    pattern = splitter if isinstance(splitter, str) else splitter.pattern
    if isinstance(splitter, str) and settings.engine == "compiled":
        log.info("The compiled trainer does not know the pattern %s, so tokenizers trains it", pattern)
        settings = settings.model_copy(update={"engine": "tokenizers"})
    family = (text.digests, pattern, settings)
    furthest = store.recall(FIT, family) or 0
    if furthest > wanted and store.folder(FIT, (family, furthest)).exists():
        wanted = furthest

    def train(folder: Path) -> None:
        if isinstance(splitter, Digits) and settings.engine == "compiled":
            merges = train_compiled(store, text, splitter, wanted, settings)
        else:
            merges = merges_of(train_reference(read_texts(text.path), pattern, (), 256 + wanted, settings))
        write_json(folder / "merges.json", merges, indent=None)
        store.remember(wanted, FIT, family)

    return Fit(store.result(FIT, (family, wanted), train), pattern, settings.engine)


def fit_challenger(
    store: Store, text: TrainingText, challenger: Challenger, specials: tuple[str, ...], settings: Trainer
) -> Fit:
    wanted = challenger.vocab_size - 256 - len(specials)
    if challenger.kind != "superword":
        return fit(store, text, challenger.pattern or Digits(challenger.group, challenger.from_right), wanted, settings)
    kept = int(wanted * challenger.switch)
    plain = fit(store, text, Digits(), kept, settings)

    def train(folder: Path) -> None:
        from scholartok_assets.training.superword import second_stage

        first = plain.merges[:kept]
        second = second_stage(first, text.path, specials, wanted - len(first), settings)
        write_json(folder / "merges.json", [*first, *second], indent=None)

    result = store.result(SUPERWORD, (text.digests, LOOSE, kept, wanted, specials, settings), train)
    return replace(plain, result=result, pattern=LOOSE, engine="compiled")


def cut_to_size(store: Store, fitted: Fit, name: str, size: int, specials: tuple[str, ...]) -> Candidate:
    def write(folder: Path) -> None:
        (folder / "tokenizer.json").write_bytes(tokenizer_json(fitted.merges, fitted.pattern, specials, size).encode())

    return Candidate(name, size, fitted, store.result(VOCABULARY, (fitted.result.key, size, specials), write))
