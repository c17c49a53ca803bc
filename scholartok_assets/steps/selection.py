"""The selection: the recipe's rule, applied to the held-out counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.selection import Selection, select
from scholartok_assets.graph import Node, step
from scholartok_assets.recipe.schema import Recipe, Rule
from scholartok_assets.sampling.mixture import Mixture
from scholartok_assets.steps.metrics import Measured
from scholartok_assets.steps.splits import Validation


@dataclass(frozen=True)
class SelectionSettings:
    contenders: list[str]
    rule: Rule
    in_words: str | None  # the recipe's `selection_rule`, which must always state the same rule


def resample(
    measured: Mapping[str, Measured], validation: Validation, rows: NDArray[np.bool_] | None = None
) -> Bootstrap:
    """The counts that can be believed, in these held-out chunks or in all of them."""
    chunks = validation.held_out.chunks
    rows = np.ones(len(chunks), np.bool_) if rows is None else rows
    counts = {name: own.encoded.tokens.lengths[rows] for name, own in measured.items() if own.is_credible}
    return Bootstrap.of(chunks.filter(rows), counts, validation.seed)


@step(version=1)
def selection(
    folder: Path, settings: SelectionSettings, measured: dict[str, Measured], validation: Validation, mixture: Mixture
) -> Selection:
    decided = select(resample(measured, validation), settings.contenders, settings.rule)
    lossy = [
        f"The baseline {name} loses text, so no saving is claimed for it."
        for name, own in measured.items()
        if not own.is_credible
    ]
    return decided.model_copy(update={"warnings": [*decided.warnings, *mixture.notices, *lossy]})


def selection_node(
    recipe: Recipe, measured: Mapping[str, Node[Measured]], validation: Node[Validation], mixture: Node[Mixture]
) -> Node[Selection]:
    return Node(
        "selection",
        selection,
        SelectionSettings(recipe.contenders, recipe.selection, recipe.selection_rule),
        {"measured": measured, "validation": validation, "mixture": mixture},
        group="release",
        description=str(recipe.selection),
    )
