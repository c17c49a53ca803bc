"""The selection: the recipe's rule, applied to the held-out counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.scripts import MANY_MARKS_PERCENT
from scholartok_assets.evaluation.selection import Selection, select
from scholartok_assets.pipeline.graph import Node, step
from scholartok_assets.pipeline.steps.metrics import Measured
from scholartok_assets.pipeline.steps.splits import Validation
from scholartok_assets.recipe.schema import Recipe, Rule
from scholartok_assets.sampling.mixture import Mixture
from scholartok_assets.util.text import markdown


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


def _cut_marks(measured: Measured) -> list[str]:
    many = [
        f"{name} ({share:.1f}%)" for name, share in measured.cut_marks_percent.items() if share > MANY_MARKS_PERCENT
    ]
    fix = (
        "A base keeps its pattern, so only a new tokenizer with `pattern: o200k` could keep them."
        if measured.has_base
        else "Set `pattern: o200k`, which keeps them."
    )
    told = "The pattern cuts words at combining marks, which costs tokens. Such marks are many of the characters in"
    return [f"{told} {', '.join(many)}. {fix}"] if many else []


@step(version=3)
def selection(
    folder: Path, settings: SelectionSettings, measured: dict[str, Measured], validation: Validation, mixture: Mixture
) -> Selection:
    decided = select(resample(measured, validation), settings.contenders, settings.rule, mixture.lopsided)
    lossy = [name for name, own in measured.items() if not own.is_credible]
    unclaimed = [f"No saving is claimed for a baseline that loses text: {', '.join(lossy)}."] * bool(lossy)
    warnings = [*_cut_marks(measured[decided.selected]), *decided.warnings, *mixture.notices, *unclaimed]
    return decided.model_copy(update={"warnings": warnings})


def selection_node(
    recipe: Recipe, measured: Mapping[str, Node[Measured]], validation: Node[Validation], mixture: Node[Mixture]
) -> Node[Selection]:
    rule = recipe.selection
    return Node(
        "selection",
        selection,
        SelectionSettings(recipe.contenders, rule, recipe.selection_rule),
        {"measured": measured, "validation": validation, "mixture": mixture},
        group="release",
        description=str(rule)
        + (f" The recipe chooses {markdown(rule.choose)}, whatever that gives." * bool(rule.choose)),
    )
