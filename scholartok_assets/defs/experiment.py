"""Experiments: the same nodes with other settings. They have one asset of their own, on which nothing depends."""

from dataclasses import replace

import dagster as dg

from scholartok_assets.defs import show
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.resources import Work, resource_keys, working
from scholartok_assets.pipeline.graph import Artifacts
from scholartok_assets.pipeline.run import run_nodes
from scholartok_assets.pipeline.steps import tokenizer_graph
from scholartok_assets.recipe.overrides import describe_overrides


def run_experiment(work: Work) -> None:
    run, made = replace(work.run, purpose="experiment"), Artifacts()
    try:
        run_nodes(run, tokenizer_graph(run.recipe), made)
    finally:
        runs = work.track(run, made)
    settings, release = describe_overrides(run.overrides) or "none", made["release"]
    metadata = {"overrides": show.sentence(settings), **show.metadata(release, run, runs), **work.io.reference(release)}
    work.context.log_event(dg.AssetMaterialization(work.names.key("experiment"), metadata=metadata))


def experiment_asset(names: Names) -> dg.AssetSpec:
    words = (
        "The release of the last sweep or launchpad overrides. It is not the recipe's own, and nothing is built on it."
    )
    return dg.AssetSpec(names.key("experiment"), group_name=names.of("experiments"), description=words)


def experiment_job(names: Names) -> dg.JobDefinition:
    @dg.op(name=names.of("try"), required_resource_keys=resource_keys(names), out=dg.Out(dg.Nothing))
    def attempt(context: dg.OpExecutionContext) -> None:
        with working(context, names) as work:
            run_experiment(work)

    words = "A release with the `overrides` that you give in the launchpad. The recipe's own assets stay as they are."

    @dg.job(name=names.of("experiment"), description=words, executor_def=dg.in_process_executor)
    def job() -> None:
        attempt()

    return job
