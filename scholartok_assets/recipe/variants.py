"""The variants of a sweep, with the recipe's own values among them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scholartok_assets.recipe.overrides import with_overrides
from scholartok_assets.recipe.schema import Recipe


class Variant(NamedTuple):
    name: str  # its values
    overrides: Mapping[str, Any]
    values: Mapping[str, Any]  # of the keys that are swept


def _value_at(recipe: Recipe, key: str) -> Any:
    """With defaults filled in and units worked out, so that two spellings of one value are equal."""
    found: Any = recipe.as_data()
    for source, share in zip(found["sources"], recipe.weights.values(), strict=True):
        source["weight_percent"] = round(float(100 * share), 4)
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
    for overrides in (shared, *grid):
        values = {key: _value_at(with_overrides(recipe, overrides), key) for key in swept}
        name = ", ".join(_spelled(overrides.get(key, value)) for key, value in values.items())
        first = variants.get(repr(values), Variant(name, overrides, values))
        variants[repr(values)] = first._replace(name=name)
    return list(variants.values())
