"""Running a grid of variants, and the table that compares them."""

import logging
from collections.abc import Sequence
from typing import Any

from scholartok_assets.cli.common import say, table
from scholartok_assets.cli.summary import read_results
from scholartok_assets.defs.launch import materialize
from scholartok_assets.errors import ScholartokError, combine
from scholartok_assets.home import Home
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.recipe.schema import Recipe

log = logging.getLogger("scholartok")


def sweep(variants: Sequence[tuple[Recipe, dict[str, Any]]], home: Home) -> None:
    """A variant that fails stops no other."""
    rows: dict[str, tuple[object, ...]] = {
        describe_overrides(overrides): ("failed", "", "", "") for _, overrides in variants
    }
    failures = []
    # The largest vocabulary goes first, because its fit serves the smaller ones.
    for variant, overrides in sorted(variants, key=lambda pair: -max(pair[0].vocab_sizes)):
        name = describe_overrides(overrides)
        log.info("Running %s with %s", variant.id, name)
        try:
            release = materialize(variant, home, overrides=overrides).release
        except ScholartokError as error:
            failures.append(type(error)(f"With {name}: {error}"))
            continue
        evaluation, selection = read_results(release)
        chosen = evaluation.candidates[selection.selected]
        rows[name] = (release.name, selection.selected, chosen.tokens, f"{chosen.bytes_per_token:.3f}")
    table(
        ("Variant", "Release", "Selected", "Tokens", "Bytes/token"),
        [(name, *row) for name, row in rows.items()],
        left=3,
    )
    say(f"Releases are in {home.releases(variants[0][0].id)}. Compare them in MLflow with `scholartok ui`.")
    if failures:
        raise combine(failures)
