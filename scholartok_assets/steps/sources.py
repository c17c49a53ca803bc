"""Sources: which files each one has now. Its revision is its version."""

from scholartok_assets.graph import Artifacts, Node, Run, effect
from scholartok_assets.recipe.known import read_options
from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.records import Record, digest
from scholartok_assets.sources.pin import Pin, pin
from scholartok_assets.store import Content, load_result
from scholartok_assets.text import markdown, slugs

# Keys of a source that change neither which files it has nor how they are read, with their defaults.
DESCRIPTIVE = {"weight_percent": None, "synthetic": False, "source_url": None}


class _Observed(Record):
    pin: Pin


@effect(version=1, load=lambda folder: load_result(_Observed)(folder).pin)
def observe(run: Run, source: Source, _: Artifacts) -> Content:
    revision = run.revisions.get(source.name)
    if revision and not source.repo:  # a refresh could not reach these files, and keeps their last sample
        found = Pin(revision, revision, (), read_options(source))
    else:
        found = pin(source.model_copy(update={"revision": revision or source.revision}), run.store, run.recipe.locate)
    kept = run.store.keep("source", found, lambda _: _Observed(pin=found))
    # A commit that touches none of its files gives the same digest, so nothing is sampled again.
    return Content(kept.folder, digest(found.fingerprint, found.reading), found.revision)


def _describe(source: Source) -> str:
    place = source.repo or source.path or f"The {source.installed} of the installed packages"
    reading = read_options(source)
    return markdown(
        f"{place}{' (synthetic)' if source.synthetic else ''}. "
        f"Text: {reading.describe_text()}. Parent: {reading.describe_parent()}."
    )


def source_nodes(recipe: Recipe) -> dict[str, Node[Pin]]:
    return {
        name: Node(
            f"source/{slug}",
            observe,
            recipe.source(name).model_copy(update=DESCRIPTIVE),
            group="sources",
            description=_describe(recipe.source(name)),
            source=name,
        )
        for name, slug in slugs(source.name for source in recipe.sources).items()
    }
