"""Choose, freeze and apply a byte-level BPE tokenizer.

The public surface is `load_recipe`, `build_definitions`, `RecipeComponent` and `Release`; the other names may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scholartok_assets.defs.component import RecipeComponent
    from scholartok_assets.defs.factory import build_definitions
    from scholartok_assets.recipe.load import load_recipe
    from scholartok_assets.release.frozen import Release

__all__ = ["RecipeComponent", "Release", "build_definitions", "load_recipe"]

# The libraries read these when they are imported, and child processes inherit them.
os.environ.update(DAGSTER_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true", HF_HUB_DISABLE_TELEMETRY="1")

_MODULES = {
    "RecipeComponent": "defs.component",
    "Release": "release.frozen",
    "build_definitions": "defs.factory",
    "load_recipe": "recipe.load",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """`dg` finds components by this."""
    return __all__
