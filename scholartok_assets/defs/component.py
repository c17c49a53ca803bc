"""A recipe as a Dagster Component."""

import os

import dagster as dg
from pydantic import Field

from scholartok_assets.defs.factory import build_definitions
from scholartok_assets.recipe.load import SHIPPED


class RecipeComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs and schedule of a scholartok recipe."""

    recipe: str = Field(description="The recipe's file, relative to this one, or the name of a shipped recipe.")
    home: str | None = Field(
        default=None,
        description="The folder for results, relative to this file. Default: SCHOLARTOK_HOME, else data/.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        recipe = self.recipe if self.recipe in SHIPPED else context.path / os.path.expanduser(self.recipe)
        usual = os.environ.get("SCHOLARTOK_HOME") or context.project_root / "data"
        return build_definitions(recipe, context.path / os.path.expanduser(self.home) if self.home else usual)
