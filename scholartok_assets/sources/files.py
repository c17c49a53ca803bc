"""Which of a folder's or a repository's files are the data."""

import io
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import PurePosixPath

from scholartok_assets.errors import InputError
from scholartok_assets.recipe.patterns import expand_ranges, is_glob, matches
from scholartok_assets.recipe.schema import Format

log = logging.getLogger("scholartok")

COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|xz|bz2)$", re.IGNORECASE)
_SUFFIXES: dict[str, Format] = {
    ".parquet": "parquet", ".pq": "parquet", ".arrow": "arrow", ".feather": "arrow", ".ipc": "arrow",
    ".jsonl": "json", ".ndjson": "json", ".json": "json", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv",
}  # fmt: skip
_CLUTTER = re.compile(
    r"(^|/)(\.|~\$|(__MACOSX|__pycache__|node_modules)/|(_SUCCESS|_metadata|_common_metadata|Thumbs\.db|desktop\.ini)$)"
    r"|(^|/)(state|dataset_infos?|dataset_dict)\.json$|(^|/)(cache-\w+\.arrow|recipe\.(ya?ml|toml|json))$|~$"
    r"|\.(png|jpe?g|gif|webp|ico|mp[34]|wav|pyc|so|dll|exe|bin|npy|crc|woff2?|ttf)$",
    re.IGNORECASE,
)
_PAPERWORK = re.compile(
    r"(^|/)((readme|licen[cs]e|notice|changelog)(\.(md|txt|rst))?|(manifest|metadata|stats)\.json)$", re.IGNORECASE
)


@dataclass(frozen=True)
class File:
    name: str  # within its source
    size: int
    digest: str
    location: str  # a path or a Hub URL
    label: str  # as messages show it

    @property
    def stem(self) -> str:
        return re.sub(r"\.[^./]+$", "", COMPRESSED.sub("", self.name))

    def open(self) -> io.RawIOBase:
        if re.match("https?://", self.location):
            from scholartok_assets.sources.remote import RemoteFile  # httpx costs local reads 0.2 s

            return RemoteFile(self.location, self.size, self.label)
        try:
            return io.FileIO(self.location)
        except OSError as error:
            raise InputError(
                f"Cannot open {self.label}: {error.strerror}. Check the file and its permissions."
            ) from None


def format_by_name(name: str) -> Format | None:
    """None where the name has no suffix to go by."""
    suffix = PurePosixPath(COMPRESSED.sub("", name)).suffix.lower()
    return _SUFFIXES.get(suffix, "text") if re.search("[a-z]", suffix) else None


def _data_files(sizes: Mapping[str, int], wanted: Format | None) -> list[str]:
    names = [name for name in sizes if not _CLUTTER.search(name)]
    kinds = {name: format_by_name(name) for name in names if not _PAPERWORK.search(name)}
    if wanted == "text":
        return names
    if wanted:
        return [name for name, kind in kinds.items() if kind == wanted] or list(kinds)
    texts = [name for name, kind in kinds.items() if kind == "text"]
    tables = [name for name, kind in kinds.items() if kind != "text" and (kind or COMPRESSED.search(name))]
    # A folder of code or notes holds the odd JSON or CSV file too; shards are seldom there by accident.
    shards = any(not name.lower().endswith((".json", ".csv", ".tsv")) for name in tables)
    heavier = sum(sizes[name] for name in tables) > sum(sizes[name] for name in texts)
    if len(tables) > len(texts) or (heavier and (shards or len(texts) < 10)):
        return tables
    if not texts:
        return list(kinds) or names
    return [name for name in names if format_by_name(name) in ("text", None) and name not in tables]


def choose(sizes: Mapping[str, int], patterns: Sequence[str], wanted: Format | None, where: str) -> list[str]:
    """The names that the patterns ask for, or the data files if there are no patterns; sorted, each once."""
    chosen: set[str] = set() if patterns else set(_data_files(sizes, wanted))
    unmatched = []
    for written in patterns:
        for pattern in [written] if written in sizes else expand_ranges(written):
            pattern = pattern.removeprefix("./").rstrip("/")
            if pattern in sizes:
                found = [pattern]
            elif inside := {name: size for name, size in sizes.items() if name.startswith(f"{pattern}/")}:
                found = _data_files(inside, wanted)
            else:
                found = [
                    name for name in sizes if is_glob(pattern) and matches(pattern, name) and not _CLUTTER.search(name)
                ]
            chosen.update(found)
            if not found:
                unmatched.append(pattern)
    if unmatched:
        more = f" (and {len(unmatched) - 1} more)" if len(unmatched) > 1 else ""
        near = "".join(f" The nearest is {name}." for name in get_close_matches(unmatched[0], list(sizes)[:5000], 1))
        raise InputError(f"{where} has no file {unmatched[0]}{more}. Correct `files`.{near}")
    if not chosen:
        raise InputError(f"{where} holds no text or data files. Name a folder that does, or its files.")
    others = [
        name for name in sizes if not (patterns or name in chosen or _CLUTTER.search(name) or _PAPERWORK.search(name))
    ]
    if others:
        log.warning(
            "%s: reading %d files; %d of another kind are left out, such as %s",
            where,
            len(chosen),
            len(others),
            min(others),
        )
    return sorted(chosen)
