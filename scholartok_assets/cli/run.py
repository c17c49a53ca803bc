import logging
import os
from typing import Annotated

import typer

from scholartok_assets.cli.common import HomeOption, RecipeArgument
from scholartok_assets.errors import InputError
from scholartok_assets.home import Home

log = logging.getLogger("scholartok")


def run(
    recipe: RecipeArgument = "demo",
    home: HomeOption = None,
    promote: Annotated[bool, typer.Option("--promote", help="Point `current` at the result.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Replace a recipe key; KEY=A,B sweeps. Moves neither `current` nor `latest`.",
        ),
    ] = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Tokenize the corpus on the workers at SCHOLARTOK_BROKER.")
    ] = False,
) -> None:
    """Sample, train, measure, select and freeze; then tokenize the corpus, if the recipe has one."""
    from scholartok_assets.recipe.load import load_recipe
    from scholartok_assets.recipe.overrides import grid, with_overrides

    place, loaded = Home.find(home), load_recipe(recipe)
    variants = [(with_overrides(loaded, overrides), overrides) for overrides in grid(settings or [])]
    if promote and len(variants) > 1:
        raise InputError(
            "--promote needs one result, and this sweep makes several. Use `scholartok promote` afterwards."
        )
    if cluster and (settings or not loaded.corpus or not os.environ.get("SCHOLARTOK_BROKER")):
        raise InputError(
            "--cluster needs a recipe with a `corpus` section, SCHOLARTOK_BROKER set to a redis:// address, "
            "and no --set."
        )

    from scholartok_assets.tracking.tracker import tracking

    with tracking(place):
        from scholartok_assets.cli.corpus_summary import show_corpus
        from scholartok_assets.cli.summary import show_release
        from scholartok_assets.cli.sweep import sweep
        from scholartok_assets.corpus.run import read_corpus
        from scholartok_assets.defs.launch import materialize, materialize_on_cluster
        from scholartok_assets.release.links import point

        if len(variants) > 1:
            sweep(variants, place)
            return
        ((variant, overrides),) = variants
        log.info("Running %s", variant.id)
        outcome = materialize(variant, place, with_corpus=not (overrides or cluster), overrides=overrides)
    if promote:
        point("current", outcome.release)
    show_release(outcome.release, outcome.mlflow_url, None if promote else outcome.drift)
    if corpus := materialize_on_cluster(outcome.release, place) if cluster else outcome.corpus:
        show_corpus(corpus, read_corpus(corpus))
