"""Has any source changed since this home last built the recipe?"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from scholartok_assets.errors import ScholartokError
from scholartok_assets.home import Home
from scholartok_assets.pipeline.data import for_each_source
from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.sources.pin import Pin, is_commit, pin
from scholartok_assets.store import Record, Store, Versioned, digest, locked, write_json


class Seen(Record):
    revision: str
    fingerprint: str


class _State(Versioned):
    sources: dict[str, Seen] = {}  # by `_identity`, so that editing a source's pin starts from that pin


@dataclass(frozen=True)
class Upstream:
    changed: list[str] = field(default_factory=list)
    revisions: dict[str, str] = field(default_factory=dict)  # what a refresh run reads in place of the recipe's pins
    failures: list[ScholartokError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        quiet = "No other source has changed." if self.changed or self.failures else "No source has changed."
        return "\n".join([*self.notes, quiet])


def _identity(source: Source) -> str:
    return digest(source.name, source.repo, source.revision, source.track, source.path, source.installed, source.files)[
        :20
    ]


def _read_state(home: Home, recipe: Recipe) -> _State:
    path = home.state(recipe.id) / "seen.json"
    return _State.model_validate_json(path.read_bytes()) if path.exists() else _State()


def remember_sources(home: Home, recipe: Recipe, pins: Mapping[str, Pin], *, refreshed: bool) -> None:
    """Only after a run has ended well, so that a failed refresh is tried again. Old pins do not undo a refresh."""
    with locked(home.locks / f"seen-{recipe.id}"):
        seen = _read_state(home, recipe).sources | {
            _identity(source): Seen(revision=pins[source.name].revision, fingerprint=pins[source.name].fingerprint)
            for source in recipe.sources
            if refreshed or not is_commit(source.revision)
        }
        home.state(recipe.id).mkdir(parents=True, exist_ok=True)
        write_json(home.state(recipe.id) / "seen.json", _State(sources=seen))


def look_upstream(recipe: Recipe, home: Home) -> Upstream:
    store, state, upstream = Store(home.store), _read_state(home, recipe), Upstream()

    def look(name: str) -> None:
        source = recipe.source(name)
        before: Seen | Pin | None = state.sources.get(_identity(source))
        try:
            if source.repo:
                before = before or (pin(source, store) if source.revision else None)
                now = pin(source.model_copy(update={"revision": source.track}), store)
            else:
                now = pin(source, store, recipe.locate)
        except ScholartokError as error:
            upstream.failures.append(type(error)(f"Source {name}: {error}"))
            upstream.notes.append(f"Source {name} could not be looked up, and stays as it was: {error}")
            if before:
                upstream.revisions[name] = before.revision
            return
        if before and before.fingerprint == now.fingerprint:
            if before.revision != now.revision:
                upstream.notes.append(f"Source {name}: commit {now.revision[:8]} touches none of its files.")
        else:
            upstream.changed.append(name)
            upstream.notes.append(
                f"Source {name} changed: {before.revision[:8] if before else 'not built'} to {now.revision[:8]}."
            )
        if source.repo:
            upstream.revisions[name] = now.revision if name in upstream.changed or not before else before.revision

    list(for_each_source([source.name for source in recipe.sources], look))
    upstream.notes.sort()
    return upstream


def refresh_is_running(home: Home, recipe: Recipe) -> bool:
    """By its lock, which a killed run cannot keep."""
    with suppress(BlockingIOError), locked(home.refresh_lock(recipe.id), wait=False):
        return False
    return True
