import itertools
import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scholartok_assets.cli.common import HomeOption, say, table
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import size, some_of

if TYPE_CHECKING:
    from scholartok_assets.recipe.schema import Corpus, Recipe
    from scholartok_assets.sources.discovery.pin import Pin

ROWS = 200


def _can_fill(recipe: "Recipe", name: str, pinned: "Pin", variants: list[dict[str, Any]]) -> str:
    """Warns of each variant that reads the same text, and for which it is too little."""
    from scholartok_assets.recipe.overrides import describe_overrides, with_overrides
    from scholartok_assets.sampling.estimate import estimate
    from scholartok_assets.sampling.sample import SampleSettings

    settings = SampleSettings.of(recipe, name)
    found = estimate(pinned, settings)
    for overrides in variants:
        variant = with_overrides(recipe, overrides)
        if (
            name in variant.weights
            and replace(own := SampleSettings.of(variant, name), quotas=settings.quotas) == settings
        ):
            which = f"with {describe_overrides(overrides)}, " if overrides else ""
            if told := found.shortfall(name, own.quotas, shrinks=variant.on_shortfall == "shrink"):
                logging.getLogger("scholartok").warning("Warning: %s%s", which, told)
    times = min((found.bytes[split] / quota for split, quota in settings.quotas.items() if quota), default=1)
    about = "" if found.is_whole else "about "
    return f"{'no' if found.lacks(settings.quotas) else 'yes'}, {about}{times:,.{2 if times < 10 else 0}f} times"


def _try_source(recipe: "Recipe", name: str, variants: list[dict[str, Any]]) -> tuple[object, ...]:
    from scholartok_assets.sources.condition_check import keeps_nothing
    from scholartok_assets.sources.discovery.pin import pin
    from scholartok_assets.sources.documents import Document, license_advice, stated_licenses
    from scholartok_assets.sources.drops import Drop
    from scholartok_assets.sources.scan import scan

    pinned = pin(recipe.source(name), None, recipe.locate)
    with closing(scan(pinned, recipe.seed)) as items:
        scanned = itertools.islice(items, recipe.max_scanned_documents_per_source)
        rows = list(itertools.islice((item for item in scanned if item is not Drop.FILTERED), ROWS))
    documents = [row for row in rows if isinstance(row, Document)]
    if pinned.reading.where and not rows:
        raise InputError(keeps_nothing(pinned.files, pinned.reading))
    if not documents:
        reasons = ", ".join(sorted(set(map(str, rows)))) or "the files have no rows"
        unlicensed = Drop.LICENSE in rows and stated_licenses(pinned.files, pinned.reading)
        advice = license_advice(unlicensed) if unlicensed else "Check its files and fields."
        raise InputError(f"none of its first {len(rows)} rows is usable ({reasons}). {advice}")
    files = f"{len(pinned.files):,}, {size(sum(file.size for file in pinned.files))}"
    origins = ", ".join(dict.fromkeys(document.parent_from for document in documents))
    return (
        name,
        files,
        f"{len(documents)} of {len(rows)}",
        _can_fill(recipe, name, pinned, variants),
        origins,
        documents[0].parent[:40],
        repr(documents[0].text[:40]),
    )


def _forecast_corpus(recipe: "Recipe", mix: "Corpus", home: Home) -> None:
    """With the tokenizer that comes closest to the one that will be used."""
    from scholartok_assets.cli.forecast import show_forecast
    from scholartok_assets.encoding.pretrained import find_pretrained
    from scholartok_assets.recipe.addresses import output_place
    from scholartok_assets.recipe.schema import CURRENT, mix_sources, mix_weights

    first, current = mix.tokenizers[0], home.releases(recipe.id) / CURRENT
    file = current if first in (CURRENT, "selected", *recipe.candidates) else recipe.locate(first)
    is_known = file != current or current.exists()
    tokenizer = find_pretrained(first, file).tokenizer if is_known else max(recipe.vocab_sizes)
    show_forecast(
        mix,
        mix_sources(recipe, mix),
        mix_weights(recipe, mix),
        recipe.locate,
        tokenizer,
        output_place(mix.out, recipe.locate) if mix.out else home.root,
    )


def _check_mix(path: Path, tokenizer: str | None, home: Home, *, sources: bool) -> None:
    from scholartok_assets.cli.forecast import show_forecast
    from scholartok_assets.cli.mixes import find_tokenizers, read_mix
    from scholartok_assets.corpus.plan import require_budget
    from scholartok_assets.recipe.addresses import output_place
    from scholartok_assets.recipe.schema import stated_weights

    mix = read_mix(path)
    require_budget(mix)
    say(f"{path} is valid. {_describe_corpus(mix)}")
    if sources:
        written = [tokenizer] if tokenizer else mix.tokenizers[:1]
        loaded = next(iter(find_tokenizers(written, home).values())).tokenizer if written else 1 << 16
        show_forecast(mix, mix.sources, stated_weights(mix.sources), Path, loaded, output_place(mix.out or ".", Path))


def _describe_corpus(mix: "Corpus") -> str:
    sources = some_of(source.name for source in mix.sources) if mix.sources else "every source"
    amount = "the most" if mix.token_budget == "max" else f"{mix.token_budget or 0:,}"
    budget = f"{amount} training tokens of {sources}" if mix.token_budget else f"{sources} whole"
    labels = ", ".join(o.label + (f" ({o.pack:,} tokens a row, {o.packing})" if o.pack else "") for o in mix.outputs)
    protected = ", ".join(source.name for source in mix.decontaminate)
    cleaning = f"Dedup: {mix.dedup}. Protected: {protected or 'nothing'}."
    return f"Corpus: {budget}, as {labels}. Shuffle: {str(mix.shuffle).lower()}. {cleaning}"


def check(
    recipe: Annotated[str | None, typer.Argument(help="A JSON, YAML or TOML file, or a shipped recipe's name.")] = None,
    sources: Annotated[
        bool,
        typer.Option("--sources", help="Also read some of each source, to see if it can fill its quota and its share."),
    ] = False,
    home: HomeOption = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Also validate these settings of `run --set`."),
    ] = None,
    mix_file: Annotated[Path | None, typer.Option("--mix", help="Check this mix, in place of a recipe.")] = None,
    tokenizer: Annotated[str | None, typer.Option(help="With --mix and --sources: count this one's tokens.")] = None,
) -> None:
    """Validate a recipe or a mix, and print its plan and its rule as understood. Writes nothing."""
    from scholartok_assets.corpus.plan import require_budget
    from scholartok_assets.pipeline.tokens import check_tokens
    from scholartok_assets.recipe.known import read_options
    from scholartok_assets.recipe.load import load_recipe
    from scholartok_assets.recipe.overrides import checked_variants
    from scholartok_assets.sampling.quotas import quotas

    if mix_file and not (recipe or settings):
        return _check_mix(mix_file, tokenizer, Home.find(home), sources=sources)
    if not recipe or mix_file or tokenizer:
        raise InputError("Name a recipe, with any --set; or a mix with --mix, with any --tokenizer.")
    loaded = load_recipe(recipe)
    variants = checked_variants(loaded, settings or [])
    if loaded.corpus:
        require_budget(loaded.corpus)
    if sources:
        from scholartok_assets.pipeline.preflight import check_before_download, check_corpus
        from scholartok_assets.recipe.schema import CURRENT
        from scholartok_assets.release.links import follow

        check_before_download(loaded)
        check_corpus(loaded, follow(Home.find(home).releases(loaded.id) / CURRENT))
    else:
        check_tokens(loaded)
    training, held_out = (
        quotas(total, loaded.weights) for total in (loaded.training_utf8_bytes, loaded.validation_utf8_bytes)
    )
    say(
        f"{loaded.id} is valid: {size(loaded.training_utf8_bytes)} to train on, "
        f"{size(loaded.validation_utf8_bytes)} held out."
    )
    rows = [
        (
            source.name + (" (synthetic)" if source.synthetic else ""),
            f"{source.repo}@{(source.revision or source.track)[:12]}"
            if source.repo
            else source.path or "installed packages",
            read_options(source).describe_text(),
            read_options(source).describe_parent(),
            f"{float(100 * loaded.weights[source.name]):.4g}%",
            training[source.name],
            held_out[source.name],
        )
        for source in loaded.sources
    ]
    table(("Source", "From", "Text", "Parent", "Weight", "Training bytes", "Held-out bytes"), rows, left=4)
    for source in (source for source in loaded.sources if source.where):
        say(f"Of {source.name}, only the rows where {source.where}")
    kind = (
        f"Base: {loaded.base}" if loaded.base else f"Pattern: {loaded.pattern}. Normalization: {loaded.normalization}"
    )
    say(f"{kind}. New tokens: {len(loaded.specials):,} special, {len(loaded.added_tokens):,} added.")
    if loaded.chat_template:
        say(f"Chat template: {loaded.chat_template}.")
    say(f"Candidates: {', '.join(loaded.candidates)}. Competing: {', '.join(loaded.contenders)}.")
    say(f"Rule: {loaded.selection}")
    if loaded.selection.choose:
        say(f"Whatever the rule selects, {loaded.selection.choose} is frozen.")
    if settings:
        say(f"Variants: {len(variants)}, all valid.")
    if loaded.corpus:
        say(_describe_corpus(loaded.corpus))
    if sources:
        from scholartok_assets.sources.parallel import for_each_source

        tried = for_each_source(training, lambda name: _try_source(loaded, name, variants))
        table(
            ("Source", "Files", "Usable rows", "Fills its quota", "Parent from", "First parent", "First text"),
            tried.values(),
            left=7,
        )
        if loaded.corpus:
            _forecast_corpus(loaded, loaded.corpus, Home.find(home))
    return None
