"""Running a grid of variants, and the table that compares them."""

import logging
from collections.abc import Sequence
from typing import Any

from scholartok_assets.cli.common import say, table
from scholartok_assets.defs.launch import launch
from scholartok_assets.errors import ScholartokError, combine
from scholartok_assets.home import Home
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.recipe.schema import Recipe

log = logging.getLogger("scholartok")


def sweep(recipe: Recipe, variants: Sequence[dict[str, Any]], home: Home) -> None:
    """A variant that fails stops no other."""
    rows: list[tuple[object, ...]] = []
    failures, url = [], None
    for overrides in variants:
        name = describe_overrides(overrides)
        log.info("Running %s with %s", recipe.id, name)
        try:
            outcome = launch(recipe, home, "experiment", overrides=overrides)
        except ScholartokError as error:
            failures.append(type(error)(f"With {name}: {error}"))
            rows.append((name, "failed", "", "", ""))
            continue
        release, url = outcome.release, outcome.mlflow_url
        chosen = release.evaluation.candidates[release.selection.selected]
        rows.append((name, release.version, release.selection.selected, chosen.tokens, f"{chosen.bytes_per_token:.3f}"))
    table(("Variant", "Release", "Selected", "Tokens", "Bytes/token"), rows, left=3)
    say(f"Releases {home.releases(recipe.id)}")
    if url:
        say(f"MLflow   {url} (while `scholartok ui` runs)")
    if failures:
        raise combine(failures)
