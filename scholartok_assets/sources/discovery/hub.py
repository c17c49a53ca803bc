"""The files of a Hub source, at one commit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast
from urllib.parse import quote

from huggingface_hub import constants

from scholartok_assets.recipe.addresses import is_commit
from scholartok_assets.recipe.schema import Source
from scholartok_assets.recipe.syntax import as_text
from scholartok_assets.sources.discovery.cards import CARD
from scholartok_assets.sources.discovery.listing import choose
from scholartok_assets.sources.discovery.tree import Entries, as_listing, list_needed
from scholartok_assets.sources.files import File
from scholartok_assets.storage.hub.api import commit_of, list_folder
from scholartok_assets.storage.hub.faults import require_plain_endpoint
from scholartok_assets.storage.store import Hints

T = TypeVar("T")


@dataclass(frozen=True)
class _Commit:
    """A commit never changes, so the store spares a later run every request."""

    repo: str
    commit: str
    store: Hints | None

    def _once(self, find: Callable[[], T], *topic: object) -> T:
        topic = topic[0], self.repo, self.commit, *topic[1:]
        if (found := self.store.recall(*topic) if self.store else None) is None:
            found = find()
            if self.store:
                self.store.remember(found, *topic)
        return cast(T, found)

    def tree(self, folder: str, recursive: bool) -> Entries:
        return self._once(partial(list_folder, self.repo, self.commit, folder, recursive), "tree", folder, recursive)

    def file(self, name: str, entries: Entries) -> File:
        url = f"{constants.ENDPOINT}/datasets/{self.repo}/resolve/{self.commit}/{quote(name)}"
        return File(name, *entries[name], url, f"{self.repo}/{name}")

    def card(self, entries: Entries) -> str:
        return self._once(lambda: as_text(self.file(CARD, entries).read()), "card") if CARD in entries else ""


def hub_files(source: Source, repo: str, store: Hints | None) -> tuple[str, list[File]]:
    require_plain_endpoint()
    commit = wanted = source.revision or source.track
    if not is_commit(wanted):
        known = store.recall("branch", repo, wanted) if store and constants.is_offline_mode() else None
        commit = known or commit_of(repo, wanted)
        if store:
            store.remember(commit, "branch", repo, wanted)
    at = _Commit(repo, commit, store)
    entries = list_needed(source, at.tree)
    listing = as_listing(f"{repo}@{commit[:8]}", entries, partial(at.card, entries))
    return commit, [at.file(name, entries) for name in choose(listing, source)]


def hub_card(source: Source, repo: str, commit: str, store: Hints | None) -> str:
    """Empty if the dataset has none."""
    at = _Commit(repo, commit, store)
    return at.card(at.tree("", not source.files))
