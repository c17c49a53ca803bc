"""Recipes in, Dagster definitions out."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import dagster as dg
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType

from scholartok_assets.corpus.cluster import CLUSTER
from scholartok_assets.defs.assets import CORPUS_STAGES, stages
from scholartok_assets.defs.corpus_stages import stages_of
from scholartok_assets.defs.current import current_asset, promote_job
from scholartok_assets.defs.experiment import experiment_asset, experiment_job
from scholartok_assets.defs.landing import describe_job
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.resources import ON_CLUSTER, resources
from scholartok_assets.defs.schedule import refresh_schedule
from scholartok_assets.recipe.load import load_recipe
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError

RECIPES = "SCHOLARTOK_RECIPES"


def _definitions(names: Names, home: Home) -> dg.Definitions:
    # The default executor starts a process for every step, which takes longer than the steps do.
    job = partial(dg.define_asset_job, executor_def=dg.in_process_executor)
    assets, shared = stages(names), resources(names, home)
    whole = [*assets.values(), current_asset(names, home)]
    to_release = [own for word, own in assets.items() if word not in CORPUS_STAGES]
    jobs = [job(names.of("release"), to_release, description=describe_job(names, home, with_corpus=False))]
    if names.recipe.corpus and os.environ.get(CLUSTER):
        words = "The whole graph, with the work on the corpus handed to the cluster."
        jobs.append(job(names.of("cluster"), whole, description=words, tags={ON_CLUSTER: "true"}))
    if names.recipe.corpus:
        words = describe_job(names, home, with_corpus=True)
        jobs.append(job(names.of("corpus"), whole, description=words))
    return dg.Definitions(
        [*whole, experiment_asset(names)],
        schedules=[refresh_schedule(names, home, jobs[0])],
        jobs=[*jobs, experiment_job(names), promote_job(names, home)],
        resources=shared,
    )


def _shape(names: Names) -> list[object]:
    """What Dagster has planned a run by."""
    nodes = names.nodes.values()
    return [(one.key, [p.key for p in one.parents], [c.name for c in one.checks], [*stages_of(one)]) for one in nodes]


def _as_loaded(recipe: Recipe) -> Names:
    """A run's process reads the recipe again. If it now gives other assets, the run keeps the old ones, to say so."""
    context, names, key = DefinitionsLoadContext.get(), Names(recipe), f"scholartok/recipe/{recipe.id}"
    is_first = key not in context.get_pending_reconstruction_metadata()  # the context outlives the load that set it
    context.add_to_pending_reconstruction_metadata(key, recipe.model_dump_json(exclude_unset=True))
    is_for_a_run = is_first and context.load_type == DefinitionsLoadType.RECONSTRUCTION
    if is_for_a_run and (then := context.reconstruction_metadata.get(key)):
        loaded = Names(Recipe.model_validate_json(then), is_outdated=True)
        return names if _shape(loaded) == _shape(names) else loaded
    return names


def build_definitions(
    recipes: Recipe | str | Path | Iterable[Recipe | str | Path], home: str | Path | None = None
) -> dg.Definitions:
    """The assets, checks, jobs and schedule of each recipe. `home` defaults to SCHOLARTOK_HOME, else ./data."""
    listed = [recipes] if isinstance(recipes, Recipe | str | Path) else recipes
    read = [recipe if isinstance(recipe, Recipe) else load_recipe(recipe) for recipe in listed]
    every = [_as_loaded(recipe) for recipe in read]
    if len({names.of("") for names in every}) < len(every):
        raise InputError(
            f"Two of these recipes have the same id: {', '.join(n.recipe.id for n in every)}. Give each its own `id`."
        )
    return dg.Definitions.merge(dg.Definitions(), *(_definitions(names, Home.find(home)) for names in every))


def own_deployment(recipes: Iterable[str]) -> dg.Definitions:
    """Where scholartok is the whole deployment, hand-picked assets run in one process too."""
    return dg.Definitions.merge(build_definitions(recipes), dg.Definitions(executor=dg.in_process_executor))
