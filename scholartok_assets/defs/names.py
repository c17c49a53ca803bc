"""A recipe's names in Dagster, and its nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from scholartok_assets.pipeline.graph import Node
from scholartok_assets.pipeline.steps import tokenizer_graph
from scholartok_assets.pipeline.steps.corpus import corpus_graph
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.util.text import slugs


def _prefix(recipe_id: str) -> str:
    return slugs([recipe_id])[recipe_id]


def asset_key(recipe_id: str, key: str) -> dg.AssetKey:
    return dg.AssetKey([_prefix(recipe_id), *key.split("/")])


def named(recipe_id: str, word: str) -> str:
    """The name of a job, an op or a resource."""
    return f"{_prefix(recipe_id).replace('-', '_')}_{word}"


def node_key(asset: dg.AssetKey) -> str:
    return "/".join(asset.path[1:])


@dataclass(frozen=True)
class Names:
    recipe: Recipe
    is_outdated: bool = False  # its file now gives other assets than those that Dagster has loaded

    @cached_property
    def nodes(self) -> dict[str, Node[Any]]:
        graph = tokenizer_graph(self.recipe)
        return {node.key: node for node in (*graph, *corpus_graph(self.recipe, graph))}

    @cached_property
    def prefix(self) -> str:
        return _prefix(self.recipe.id)

    def of(self, word: str) -> str:
        return named(self.recipe.id, word)

    def group(self, word: str) -> str:
        """Three boxes are as many as the job's page can show at a size that can be read. Each opens to its groups."""
        part = "text" if word in ("sources", "samples", "splits") else "corpus" if "corpus" in word else "release"
        return f"{part}/{self.of(word)}"

    def key(self, key: str) -> dg.AssetKey:
        return asset_key(self.recipe.id, key)

    def output(self, key: str) -> str:
        return self.key(key).to_python_identifier()

    def version_tags(self, code_version: str, data_version: str, inputs: Mapping[str, str]) -> dict[str, str]:
        """Left to itself, Dagster records the versions that were latest when the step began. That misses a source that
        the step has observed since, and names another run's results if two run at once."""
        tags = {f"input_data_version/{self.key(key).to_user_string()}": version for key, version in inputs.items()}
        tags |= {"code_version": code_version, "data_version": data_version}
        return {f"dagster/{name}": version for name, version in tags.items()}

    def logged(self, key: str, metadata: Mapping[str, Any], tags: dict[str, str]) -> dg.AssetMaterialization:
        """For an asset that is no output of its step. Dagster heeds an input's version only if it has a pointer."""
        pointers = {tag.replace("data_version", "event_pointer", 1): "NULL" for tag in tags if "/input_" in tag}
        return dg.AssetMaterialization(self.key(key), metadata=metadata, tags=tags | pointers)
