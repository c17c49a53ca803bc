from scholartok_assets.cli.common import HomeOption, RecipeArgument, say
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import combine


def refresh(recipe: RecipeArgument, home: HomeOption = None) -> None:
    """Look for changed sources, and make a new release from them. It sets `current` only if there is none."""
    from scholartok_assets.pipeline.refresh import look_upstream
    from scholartok_assets.recipe.load import load_recipe

    place, loaded = Home.find(home), load_recipe(recipe)
    upstream = look_upstream(loaded, place)
    say(str(upstream))
    if upstream.changed:
        from scholartok_assets.cli.summary import show_outcome
        from scholartok_assets.defs.launch import launch

        show_outcome(launch(loaded, place, "release", refresh=True, revisions=upstream.revisions))
    if upstream.failures:
        raise combine(upstream.failures)
