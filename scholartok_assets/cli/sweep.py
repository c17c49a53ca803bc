"""Running a grid of variants, and the tables that compare them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from scholartok_assets.cli.common import say, table
from scholartok_assets.defs.launch import launch
from scholartok_assets.pipeline.sweep import Sweep, measure_together
from scholartok_assets.recipe.overrides import describe_overrides, with_overrides
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.recipe.variants import with_control
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.storage.disk import locked
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.sweeps import sweep_entry
from scholartok_assets.tracking.tracker import Tracker
from scholartok_assets.util.errors import ScholartokError, combine

log = logging.getLogger("scholartok")


def _show(measured: Sweep) -> None:
    say()
    for part in measured.told():
        if isinstance(part, str):
            say(part)
        else:
            table(*part, left=3 if "Release" in part[0] else 1)
    warnings = {name: release.selection.warnings for name, release in measured.releases.items()}
    for warning in dict.fromkeys(line for lines in warnings.values() for line in lines):
        names = [name for name, lines in warnings.items() if warning in lines]
        say(f"Warning{'' if len(names) == len(warnings) else ', with ' + '; '.join(names)}: {warning}")


def sweep(recipe: Recipe, grid: Sequence[Mapping[str, Any]], home: Home, tracker: Tracker) -> None:
    """A variant that fails stops no other."""
    variants, made, entries, failures = with_control(recipe, grid), dict[str, StoredRelease | None](), {}, []
    for variant in variants:
        settings = describe_overrides(variant.overrides) or "its own settings"
        log.info("Running %s with %s", recipe.id, settings)
        try:
            with tracker.holding() as held:
                made[variant.name] = launch(recipe, home, "experiment", overrides=variant.overrides).release
            entries[variant.name] = held[-1]
        except ScholartokError as error:
            made[variant.name] = None
            if variant is variants[0]:
                log.warning("Warning: the recipe's own values give no result to compare with. %s", error)
            else:
                failures.append(type(error)(f"With {settings}: {error}"))
    if entries:
        with locked(home.store_lock, shared=True):
            measured = measure_together(
                with_overrides(recipe, variants[0].overrides), ", ".join(variants[0].values), made
            )
        runs = tracker.record(sweep_entry(measured, variants, entries))
        _show(measured)
        say(f"Releases {home.releases(recipe.id)}")
        if runs:
            say(f"MLflow   {runs.view_url} (while `scholartok ui` runs)")
    if failures or not entries:
        raise combine(failures or [ScholartokError("The sweep has no result.")])
