"""What the steps of one Dagster run share: the home, the run's settings, its artifacts and MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, cast

import dagster as dg
from pydantic import Field

from scholartok_assets.defs.failures import reporting
from scholartok_assets.defs.io import ArtifactIO
from scholartok_assets.defs.liveness import alive
from scholartok_assets.defs.names import Names
from scholartok_assets.pipeline.graph import Artifacts, Run
from scholartok_assets.recipe.overrides import with_overrides
from scholartok_assets.storage.disk import locked
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.records import corpus_entry, is_tracked, track
from scholartok_assets.tracking.tracker import Runs, Tracker, tracking
from scholartok_assets.util.errors import InputError

Context = dg.OpExecutionContext | dg.AssetExecutionContext

ON_CLUSTER = "scholartok/fan_out"  # a run with this tag has the cluster make its corpus


def run_config(names: Names, **config: Any) -> dict[str, Any]:
    return {"resources": {names.of("run"): {"config": config}}}


class RunSettings(dg.ConfigurableResource[Run]):
    """The settings of one run. While that lasts, the home is not pruned."""

    overrides: dict[str, Any] = Field(
        default={},
        description="Recipe keys to replace, like {seed: 7, selection.min_total_saving_percent: 3}. "
        "Such a run materializes the asset `experiment` alone, and moves neither `current` nor `latest`.",
    )
    revisions: dict[str, Any] = Field(default={}, description="Commits to read in place of the recipe's, by source.")
    refresh: bool = Field(default=False, description="Set by the schedule.")
    names: dg.ResourceDependency[Names]
    home: dg.ResourceDependency[Home]

    def requested(self) -> Run:
        recipe = with_overrides(self.names.recipe, self.overrides)
        if unknown := self.revisions.keys() - recipe.weights.keys():
            name = min(unknown)
            known = get_close_matches(name, recipe.weights, 1) or recipe.weights
            raise InputError(f"revisions: the recipe has no source {name}. Did you mean {' or '.join(known)}?")
        # A refresh gives a local source that it cannot reach its last revision, to keep its sample.
        local = [name for name in self.revisions if not recipe.source(name).repo]
        if local and not self.refresh:
            raise InputError(
                f"revisions: {local[0]} is not a Hub dataset, so it is always read as it is now. Leave it out."
            )
        revisions = {name: str(revision) for name, revision in self.revisions.items()}
        if self.overrides:
            return Run(recipe, self.home, "experiment", revisions, self.overrides)
        return Run(recipe, self.home, "refresh" if self.refresh else "run", revisions)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Run]:
        run, in_dagster = self.requested(), context.run
        if in_dagster:
            run = replace(run, on_cluster=ON_CLUSTER in in_dagster.tags, id=in_dagster.run_id)
            run = replace(run, ends_at_release=in_dagster.job_name == self.names.of("release"))
        refreshing = locked(self.home.refresh_lock(run.recipe.id)) if run.purpose == "refresh" else nullcontext()
        with alive(self.home, run.id), locked(self.home.store_lock, shared=True), refreshing:
            yield run


class Mlflow(dg.ConfigurableResource[Tracker]):
    """MLflow, which starts loading while the first steps work."""

    home: dg.ResourceDependency[Home]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Tracker]:
        with tracking(self.home) as tracker:
            yield tracker


class ArtifactStore(dg.ConfigurableIOManagerFactory[ArtifactIO]):
    """Hands artifacts on by reference."""

    names: dg.ResourceDependency[Names]
    home: dg.ResourceDependency[Home]

    def create_io_manager(self, context: dg.InitResourceContext) -> ArtifactIO:
        assert context.instance
        return ArtifactIO(self.names, self.home, context.instance, context.run.run_id if context.run else "")


def resources(names: Names, home: Home) -> dict[str, object]:
    unchecked = RunSettings.configure_at_launch(names=names, home=home).get_resource_definition()

    @dg.configured(unchecked, RunSettings.to_config_schema().as_field())
    def run(config: dict[str, Any]) -> dict[str, Any]:
        """Dagster calls this before it creates the run, so a typo marks no asset as failed."""
        try:
            RunSettings(names=names, home=home, **config).requested()
        except InputError as error:  # Dagster would bury any other kind under a message of its own
            raise dg.DagsterInvalidConfigError(str(error), [], config) from None
        return config

    own = {"run": run, "artifacts": ArtifactStore(names=names, home=home), "mlflow": Mlflow(home=home)}
    return {names.of(word): resource for word, resource in own.items()}


def resource_keys(names: Names) -> set[str]:
    return set(map(names.of, ("run", "artifacts", "mlflow")))


@dataclass(frozen=True)
class Work:
    """A Dagster step at work: its context, and its resources, whose keys differ from recipe to recipe."""

    context: Context
    names: Names

    def _get(self, word: str) -> Any:
        return getattr(self.context.resources, self.names.of(word))

    @property
    def run(self) -> Run:
        return cast(Run, self._get("run"))

    @property
    def io(self) -> ArtifactIO:
        return cast(ArtifactIO, self._get("artifacts"))

    def track(self, run: Run, made: Artifacts) -> Runs | None:
        if "corpus" in made:
            return self._get("mlflow").record(corpus_entry(run, made))  # type: ignore[no-any-return]
        return track(self._get("mlflow"), run, made) if is_tracked(made) else None


@contextmanager
def working(context: Context, names: Names) -> Iterator[Work]:
    with reporting(context.log):
        if names.is_outdated:
            raise InputError("The recipe has been edited. Click Reload definitions, and launch the run again.")
        yield Work(context, names)
