"""Making nodes, with the checks before them and the links after them. Neither changes what is made."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from scholartok_assets.pipeline.graph import Artifact, Artifacts, Node, Run, make_each
from scholartok_assets.pipeline.preflight import check_before_download, check_corpus
from scholartok_assets.pipeline.refresh import newer_pins, remember_sources
from scholartok_assets.pipeline.steps.provenance import recipe_used
from scholartok_assets.pipeline.steps.release import drift_from_current
from scholartok_assets.pipeline.steps.samples import sample
from scholartok_assets.pipeline.steps.sources import observe
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.recipe.schema import CURRENT
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import adopt_first, follow, move_link


def _publish(run: Run, release: Artifact[StoredRelease], graph: Artifacts) -> None:
    """The first release becomes `current`. An experiment moves no link."""
    folder, recipe, pins = release.content.folder, recipe_used(run.recipe, graph), graph.of(observe)
    if run.purpose != "experiment":
        adopt_first(folder)
    revisions = {name: pin.revision for name, pin in pins.items()}
    newer = {} if run.purpose == "refresh" else newer_pins(run.home, recipe, revisions)
    compared = not newer and follow(folder.with_name("current")) != folder.resolve()
    # Neither release ever changes, so a comparison of the two that the ledger has is still right.
    drift = (release.value.drift or drift_from_current(run, graph)) if compared else None
    made_by = release.value.ledger.made_by
    if not made_by or (made_by.startswith("experiment") and run.purpose != "experiment"):
        made_by = f"{run.purpose} {describe_overrides(run.overrides)}".strip()
    release.value.record(drift=drift, newer_pins=newer, made_by=made_by)
    if run.purpose == "experiment":
        return
    remember_sources(run.home, recipe, pins, refreshed=run.purpose == "refresh")
    if run.purpose == "refresh":
        move_link("refreshed", folder)
    if not (newer and release.content.reused):  # old pins lead back to an old release, which is not the latest
        move_link("latest", folder)


def run_each(run: Run, nodes: Sequence[Node[Any]], artifacts: Artifacts) -> Iterator[Node[Any]]:
    """Adds these nodes' artifacts, and gives each node once it is made."""
    if any(node.step is sample for node in nodes):
        check_before_download(run.recipe)
        if run.purpose == "run":  # a release that is made alone may be promoted before the corpus is made
            check_corpus(
                run.recipe, None if run.ends_at_release else follow(run.home.releases(run.recipe.id) / CURRENT)
            )
    for node in make_each(nodes, artifacts, run):
        if node.key == "release":
            _publish(run, artifacts[node.key], artifacts.lineage_of(node.parents))
        yield node


def run_nodes(run: Run, nodes: Sequence[Node[Any]], artifacts: Artifacts) -> None:
    """After a failure, `artifacts` holds what was made before it."""
    deque(run_each(run, nodes, artifacts), maxlen=0)
