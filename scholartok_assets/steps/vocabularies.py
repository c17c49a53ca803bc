"""Vocabularies: each candidate's `tokenizer.json`, cut from its fit."""

from collections.abc import Mapping
from pathlib import Path

from scholartok_assets.graph import Node, step
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.training.fit import Candidate, Fit, cut_to_size


@step(version=1)
def vocabulary(folder: Path, settings: tuple[int, tuple[str, ...]], fit: Fit) -> Candidate:
    size, specials = settings
    return cut_to_size(fit, size, specials, folder)


def vocabulary_nodes(recipe: Recipe, fits: Mapping[str, Node[Fit]]) -> dict[str, Node[Candidate]]:
    kinds = {challenger.label: challenger.kind for challenger in recipe.challengers}
    return {
        name: Node(
            f"vocab/{recipe.tokenizer_slugs[name]}",
            vocabulary,
            (size, recipe.special_tokens),
            {"fit": fits[name]},
            group="tokenizers",
            description=f"A {kinds.get(name, 'plain')} byte-level BPE with {size:,} entries.",
            tokenizer=name,
        )
        for name, size in recipe.candidates.items()
    }
