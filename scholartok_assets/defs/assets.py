"""Dagster's assets, derived from the nodes."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from scholartok_assets.defs import show
from scholartok_assets.defs.corpus_stages import Stage, StageReporter, last_stages, stage_version, stages_of
from scholartok_assets.defs.current import observe_current
from scholartok_assets.defs.experiment import run_experiment
from scholartok_assets.defs.names import Names, node_key
from scholartok_assets.defs.resources import Work, resource_keys, working
from scholartok_assets.pipeline.graph import Artifacts, Check, Node, with_observed
from scholartok_assets.pipeline.run import run_each
from scholartok_assets.recipe.schema import CURRENT
from scholartok_assets.tracking.tracker import Runs

CORPUS_STAGES = ("corpus_sources", "corpus")
# A corpus may wait for the first release, and so must not take the place in which that would be made.
LAST = {"dagster/priority": "-1"}
Checks = Sequence[tuple[Node[Any], Check]]


def _check_result(work: Work, node: Node[Any], check: Check, made: Artifacts) -> dg.AssetCheckResult:
    judged = made[(check.on or node).key]
    if why := check.failure(judged.value):
        work.context.log.warning("%s", why)
    return dg.AssetCheckResult(
        asset_key=work.names.key(node.key),
        check_name=check.name,
        passed=why is None,
        description=show.plainly(why),
        severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        metadata=show.figures_behind(judged, work.run),
    )


def _report(work: Work, node: Node[Any], made: Artifacts, runs: Runs | None) -> Iterator[Any]:
    """What was not asked for, such as a source that was observed on the way, is only logged."""
    names, artifact, inputs = work.names, made[node.key], made.inputs_of(node)
    versions = {key: one.content.version for key, one in inputs.items()}
    versions |= {key: stage_version(node, made) for key in last_stages(node)}
    metadata = show.metadata(artifact, work.run, runs, inputs)
    tags = names.version_tags(artifact.origin.code_version, artifact.content.version, versions)
    if names.key(node.key) in work.context.selected_asset_keys:
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            version = dg.DataVersion(artifact.content.version)
            event = dg.Output(artifact, names.output(node.key), metadata, version, tags=tags)
        yield event
    else:
        metadata |= work.io.reference(artifact)
        work.context.log_event(names.logged(node.key, metadata, tags))


def materialize(work: Work, nodes: Sequence[Node[Any]], checks: Checks = ()) -> Iterator[Any]:
    """Makes the nodes from the inputs that the graph shows, and reports each as soon as it is made."""
    made, run, shown = Artifacts(earlier=work.io.find), work.run, with_observed(nodes)
    if corpus := next((node for node in nodes if node.key == "corpus"), None):
        run = replace(run, stages_done=StageReporter(work, corpus, made))
    runs, tracked = None, 0
    try:
        for node in run_each(run, [*nodes, *(check.on for _, check in checks if check.on)], made):
            if node not in shown or node.key == CURRENT:
                continue
            if not node.source and not (runs and node.tokenizer in (None, *runs.children)):  # its link is not known
                runs, tracked = work.track(run, made), len(made)
            yield from _report(work, node, made, runs)
    finally:
        if len(made) > tracked:
            work.track(run, made)
        if "release" in made or CURRENT in made:
            work.context.log_event(observe_current(work.names.recipe.id, run.home))
    for node, check in checks:
        result = _check_result(work, node, check, made)
        if dg.AssetCheckKey(work.names.key(node.key), check.name) in work.context.selected_asset_check_keys:
            yield result
        else:
            yield result.to_asset_check_evaluation(work.context.op_execution_context.get_step_execution_context())


def _wait_for_first_release(work: Work) -> None:
    """It becomes `current`. A corpus depends on `current` alone, so an executor may start it before that is there."""
    kinds, link = dg.DagsterEventType, work.run.home.releases(work.run.recipe.id) / CURRENT

    def events(kind: dg.DagsterEventType) -> list[dg.DagsterEvent]:
        entries = work.context.instance.all_logs(work.run.id, kind)
        return [entry.dagster_event for entry in entries if entry.dagster_event]

    planned = events(kinds.ASSET_MATERIALIZATION_PLANNED)
    step = next((event.step_key for event in planned if event.asset_key == work.names.key("release")), None)
    while step and not link.exists():
        if events(kinds.STEP_FAILURE) or any(event.step_key == step for event in events(kinds.STEP_SUCCESS)):
            return
        time.sleep(1)


def check_spec(names: Names, node: Node[Any], check: Check) -> dg.AssetCheckSpec:
    others = [names.key(parent.key) for parent in check.on.parents if parent.key != node.key] if check.on else None
    return dg.AssetCheckSpec(
        check.name,
        asset=names.key(node.key),
        additional_deps=others,
        blocking=check.blocking,
        description=check.description,
    )


def _as_stage(node: Node[Any]) -> Stage:
    return Stage(node.key, [*(parent.key for parent in node.parents), *last_stages(node)], node.description)


def stage(names: Names, word: str, nodes: Sequence[Node[Any]]) -> dg.AssetsDefinition:
    """Several nodes as one Dagster step, since a step takes longer to start than most nodes take to make."""
    checks = {check_spec(names, node, check).key: (node, check) for node in nodes for check in node.checks}
    assets_of = {node: [*stages_of(node).values(), _as_stage(node)] for node in nodes}
    every = [one for some in assets_of.values() for one in some]
    parents = {names.output(one.key): set(map(names.key, one.parents)) for one in every}
    after_release = word in CORPUS_STAGES
    outs = {
        names.output(one.key): dg.AssetOut(
            key=names.key(one.key),
            description=one.description,
            group_name=names.group(node.group),
            code_version=node.code_version,
            io_manager_key=names.of("artifacts"),
            is_required=False,
        )
        for node in nodes
        for one in assets_of[node]
    }

    @dg.multi_asset(
        name=names.of(f"make_{word}"),
        outs=outs,
        deps=set().union(*parents.values()) - {names.key(one.key) for one in every},
        internal_asset_deps=parents,
        check_specs=[check_spec(names, *pair) for pair in checks.values()],
        can_subset=True,
        op_tags=LAST if word == "corpus" else None,
        required_resource_keys=resource_keys(names),
    )
    def assets(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with working(context, names) as work:
            if work.run.purpose == "experiment":
                run_experiment(work)
            elif work.run.purpose == "run" or not after_release:  # a refresh ends at the release
                if word == "corpus" and CURRENT in nodes[0].inputs:
                    _wait_for_first_release(work)
                selected = set(map(node_key, context.selected_asset_keys))
                wanted = [node for node in nodes if any(one.key in selected for one in assets_of[node])]
                wanted.sort(key=lambda node: bool(node.parents))  # outside files tell which MLflow run the rest is in
                unasked = {names.key(node.key) for node in wanted if node.key not in selected}  # made with its stages
                asked = context.selected_asset_check_keys
                judged = [pair for key, pair in checks.items() if key in asked or key.asset_key in unasked]
                yield from materialize(work, wanted, judged)

    return assets


def stages(names: Names) -> dict[str, dg.AssetsDefinition]:
    """One for each group of nodes. Sources go with their samples, so that a re-execution looks at them again."""
    grouped: dict[str, list[Node[Any]]] = {}
    for node in names.nodes.values():
        grouped.setdefault("samples" if node.source and node.group not in CORPUS_STAGES else node.group, []).append(
            node
        )
    return {word: stage(names, word, nodes) for word, nodes in grouped.items()}
