"""What the steps of one Dagster run share: its own resolved recipe, its build, and its MLflow runs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import dagster as dg

from scholartok_assets.defs.names import Names
from scholartok_assets.errors import InputError, ScholartokError, explain
from scholartok_assets.home import Home
from scholartok_assets.pipeline.build import Build, baseline_names
from scholartok_assets.pipeline.corpus import check_corpus
from scholartok_assets.pipeline.publish import Published, Purpose, publish
from scholartok_assets.recipe.overrides import with_overrides
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.store import locked
from scholartok_assets.tracking.records import open_runs
from scholartok_assets.tracking.tracker import Runs, Tracker, tracking

Events = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]

_CONFIG = {
    "overrides": dg.Field(
        dg.Permissive(),
        default_value={},
        description="Recipe keys to replace, like {seed: 7, selection.min_total_saving_percent: 3}. "
        "They may not add or remove assets. Such a run ends at the release and moves neither `current` nor `latest`.",
    ),
    "revisions": dg.Field(dg.Permissive(), default_value={}, description="Commits in place of the pins, by source."),
    "refresh": dg.Field(bool, default_value=False, description="Set by the schedule."),
}


def _shape(recipe: Recipe) -> object:
    sources = [source.name for source in recipe.sources]
    return recipe.id, sources, list(recipe.candidates), list(baseline_names(recipe)), recipe.leakage.enabled


class Session:
    def __init__(self, recipe: Recipe, home: Home, config: dict[str, Any], run_id: str, stack: ExitStack) -> None:
        self._recipe, self.home, self.run_id, self._stack = recipe, home, run_id, stack
        self.overrides: dict[str, Any] = config["overrides"]
        self.purpose: Purpose = "sweep" if self.overrides else "refresh" if config["refresh"] else "run"
        self._revisions = {name: str(revision) for name, revision in config["revisions"].items()}
        self.failed = False

    @cached_property
    def build(self) -> Build:
        recipe = with_overrides(self._recipe, self.overrides)
        if _shape(recipe) != _shape(self._recipe):
            raise InputError(
                "These overrides would add or remove assets. Use `scholartok run RECIPE --set KEY=VALUE` for them."
            )
        self._stack.enter_context(locked(self.home.store_lock, shared=True))
        if self.purpose == "refresh":
            self._stack.enter_context(locked(self.home.refresh_lock(recipe.id)))
        build = Build(recipe, self.home, self._revisions)
        build.check_before_download()
        if self.purpose == "run":
            check_corpus(recipe)
        return build

    @cached_property
    def tracker(self) -> Tracker:
        return self._stack.enter_context(tracking(self.home))

    @cached_property
    def runs(self) -> Runs:
        runs = open_runs(self.tracker, self.build, self.overrides, self.run_id)

        def abandon() -> None:
            with suppress(ScholartokError):
                self.tracker.call(
                    "abandon", runs=[runs.parent, *runs.children.values()], status="FAILED" if self.failed else "KILLED"
                )

        self._stack.callback(abandon)
        return runs

    def link(self, tokenizer: str | None = None) -> dict[str, dg.MetadataValue[Any]]:
        return {"MLflow run": dg.MetadataValue.url(self.runs.url(self.home, tokenizer))}

    @cached_property
    def published(self) -> Published:
        return publish(self.build, self.purpose)


def session_resource(recipe: Recipe, home: Home) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_CONFIG, description=f"The settings of one run of {recipe.id}.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        with ExitStack() as stack:
            yield Session(recipe, home, context.resource_config, context.run.run_id if context.run else "", stack)

    return session


class _Forward(logging.Handler):
    def __init__(self, target: logging.Logger) -> None:
        super().__init__()
        self.target = target

    def emit(self, record: logging.LogRecord) -> None:
        self.target.log(record.levelno, "%s", record.getMessage())


@contextmanager
def working(context: dg.OpExecutionContext | dg.AssetExecutionContext, names: Names) -> Iterator[Session]:
    """Progress goes to the run's log, and an error that a person can act on is shown as its message alone."""
    session: Session = getattr(context.resources, names.of("run"))
    log, forward = logging.getLogger("scholartok"), _Forward(context.log)
    log.setLevel(logging.INFO)
    log.addHandler(forward)
    try:
        yield session
    except Exception as error:
        session.failed = True
        if known := explain(error):
            raise dg.Failure(str(known), {"exit_status": known.exit_status}, allow_retries=False) from None
        raise
    finally:
        log.removeHandler(forward)


def is_wanted(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> bool:
    """Whether the run asks for the asset, or for one of its checks."""
    return asset in context.selected_asset_keys or any(
        key.asset_key == asset for key in context.selected_asset_check_keys
    )


def step(
    names: Names, word: str, specs: Sequence[dg.AssetSpec], checks: Sequence[dg.AssetCheckSpec] = ()
) -> Callable[[Callable[[Session, dg.AssetExecutionContext], Events]], dg.AssetsDefinition]:
    """Several assets as one Dagster step, since steps are costly. Any of them can be selected alone."""

    def decorate(body: Callable[[Session, dg.AssetExecutionContext], Events]) -> dg.AssetsDefinition:
        @dg.multi_asset(
            name=names.of(word),
            specs=specs,
            check_specs=checks,
            can_subset=True,
            required_resource_keys={names.of("run")},
        )
        def assets(context: dg.AssetExecutionContext) -> Events:
            with working(context, names) as session:
                session.tracker  # noqa: B018  MLflow loads while the step works
                for event in body(session, context):
                    if isinstance(event, dg.AssetCheckResult):
                        session.failed |= not event.passed and event.severity == dg.AssetCheckSeverity.ERROR
                        if any(
                            (key.asset_key, key.name) == (event.asset_key, event.check_name)
                            for key in context.selected_asset_check_keys
                        ):
                            yield event
                    elif event.asset_key in context.selected_asset_keys:
                        yield event

        return assets

    return decorate
