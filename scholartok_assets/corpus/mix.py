"""From a mix to a plan, whether the mix is a recipe's, a file's or that of a command's options."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from scholartok_assets.corpus.plan import InputFile, Plan, Vocabulary, input_files
from scholartok_assets.errors import InputError
from scholartok_assets.places import Place, is_within
from scholartok_assets.recipe.addresses import is_url, output_place
from scholartok_assets.recipe.schema import HELD_OUT, Corpus, Source
from scholartok_assets.remote.path import RemotePath
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sources.documents import Document, read_documents
from scholartok_assets.sources.pin import Pin

log = logging.getLogger("scholartok")


def require_text(benchmarks: Sequence[InputFile]) -> None:
    """They are read last, so a wrong field would otherwise show only when everything is encoded."""
    with_text = set[str]()
    for own in benchmarks:
        if own.source not in with_text:
            with closing(read_documents(own.file, own.reading, parents=False)) as items:
                with_text |= {own.source} if any(isinstance(item, Document) for item in items) else set()
    if empty := sorted({own.source for own in benchmarks} - with_text):
        raise InputError(f"decontaminate: {empty[0]} has no text, so nothing would be protected. Check its fields.")


def require_apart(folders: Mapping[str, str | None], sources: Iterable[Source], locate: Callable[[str], Path]) -> None:
    """`folders` are those that a corpus writes to, by what names them."""
    paths = (source.path for source in sources if source.path and not source.files)
    inputs = [RemotePath(path.rstrip("/")) if is_url(path) else locate(path).resolve() for path in paths]
    for name, written in folders.items():
        if (folder := written and output_place(written, locate)) and any(is_within(folder, own) for own in inputs):
            raise InputError(
                f"{folder} is inside an input, so its shards would be read as text. Choose {name} elsewhere."
            )


def plan_mix(
    mix: Corpus,
    *,
    title: str,
    seed: int,
    weights: Mapping[str, Fraction],
    pins: Mapping[str, Pin],
    vocabularies: list[Vocabulary],
    keep_parts: Place | None,
) -> Plan:
    """`weights` are by source. `pins` has those sources and the benchmarks."""
    subsets = input_files({name: pins[name] for name in weights})
    kept = Counter(input_file.source for input_file in subsets)
    if mix.token_budget and (short := [name for name in weights if kept[name] < len(pins[name].files)]):
        raise InputError(
            f"The source {short[0]} shares files with an earlier source. A file is read only once, so `token_budget` "
            "cannot be shared out by weight. Give each file to one source, with `files`."
        )
    if not mix.token_budget and any(source.weight_percent for source in mix.sources):
        log.warning("Warning: without a `token_budget`, every source is taken whole, and the mix's weights do nothing.")
    is_spread, is_cleaned = (
        bool(mix.scan == "spread" and mix.token_budget),
        mix.dedup != "none" or bool(mix.decontaminate),
    )
    weighted = mix.token_budget or not mix.sources
    return Plan(
        title=title,
        subsets=subsets,
        vocabularies=vocabularies,
        outputs={output.label: output for output in mix.outputs},
        shard_tokens=mix.shard_tokens,
        by_parent=True,
        validation_percent=mix.validation_percent,
        test_percent=mix.test_percent,
        seed=seed if mix.shuffle else None,
        budgets=quotas(mix.token_budget, weights) if mix.token_budget else {},
        weights={name: float(100 * weight) for name, weight in weights.items() if weighted},
        max_epochs={source.name: source.max_epochs for source in mix.sources if source.max_epochs != 1},
        spread_seed=seed if is_spread else None,
        full_shuffle=mix.shuffle == "full",
        dedup=mix.dedup == "exact",
        protects_held_out=any(source.name == HELD_OUT for source in mix.decontaminate),
        benchmarks=input_files({source.name: pins[source.name] for source in mix.benchmarks}),
        reusable_parts=bool(mix.sources or keep_parts or is_spread or (is_cleaned and mix.token_budget)),
        keep_parts=str(keep_parts) if keep_parts else None,
    )
