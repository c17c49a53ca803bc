import logging
from typing import Annotated

import typer

from scholartok_assets.cli.common import HomeOption, RecipeArgument, say
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError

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
            help="Replace a recipe key; KEY=A,B sweeps. Such an experiment moves neither `current` nor `latest`.",
        ),
    ] = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Tokenize the corpus on the cluster that SCHOLARTOK_CLUSTER names.")
    ] = False,
) -> None:
    """Sample, train, measure, select and freeze; then tokenize the corpus, if the recipe has one."""
    from scholartok_assets.recipe.load import load_recipe
    from scholartok_assets.recipe.overrides import checked_variants

    place, loaded = Home.find(home), load_recipe(recipe)
    variants = checked_variants(loaded, settings or [])
    if promote and len(variants) > 1:
        raise InputError(
            "--promote needs one result, and this sweep makes several. Use `scholartok promote` afterwards."
        )
    if cluster:
        from scholartok_assets.corpus.cluster import require_cluster

        if settings or not loaded.corpus:
            raise InputError("--cluster needs a recipe with a `corpus` section, and no --set.")
        require_cluster()
    from scholartok_assets.tracking.tracker import tracking

    with tracking(place) as tracker:
        from scholartok_assets.cli.corpus_summary import show_corpus
        from scholartok_assets.cli.promote import adopt
        from scholartok_assets.cli.summary import show_outcome
        from scholartok_assets.cli.sweep import sweep
        from scholartok_assets.corpus.folders import place_of
        from scholartok_assets.corpus.manifest import read_corpus
        from scholartok_assets.defs.launch import launch

        if len(variants) > 1:
            sweep(loaded, variants, place, tracker)
            return
        log.info("Running %s", loaded.id)
        # A corpus looks at `current`, so it follows a promotion.
        whole = "cluster" if cluster else "corpus"
        job = "experiment" if settings else whole if loaded.corpus and not promote else "release"
        outcome = launch(loaded, place, job, overrides=variants[0])
        show_outcome(outcome, with_standing=not promote)
        if promote:
            adopt(outcome.release.folder)
        elif settings:
            say("This was an experiment: the recipe's own assets, `current` and `latest` are as they were.")
        if promote and loaded.corpus and not settings:
            outcome = launch(loaded, place, whole)
    if outcome.corpus and loaded.corpus:
        show_corpus(place_of(outcome.corpus), read_corpus(outcome.corpus))
