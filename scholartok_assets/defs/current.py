"""`current`, the frozen release. It is observed and never materialized, so only a promotion moves it."""

import warnings
from collections.abc import Iterator
from typing import Any, cast

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

from scholartok_assets.defs import show
from scholartok_assets.defs.io import folder_of
from scholartok_assets.defs.names import Names, asset_key
from scholartok_assets.defs.resources import working
from scholartok_assets.pipeline.steps.release import CHECKS
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import find_release, follow
from scholartok_assets.release.promote import advice_on_pins, promote
from scholartok_assets.storage.home import Home


def _look(recipe_id: str, home: Home) -> tuple[str, dict[str, Any]]:
    folder = follow(home.releases(recipe_id) / "current")
    return (folder.name, show.frozen(StoredRelease(folder))) if folder else ("none", {"version": "none"})


def observe_current(recipe_id: str, home: Home) -> dg.AssetObservation:
    version, metadata = _look(recipe_id, home)
    return dg.AssetObservation(
        asset_key(recipe_id, "current"), metadata=metadata, tags={"dagster/data_version": version}
    )


def _restate(instance: dg.DagsterInstance, key: dg.AssetKey, home: Home) -> StoredRelease | None:
    """An asset's page shows its last materialization and no observation, so that is logged again, at its version."""
    event = instance.get_latest_materialization_event(key)
    last = event.asset_materialization if event else None
    if not (last and (folder := folder_of(home, last)) and folder.exists()):
        return None
    kept = {name: value for name, value in last.metadata.items() if name not in show.STANDING}
    shown = show.frozen(release := StoredRelease(folder))
    instance.report_runless_asset_event(last.with_metadata(shown | show.release_standing(release) | kept | shown))
    return release


def show_promotion(recipe_id: str, home: Home, instance: dg.DagsterInstance) -> None:
    """Replace what the assets and their checks have said about `current`."""
    instance.report_runless_asset_event(observe_current(recipe_id, home))
    _restate(instance, asset_key(recipe_id, "experiment"), home)
    if not (release := _restate(instance, key := asset_key(recipe_id, "release"), home)):
        return
    (record,) = instance.fetch_materializations(key, 1).records
    made = AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
    )
    is_known = release.drift or follow(release.folder.with_name("current")) == release.folder.resolve()
    unmeasured = None if is_known else "It has not been measured against the new `current`. Materialize it to do so."
    for check in CHECKS:
        why = check.failure(release)
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                key, check.name, why is None, None, made, dg.AssetCheckSeverity.WARN, show.plainly(why or unmeasured)
            )
        )


def current_asset(names: Names, home: Home) -> dg.AssetsDefinition:
    words = f"The frozen tokenizer: the first release, and after that only what the job `{names.of('promote')}` adopts."
    spec = dg.AssetSpec(
        names.key("current"), deps=[names.key("release")], group_name=names.group("release"), description=words
    )

    def current() -> Iterator[dg.ObserveResult]:
        version, metadata = _look(names.recipe.id, home)
        yield dg.ObserveResult(asset_key=spec.key, data_version=dg.DataVersion(version), metadata=metadata)

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        observable = dg.multi_observable_source_asset(name=names.of("look_at_current"), specs=[spec])
        return cast(dg.AssetsDefinition, observable(current))


def promote_job(names: Names, home: Home) -> dg.JobDefinition:
    version = dg.Field(str, default_value="latest", description="A release's version, `latest` or `refreshed`.")

    @dg.op(name=names.of("adopt"), config_schema={"version": version}, out=dg.Out(dg.Nothing))
    def adopt(context: dg.OpExecutionContext) -> None:
        with working(context, names):
            release = find_release(f"{names.recipe.id}/{context.op_config['version']}", home)
            context.log.info("%s\n%s", promote(release), advice_on_pins(release))
            show_promotion(names.recipe.id, home, context.instance)

    words = (
        "Verifies a release and makes it `current`. It takes `latest`, unless you give a `version` in the launchpad."
    )

    @dg.job(name=names.of("promote"), description=words, executor_def=dg.in_process_executor)
    def job() -> None:
        adopt()

    return job
