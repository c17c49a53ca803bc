"""Artifacts pass between assets by reference. A materialization holds the reference, and the store the files."""

from pathlib import Path
from typing import Any

import dagster as dg

from scholartok_assets.defs.names import Names, node_key
from scholartok_assets.pipeline.graph import Artifact, Origin
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.storage.home import Home
from scholartok_assets.storage.store import Content, Store
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest

REFERENCE = "artifact"


def _made_by(instance: dg.DagsterInstance, run_id: str) -> dict[dg.AssetKey, dg.AssetMaterialization]:
    records = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION).records
    return {one.asset_key: one for record in records if (one := record.asset_materialization)}


def _values(materialization: dg.AssetMaterialization) -> dict[str, Any]:
    return {name: entry.value for name, entry in materialization.metadata.items()}


def folder_of(home: Home, materialization: dg.AssetMaterialization) -> Path | None:
    reference = _values(materialization).get(REFERENCE)
    return home.root / reference["folder"] if reference else None


def folders_made(home: Home, instance: dg.DagsterInstance, run_id: str) -> dict[str, Path]:
    """Where the results of a run are, by the keys of their nodes."""
    return {
        node_key(key): folder for key, one in _made_by(instance, run_id).items() if (folder := folder_of(home, one))
    }


class ArtifactIO(dg.IOManager):
    """An input is this run's artifact if it has made one, and otherwise that of the last materialization."""

    def __init__(self, names: Names, home: Home, instance: dg.DagsterInstance, run_id: str) -> None:
        self._names, self._home, self._instance, self._store = names, home, instance, Store(home.store)
        self._in_other_processes = _made_by(instance, run_id)
        self._known: dict[str, Artifact[Any]] = {}
        self._recipe = digest(names.recipe)[:20]

    def reference(self, artifact: Artifact[Any]) -> dict[str, dg.JsonMetadataValue]:
        """To be recorded with the materialization of an artifact that this run has made."""
        content, origin = artifact.content, artifact.origin
        if not self._store.recall("recipe", self._recipe):
            self._store.remember(self._names.recipe.as_data(), "recipe", self._recipe)
        self._known[artifact.node.key] = artifact
        folder = (
            content.folder.relative_to(root)
            if content.folder.is_relative_to(root := self._home.root)
            else content.folder
        )
        place = {"folder": folder.as_posix(), "digest": content.digest}
        made = {"recipe": self._recipe, "code_version": origin.code_version, "inputs": dict(origin.inputs)}
        return {REFERENCE: dg.MetadataValue.json({**place, "label": content.label, **made})}

    def handle_output(self, context: dg.OutputContext, obj: Artifact[Any]) -> None:
        context.add_output_metadata(self.reference(obj))

    def load_input(self, context: dg.InputContext) -> Artifact[Any]:
        return self.find(node_key(context.asset_key))

    def find(self, key: str) -> Artifact[Any]:
        if key not in self._known:
            asset = self._names.key(key)
            if not (last := self._in_other_processes.get(asset)):
                event = self._instance.get_latest_materialization_event(asset)
                last = event.asset_materialization if event else None
            reference = _values(last).get(REFERENCE) if last else None
            if not reference:
                raise InputError(f"{key} has no result to build on. Materialize {key} first, or click Materialize all.")
            self._known[key] = self._referred_to(key, reference)
        return self._known[key]

    def _referred_to(self, key: str, reference: dict[str, Any]) -> Artifact[Any]:
        content = Content(self._home.root / reference["folder"], reference["digest"], reference["label"], True)
        then = reference["recipe"] != self._recipe and self._store.recall("recipe", reference["recipe"])
        recipe = Recipe.model_validate(then) if then else self._names.recipe
        origin = Origin(recipe, reference["code_version"], reference["inputs"])
        if not content.folder.exists():
            raise InputError(f"The files of {key} are no longer in {self._home.root}. Materialize {key} again.")
        return Artifact(self._names.nodes[key], content, origin)
