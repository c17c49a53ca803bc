"""A folder against its manifest; the same for releases and corpora."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scholartok_assets.errors import InputError
from scholartok_assets.store import FORMAT_VERSION, cores, file_digest, read_json


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not path.is_file():
        raise InputError(
            f"{folder} has no manifest.json. Name a release, like data/releases/ID/current, or a finished corpus."
        )
    try:
        manifest: dict[str, Any] = read_json(path)
        newer, _ = manifest["format_version"] > FORMAT_VERSION, manifest["files"].items()
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or is not scholartok's. Restore it from a copy.") from None
    if newer:
        raise InputError(f"{path} has format version {manifest['format_version']}. Upgrade scholartok to read it.")
    return manifest


def file_names(folder: Path) -> list[str]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(name.as_posix() for name in names if not any(part.startswith(".") for part in name.parts))


def checksums(folder: Path, names: Collection[str]) -> dict[str, str]:
    with ThreadPoolExecutor(cores()) as pool:
        return dict(zip(names, pool.map(file_digest, (folder / name for name in names)), strict=True))


def differences(folder: Path, expected: dict[str, str], unlisted: Collection[str] = ()) -> list[str]:
    present = set(file_names(folder)) - {"manifest.json", *unlisted}
    found = checksums(folder, sorted(present.intersection(expected)))
    return [
        *(f"{name} is missing" for name in expected if name not in present),
        *(f"{name} has changed" for name in found if found[name] != expected[name]),
        *(f"{name} is not in the manifest" for name in sorted(present.difference(expected))),
    ]
