"""Materializing a recipe from the command line, as a run that the UI shows like any other."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from scholartok_assets.defs.cluster import require_broker
from scholartok_assets.defs.factory import build_definitions
from scholartok_assets.defs.instance import open_instance
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.schedule import REFRESH, run_config
from scholartok_assets.errors import InputError, ScholartokError, combine
from scholartok_assets.evaluation.drift import Drift
from scholartok_assets.home import Home
from scholartok_assets.recipe.load import load_recipe
from scholartok_assets.recipe.schema import Recipe

log = logging.getLogger("scholartok")
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Outcome:
    release: Path
    mlflow_url: str
    drift: Drift | None
    corpus: Path | None


def _failure(result: dg.ExecuteInProcessResult | dg.JobExecutionResult) -> Exception:
    errors = []
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if (told := data.user_failure_data) and "exit_status" in told.metadata:
            errors.append(
                (InputError if told.metadata["exit_status"].value == 2 else ScholartokError)(told.description)
            )
        elif data.error and "Interrupt" in str(data.error.cls_name):
            raise KeyboardInterrupt
        elif data.error and data.error.cls_name == "DagsterAssetCheckFailedError":
            errors.append(ScholartokError(f"Nothing was frozen. {data.error.message.partition(': ')[2].strip()}"))
        elif data.error:
            errors.append(ScholartokError(f"The step {event.step_key} failed:\n{data.error.to_string()}"))
    return combine(
        errors or [ScholartokError(f"The Dagster run {result.run_id} did not succeed. Its log is in `scholartok ui`.")]
    )


def _metadata(result: dg.ExecuteInProcessResult | dg.JobExecutionResult, key: dg.AssetKey) -> dict[str, Any]:
    made = (event.step_materialization_data.materialization for event in result.get_asset_materialization_events())
    return {name: entry.value for one in made if one.asset_key == key for name, entry in one.metadata.items()}


def materialize(recipe: Recipe, home: Home, *, with_corpus: bool = False, **config: Any) -> Outcome:
    """`config` is that of the run's session: overrides, revisions, refresh."""
    names = Names(recipe)
    job = build_definitions(recipe, home.root).resolve_job_def(
        names.of("corpus" if with_corpus and recipe.corpus else "release")
    )
    tags = {REFRESH: names.prefix} if config.get("refresh") else {}
    with open_instance(home) as instance:
        result = job.execute_in_process(run_config(names, **config) | _QUIET, instance, raise_on_error=False, tags=tags)
    if not result.success:
        raise _failure(result)
    release, corpus = _metadata(result, names.key("release")), _metadata(result, names.key("corpus"))
    drift = Drift.model_validate(release["drift"]) if "drift" in release else None
    return Outcome(Path(release["path"]), release["MLflow run"], drift, Path(corpus["path"]) if corpus else None)


def cluster_job(recipe: str, home: str) -> dg.JobDefinition:
    """Called by name on each worker."""
    loaded = load_recipe(recipe)
    return build_definitions(loaded, home).resolve_job_def(Names(loaded).of("cluster"))


def materialize_on_cluster(release: Path, home: Home) -> Path:
    """The release's corpus, by the release's own recipe, which every worker finds in the shared home."""
    require_broker()
    recipe = release / "recipe.json"
    job = dg.build_reconstructable_job(
        __name__, cluster_job.__name__, reconstructable_kwargs={"recipe": str(recipe), "home": str(home.root)}
    )
    log.info("Handing the corpus to the Celery workers; `scholartok ui` shows each file's progress")
    with open_instance(home) as instance, dg.execute_job(job, instance, run_config=_QUIET) as result:
        if not result.success:
            raise _failure(result)
    return home.corpus(release.parent.name, release.name)
