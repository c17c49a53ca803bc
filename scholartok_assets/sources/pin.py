"""A source, fixed to the exact files that a run reads."""

import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from scholartok_assets.recipe.known import ReadOptions, read_options
from scholartok_assets.recipe.patterns import expand_ranges, is_glob
from scholartok_assets.recipe.schema import Source
from scholartok_assets.recipe.syntax import as_text
from scholartok_assets.records import digest
from scholartok_assets.sources.cards import CARD
from scholartok_assets.sources.files import File, format_by_name
from scholartok_assets.sources.listing import Listing, choose
from scholartok_assets.sources.local import installed_files, local_files
from scholartok_assets.sources.repeats import each_once
from scholartok_assets.store import Store


@dataclass(frozen=True)
class Pin:
    revision: str  # a commit, or for local files their fingerprint
    fingerprint: str  # of the files' names and content: a commit that touches none of them leaves it unchanged
    files: tuple[File, ...]
    reading: ReadOptions


def is_commit(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision or "") is not None


def _folders(patterns: tuple[str, ...]) -> set[tuple[str, bool]]:
    """The folders to list, and whether recursively: a large repository's whole tree takes hundreds of requests."""
    folders = set()
    for pattern in itertools.chain.from_iterable(map(expand_ranges, patterns)):
        parts = pattern.removeprefix("./").rstrip("/").split("/")
        fixed = list(itertools.takewhile(lambda part: not is_glob(part), parts[:-1]))
        folders.add(("/".join(fixed), len(fixed) < len(parts) - 1 or parts[-1] == "**"))
        if not is_glob(pattern) and format_by_name(pattern) is None and "." not in parts[-1]:
            folders.add(("/".join(parts), True))
    return folders or {("", True)}


def _hub_files(source: Source, repo: str, store: Store | None) -> tuple[str, list[File]]:
    from huggingface_hub.constants import is_offline_mode

    from scholartok_assets.sources import hub  # httpx costs local reads 0.2 s

    commit = wanted = source.revision or source.track
    if not is_commit(wanted):
        commit = (store and is_offline_mode() and store.recall("branch", repo, wanted)) or hub.commit_of(repo, wanted)
        if store:
            store.remember(commit, "branch", repo, wanted)
    folders = sorted(
        _folders(source.files) | ({("", False)} if source.files and (source.config or source.split) else set())
    )
    entries: dict[str, tuple[int, str]] | None = store.recall("listing", repo, commit, folders) if store else None
    if entries is None:
        pages = (hub.list_files(repo, commit, folder, recursive=recursive) for folder, recursive in folders)
        entries = {name: entry for page in pages for name, entry in page.items()}
        if store:
            store.remember(entries, "listing", repo, commit, folders)

    def file(name: str) -> File:
        return File(name, *entries[name], hub.file_url(repo, commit, name), f"{repo}/{name}")

    def read_card() -> str:
        card: str | None = store.recall("card", repo, commit) if store else None
        if card is None:
            with io.BufferedReader(file(CARD).open()) as opened:
                card = as_text(opened.read(entries[CARD][0]))
            if store:
                store.remember(card, "card", repo, commit)
        return card

    listing = Listing(f"{repo}@{commit[:8]}", {name: size for name, (size, _) in entries.items()}, read_card)
    return commit, each_once([file(name) for name in choose(listing, source)])


def pin(source: Source, store: Store | None, locate: Callable[[str], Path] = Path) -> Pin:
    """`locate` finds a local source's path. Without a store nothing is written, and local files are not hashed."""
    commit = None
    if source.repo:
        commit, files = _hub_files(source, source.repo, store)
    elif source.path:
        files = each_once(local_files(source, locate(source.path).resolve(), store))
    else:
        files = installed_files(store)
    fingerprint = digest([(file.name, file.size, file.digest) for file in files])[:40]
    reading = read_options(source)
    if reading.format != "text" and all(format_by_name(file.name) == reading.format for file in files):
        reading = replace(reading, format=None)  # stating what the names already say is no reason to sample again
    return Pin(commit or fingerprint, fingerprint, tuple(files), reading)
