"""Fits: one list of merges serves every plain size, and each challenger has its own."""

import logging
from pathlib import Path

from scholartok_assets.graph import Node, step
from scholartok_assets.recipe.schema import Challenger, Recipe
from scholartok_assets.steps.splits import SplitText
from scholartok_assets.training.bytelevel import Digits
from scholartok_assets.training.fit import Fit, FitSettings, SuperwordSettings, fit_bpe, fit_superwords

log = logging.getLogger("scholartok")


@step(version=1)
def fit(folder: Path, settings: FitSettings | SuperwordSettings, train: SplitText) -> Fit:
    log.info("Fitting %s merges", f"{settings.merges:,}")
    if isinstance(settings, SuperwordSettings):
        return fit_superwords(train.path, train.sources, settings)
    return fit_bpe(train.path, train.sources, settings)


def plain_settings(recipe: Recipe) -> FitSettings:
    return FitSettings(Digits(), max(recipe.vocab_sizes) - 256 - len(recipe.special_tokens), recipe.trainer)


def _challenger_settings(recipe: Recipe, challenger: Challenger) -> FitSettings | SuperwordSettings:
    merges = challenger.vocab_size - 256 - len(recipe.special_tokens)
    if challenger.kind == "superword":
        first_stage = FitSettings(Digits(), int(merges * challenger.switch), recipe.trainer)
        return SuperwordSettings(first_stage, merges, recipe.special_tokens)
    return FitSettings(challenger.pattern or Digits(challenger.group, challenger.from_right), merges, recipe.trainer)


def fit_nodes(recipe: Recipe, train: Node[SplitText]) -> dict[str, Node[Fit]]:
    """The fit that each candidate is cut from."""
    words = "One list of merges, to the largest size. Each smaller vocabulary is its beginning."
    plain = Node("fit", fit, plain_settings(recipe), {"train": train}, group="tokenizers", description=words)
    return dict.fromkeys(map(str, recipe.vocab_sizes), plain) | {
        challenger.label: Node(
            f"challenger_fit/{recipe.tokenizer_slugs[challenger.label]}",
            fit,
            _challenger_settings(recipe, challenger),
            {"train": train},
            group="tokenizers",
            description=f"The merges of a {challenger.kind} challenger.",
        )
        for challenger in recipe.challengers
    }
