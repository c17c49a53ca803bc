"""Recipes in, Dagster definitions out."""

import os
from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from scholartok_assets.defs import data_assets, release_assets, tokenizer_assets
from scholartok_assets.defs.cluster import BROKER, celery_executor
from scholartok_assets.defs.corpus_asset import FAN_OUT, corpus
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.schedule import refresh_schedule
from scholartok_assets.defs.session import session_resource
from scholartok_assets.errors import InputError
from scholartok_assets.home import Home
from scholartok_assets.recipe.load import load_recipe
from scholartok_assets.recipe.schema import Recipe

RECIPES = "SCHOLARTOK_RECIPES"

_STEPS = (
    data_assets.samples,
    data_assets.mixture,
    tokenizer_assets.fit,
    tokenizer_assets.vocabularies,
    tokenizer_assets.metrics,
    release_assets.decision,
    release_assets.release,
)


def _definitions(names: Names, home: Home) -> dg.Definitions:
    def job(word: str, assets: list[dg.AssetsDefinition], description: str):  # type: ignore[no-untyped-def]  # its type is private
        return dg.define_asset_job(names.of(word), assets, description=description, executor_def=dg.in_process_executor)

    recipe, assets = names.recipe, [make(names) for make in _STEPS]
    resources: dict[str, object] = {names.of("run"): session_resource(recipe, home)}
    jobs = [job("release", assets, "From the sources to a release.")]
    if recipe.corpus:
        assets = [*assets, corpus(names, recipe.corpus)]
        resources[names.of("steps")] = dg.FilesystemIOManager(base_dir=str(home.state(recipe.id) / "steps"))
        jobs.append(job("corpus", assets, "From the sources to a release, and on to the corpus."))
        if os.environ.get(BROKER):
            words = "The corpus, with a Celery task for each input file."
            jobs.append(
                dg.define_asset_job(
                    names.of("cluster"),
                    assets[-1:],
                    description=words,
                    executor_def=celery_executor(),
                    tags={FAN_OUT: "true"},
                )
            )
    schedule = refresh_schedule(names, home, jobs[0])
    return dg.Definitions(
        [*data_assets.source_specs(names), *assets], schedules=[schedule], jobs=jobs, resources=resources
    )


def build_definitions(
    recipes: Recipe | str | Path | Iterable[Recipe | str | Path], home: str | Path | None = None
) -> dg.Definitions:
    """The assets, checks, jobs and schedule of each recipe. `home` defaults to SCHOLARTOK_HOME, else ./data."""
    listed = [recipes] if isinstance(recipes, Recipe | str | Path) else recipes
    every = [Names(recipe if isinstance(recipe, Recipe) else load_recipe(recipe)) for recipe in listed]
    if len({names.of("") for names in every}) < len(every):
        raise InputError(
            f"Two of these recipes have the same id: {', '.join(n.recipe.id for n in every)}. Give each its own `id`."
        )
    # The default executor starts a process for every step, which takes longer than the steps do.
    return dg.Definitions.merge(
        *(_definitions(names, Home.find(home)) for names in every), dg.Definitions(executor=dg.in_process_executor)
    )
