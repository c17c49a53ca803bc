"""A source, fixed to the exact files that a run reads."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.recipe.known import ReadOptions, read_options
from scholartok_assets.recipe.patterns import expand_ranges, is_glob
from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.files import File, choose, format_by_name
from scholartok_assets.sources.local import installed_files, local_files, stamp
from scholartok_assets.store import Store, digest, file_digest


@dataclass(frozen=True)
class Pin:
    revision: str  # a commit, or for local files their fingerprint
    fingerprint: str  # of the files' names and content: a commit that touches none of them leaves it unchanged
    files: tuple[File, ...]
    reading: ReadOptions
    stamps: tuple[str, ...] = ()  # of local files that were hashed, in their order

    def require_unchanged(self) -> None:
        """A pin may be used long after it was taken. A file that was only touched or linked to is still good."""
        for file, then in zip(self.files, self.stamps, strict=False):
            path = Path(file.location)
            if not path.exists() or (stamp(path.stat()) != then and file_digest(path) != file.digest):
                raise InputError(
                    f"{path} has changed since the source was last looked at. "
                    "Run the command again, or materialize the source's sample."
                )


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
    folders = sorted(_folders(source.files))
    entries: dict[str, tuple[int, str]] | None = store.recall("listing", repo, commit, folders) if store else None
    if entries is None:
        pages = (hub.list_files(repo, commit, folder, recursive=recursive) for folder, recursive in folders)
        entries = {name: entry for page in pages for name, entry in page.items()}
        if store:
            store.remember(entries, "listing", repo, commit, folders)
    names = choose(
        {name: size for name, (size, _) in entries.items()}, source.files, source.format, f"{repo}@{commit[:8]}"
    )
    files = [File(name, *entries[name], hub.file_url(repo, commit, name), f"{repo}/{name}") for name in names]
    return commit, files


def pin(source: Source, store: Store | None, locate: Callable[[str], Path] = Path) -> Pin:
    """`locate` finds a local source's path. Without a store nothing is written, and local files are not hashed."""
    commit = None
    if source.repo:
        commit, files = _hub_files(source, source.repo, store)
    elif source.path:
        files = local_files(source, locate(source.path).resolve(), store)
    else:
        files = installed_files(store)
    fingerprint = digest([(file.name, file.size, file.digest) for file in files])[:40]
    reading = read_options(source)
    if reading.format != "text" and all(format_by_name(file.name) == reading.format for file in files):
        reading = replace(reading, format=None)  # stating what the names already say is no reason to sample again
    stamps = tuple(stamp(Path(file.location).stat()) for file in files) if store and not commit else ()
    return Pin(commit or fingerprint, fingerprint, tuple(files), reading, stamps)
