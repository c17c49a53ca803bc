"""A mix that stands alone: made from a recipe's, and kept with a corpus as `mix.json`, which makes it again."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.schema import (
    Corpus,
    CorpusReport,
    MixFile,
    Recipe,
    Source,
    as_mix_source,
    mix_sources,
    mix_weights,
)
from scholartok_assets.storage.paths import Place

MIX = "mix.json"


def with_paths(mix: MixFile, change: Callable[[str], str]) -> MixFile:
    """With another spelling of each local path that it reads text from, or writes to."""

    def place(written: str | None) -> str | None:
        return change(written) if written and not is_url(written) else written

    def placed(source: Source) -> Source:
        return source.model_copy(update={"path": place(source.path)})

    sources = {"sources": tuple(map(placed, mix.sources)), "decontaminate": tuple(map(placed, mix.decontaminate))}
    return mix.model_copy(update=sources | {"keep_parts": place(mix.keep_parts), "out": place(mix.out)})


def standing_alone(recipe: Recipe, mix: Corpus) -> MixFile:
    """With the recipe's sources, weights and seed written in."""
    weights = mix_weights(recipe, mix) if mix.token_budget else {}
    epochs = {source.name: source.max_epochs for source in mix.sources}
    sources = tuple(
        as_mix_source(
            source,
            weight_percent=float(100 * weights[source.name]) if weights else None,
            max_epochs=epochs.get(source.name, 1),
        )
        for source in mix_sources(recipe, mix)
    )
    alone = MixFile.of(mix, sources=sources, seed=recipe.seed, report=CorpusReport(passages=recipe.report.passages))
    return with_paths(alone, lambda written: str(recipe.locate(written)))


def absolute(path: Path) -> Path:
    """A link keeps its own name, which tells its format and names its documents. The Hub's cache is made of links."""
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


def _seen_from(out: Place, written: str) -> str:
    """A path that leads there from the corpus, and does not tell whose home directory it is in."""
    path, home = absolute(Path(written)), Path.home().resolve()
    if path.is_relative_to(home) and not (isinstance(out, Path) and out.resolve().is_relative_to(home)):
        return f"~/{path.relative_to(home)}"
    return os.path.relpath(path, out.resolve()) if isinstance(out, Path) else str(path)


def mix_json(mix: MixFile, tokenizer_folders: list[str], out: Place) -> bytes:
    """The corpus's copies of the tokenizers have its chat template."""
    seen = with_paths(mix, lambda written: _seen_from(out, written))
    data = seen.model_dump(mode="json", exclude_none=True, exclude={"out", "keep_parts", "chat_template"})
    protected = zip(seen.decontaminate, data["decontaminate"], strict=True)
    data |= {"decontaminate": [keys if one.has_place else one.name for one, keys in protected]}
    data |= {"tokenizers": tokenizer_folders}
    return (json.dumps({"format_version": mix.format_version} | data, indent=2) + "\n").encode()
