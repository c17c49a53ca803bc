"""The variants of a sweep, with the recipe's own values among them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scholartok_assets.recipe.overrides import with_overrides
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest


class Variant(NamedTuple):
    name: str  # its values
    overrides: Mapping[str, Any]
    values: Mapping[str, Any]  # of the keys that are swept


def _settings(recipe: Recipe) -> dict[str, Any]:
    """With defaults filled in and units worked out, so that two spellings of one value are equal."""
    settings = recipe.as_data()
    for source, share in zip(settings["sources"], recipe.weights.values(), strict=True):
        source["weight_percent"] = round(float(100 * share), 4)
    return settings


def _value_at(found: Any, key: str) -> Any:
    while key and found is not None:
        if isinstance(found, list):
            named = {one["name"]: one for one in found if isinstance(one, dict) and "name" in one}
            found = named | {str(number): one for number, one in enumerate(found)}
        name = max((name for name in found if f"{key}.".startswith(f"{name}.")), key=len, default=key)
        found, key = found.get(name), key[len(name) + 1 :]
    return found


def _spelled(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return "none" if value is None else str(whole).replace("'", "")


def with_control(recipe: Recipe, grid: Sequence[Mapping[str, Any]]) -> list[Variant]:
    """The first is the recipe itself, with any setting that all variants share. Each variant is there once."""
    swept = [key for key, value in grid[0].items() if any(own[key] != value for own in grid)] or list(grid[0])
    shared, variants = {key: value for key, value in grid[0].items() if key not in swept}, dict[str, Variant]()
    try:
        with_overrides(recipe, shared)
    except InputError:  # they make sense only beside the swept ones
        shared = {}
    for overrides in (shared, *grid):
        settings = _settings(with_overrides(recipe, overrides))
        values = {key: _value_at(settings, key) for key in swept}
        name = ", ".join(_spelled(overrides.get(key, value)) for key, value in values.items())
        variants[digest(settings)] = variants.get(digest(settings), Variant(name, overrides, values))._replace(
            name=name
        )
    control, *others = variants.values()
    is_taken = any(other.name == control.name for other in others)
    return [control._replace(name=f"{control.name} as written") if is_taken else control, *others]
