"""From a mix to a plan, whether the mix is a recipe's, a file's or that of a command's options.

Everything that the shards depend on is in the plan.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from scholartok_assets.corpus.budget import Budget
from scholartok_assets.corpus.inputs import InputFile, input_files
from scholartok_assets.corpus.origins import SourceOrigin
from scholartok_assets.corpus.tokenizers import CorpusTokenizer, require_fit
from scholartok_assets.recipe.addresses import is_url, output_place
from scholartok_assets.recipe.schema import HELD_OUT, Corpus, MixFile, Output, Source, stated_weights
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.storage.bucket_path import RemotePath
from scholartok_assets.storage.paths import Place, is_within
from scholartok_assets.storage.store import Hints
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest
from scholartok_assets.util.text import slugs

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION = SPLITS.index("train"), SPLITS.index("validation")


@dataclass(frozen=True)
class Plan:
    title: str
    files: list[InputFile]
    loose_files: list[str]  # sources that are single files on a command line, as a shell's pattern gives them
    benchmarks: list[InputFile]
    mix: MixFile  # with every commit filled in, and with absolute paths
    origins: dict[str, SourceOrigin]  # of the sources and the benchmarks
    keep_parts: Place | None
    tokenizers: list[CorpusTokenizer]  # the first one's tokens are those that are counted and budgeted
    # The settings:
    outputs: dict[str, Output]  # by folder
    shard_tokens: int
    held_out: tuple[float, float] | None  # the percent of parents in validation and in test, if there are splits
    validation_tokens: int | None  # of each source in each held-out split, if those are drawn apart from the rest
    budget: Budget | None
    shuffle_seed: int | None  # None keeps the input's order
    full_shuffle: bool
    dedup: bool
    min_similarity: float | None  # of near copies, if those are dropped too
    protects_held_out: bool
    passages: bool  # whether the report may quote documents

    @cached_property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(input_file.source for input_file in self.files))

    @cached_property
    def settings_key(self) -> str:
        """Of all but the inputs. An unfinished corpus may have a bad file mended, but none of this changed."""
        others = ("title", "files", "loose_files", "benchmarks", "mix", "origins", "keep_parts", "tokenizers")
        settings = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in others}
        tokenizers = [tokenizer.model_dump(exclude={"release", "hub_model"}) for tokenizer in self.tokenizers]
        return digest(settings, list(self.outputs), tokenizers)

    @cached_property
    def inputs_key(self) -> str:
        """Of the files, what each is for, and how it is read."""
        readings = {file.source: file.reading for file in (*self.files, *self.benchmarks)}
        distinct = {reading: digest(reading) for reading in set(readings.values())}
        contents = [[file.identity for file in files] for files in (self.files, self.benchmarks)]
        return digest(contents, {source: distinct[reading] for source, reading in readings.items()})

    @cached_property
    def key(self) -> str:
        """Two plans with the same one give the same corpus."""
        return digest(self.settings_key, self.inputs_key)


def source_folders(sources: Iterable[str]) -> dict[str, str]:
    """For an output that is written by source."""
    return {name: f"{slug}_" if slug == "tokenizers" else slug for name, slug in slugs(sources).items()}


def require_budget(mix: Corpus) -> None:
    if not mix.token_budget and len(mix.sources) > 1 and any(source.weight_percent for source in mix.sources):
        raise InputError(
            "The mix gives its sources weights, which are shares of a `token_budget`, but it has none. Write a number "
            "of tokens, or `token_budget: max` for the largest corpus in which the weights hold. To take every source "
            "whole, remove `weight_percent`."
        )


def require_apart(folders: Mapping[str, str | None], sources: Iterable[Source], locate: Callable[[str], Path]) -> None:
    """`folders` are those that a corpus writes to, by what names them."""
    paths = [source.path for source in sources if source.path and not source.files]
    inputs: list[Place] = [RemotePath(path.rstrip("/")) for path in paths if is_url(path)]
    inputs += [path.resolve() for path in map(locate, itertools.filterfalse(is_url, paths)) if not path.is_file()]
    for name, written in folders.items():
        folder = output_place(written, locate) if written else None
        if folder and any(is_within(folder, place) for place in inputs):
            raise InputError(
                f"{folder} is inside an input, so its shards would be read as text. Choose {name} elsewhere."
            )


def _require_unshared(files: Sequence[InputFile], pins: Mapping[str, Pin]) -> None:
    kept = Counter(input_file.source for input_file in files)
    for source, pin in pins.items():
        if kept[source] < len(pin.files):
            raise InputError(
                f"The source {source} shares files with an earlier source. A file is read only once, so "
                "`token_budget` cannot be shared out by weight. Give each file to one source, with `files`."
            )


def _pinned(mix: MixFile, pins: Mapping[str, Pin]) -> MixFile:
    def at_commit(source: Source) -> Source:
        return source.model_copy(update={"revision": pins[source.name].revision}) if source.repo else source

    protected = [*(one for one in mix.decontaminate if not one.has_place), *map(at_commit, mix.benchmarks)]
    return mix.model_copy(update={"sources": tuple(map(at_commit, mix.sources)), "decontaminate": tuple(protected)})


def plan_corpus(
    mix: MixFile,
    title: str,
    pins: Mapping[str, Pin],
    tokenizers: list[CorpusTokenizer],
    store: Hints,
    loose_files: Sequence[str] = (),
) -> Plan:
    """The mix's paths are absolute, and `pins` are those of its sources and its benchmarks."""
    require_budget(mix)
    sources = {source.name: pins[source.name] for source in mix.sources}
    files, held_out = input_files(sources), (mix.validation_percent, mix.test_percent)
    if mix.token_budget:
        _require_unshared(files, sources)
    for tokenizer in tokenizers:
        require_fit(mix.outputs, tokenizer, {pin.reading for pin in sources.values()})
    return Plan(
        title=title,
        files=files,
        loose_files=list(loose_files),
        benchmarks=input_files({source.name: pins[source.name] for source in mix.benchmarks}),
        mix=_pinned(mix, pins),
        origins={one.name: SourceOrigin.of(one, pins[one.name], store) for one in (*mix.sources, *mix.benchmarks)},
        keep_parts=output_place(mix.keep_parts, Path) if mix.keep_parts else None,
        tokenizers=tokenizers,
        outputs={"" if mix.flat else output.label: output for output in mix.outputs},
        shard_tokens=mix.shard_tokens,
        held_out=None if mix.flat and not any(held_out) else held_out,
        validation_tokens=mix.validation_tokens,
        budget=Budget.of(mix, stated_weights(mix.sources), mix.seed),
        shuffle_seed=mix.seed if mix.shuffle else None,
        full_shuffle=mix.shuffle == "full",
        dedup=mix.dedup != "none",
        min_similarity=mix.min_similarity if mix.dedup == "near" else None,
        protects_held_out=any(source.name == HELD_OUT for source in mix.decontaminate),
        passages=mix.report.passages,
    )
