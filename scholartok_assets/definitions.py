"""What workspace.yaml loads: the recipes in SCHOLARTOK_RECIPES, separated like PATH, or else the shipped ones."""

import os

from scholartok_assets.defs.factory import RECIPES, own_deployment
from scholartok_assets.recipe.load import SHIPPED

defs = own_deployment(os.environ[RECIPES].split(os.pathsep) if os.environ.get(RECIPES) else SHIPPED)
