"""Materializing a recipe from the command line, as a run that the UI shows like any other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scholartok_assets.defs.current import show_promotion
from scholartok_assets.defs.factory import build_definitions
from scholartok_assets.defs.failures import QUIET, failure_of
from scholartok_assets.defs.instance import open_instance
from scholartok_assets.defs.io import folders_made
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.resources import run_config
from scholartok_assets.defs.schedule import REFRESH
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.tracker import table_url, tracking


@dataclass(frozen=True)
class Outcome:
    release: StoredRelease
    corpus: Path | None
    mlflow_url: str | None


def launch(recipe: Recipe, home: Home, job: str, **config: Any) -> Outcome:
    """`config` is that of the run's resource: overrides, revisions, refresh."""
    names = Names(recipe)
    definition = build_definitions(recipe, home.root).resolve_job_def(names.of(job))
    tags = {REFRESH: names.prefix} if config.get("refresh") else {}
    tags |= {"scholartok/overrides": describe_overrides(config["overrides"])[:200]} if config.get("overrides") else {}
    with tracking(home) as tracker, open_instance(home) as instance:
        result = definition.execute_in_process(
            run_config(names, **config) | QUIET, instance, raise_on_error=False, tags=tags
        )
        if not result.success:
            raise failure_of(result)
        made = folders_made(home, instance, result.run_id)
    url = table_url(home, tracker.last.experiment) if tracker.last else None
    return Outcome(StoredRelease(made.get("release") or made["experiment"]), made.get("corpus"), url)


def promoted(release: StoredRelease) -> None:
    """Have the graph show a promotion that was made without a run."""
    with open_instance(release.home) as instance:
        show_promotion(release.folder.parent.name, release.home, instance)
