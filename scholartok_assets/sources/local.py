"""Local files, known by their content, and the installed packages that the demo reads."""

import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.home import Home
from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.files import File, choose
from scholartok_assets.store import Store, cores, file_digest
from scholartok_assets.text import printable, size

log = logging.getLogger("scholartok")
SLOW_TO_HASH = 2 << 30  # bytes

# All are dependencies of scholartok, so the demo does not change with whatever else is installed.
PACKAGES = (
    "dagster",
    "huggingface_hub",
    "mlflow",
    "numba",
    "numpy",
    "polars",
    "pyarrow",
    "pydantic",
    "rich",
    "sqlalchemy",
)


def _saved_shards(folder: Path) -> list[str] | None:
    """The shards of a `save_to_disk` folder, which is known by its state.json, whatever it is called."""
    try:
        return [entry["filename"] for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _walk(root: Path) -> dict[str, Path]:
    found, visited = {}, set()
    for top, folders, names in os.walk(root, followlinks=True):
        folder = Path(top)
        if (real := folder.resolve()) in visited or Home(real.parent).owns(real.name):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        saved = _saved_shards(folder) if "state.json" in names else None
        for name in saved or names:
            if (path := folder / name).is_file():
                found[printable(path.relative_to(root).as_posix())] = path
            elif saved:
                raise InputError(f"{path} is listed in state.json but is missing. Save or copy the dataset again.")
    return found


def stamp(status: os.stat_result) -> str:
    """It changes whenever the file does."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def _identify(paths: dict[str, Path], store: Store | None, topic: str) -> list[File]:
    """Hash each file, unless it is untouched since the store last did. Without a store, nothing is hashed."""
    known = (store.recall("digests", topic) if store else None) or {}
    statuses = {name: path.stat() for name, path in paths.items()}
    stamps = {name: stamp(status) for name, status in statuses.items()}
    digests = {own: known.get(own, "") for own in stamps.values()}
    if store and (new := [name for name in paths if stamps[name] not in known]):
        if (total := sum(statuses[name].st_size for name in new)) >= SLOW_TO_HASH:
            log.info("Hashing %s of new input, once, so that a changed file is noticed", size(total))
        with ThreadPoolExecutor(cores()) as pool:
            digests.update(pool.map(lambda name: (stamps[name], file_digest(paths[name])), new))
        store.remember(digests, "digests", topic)
    return [
        File(name, statuses[name].st_size, digests[stamps[name]], str(path), str(path)) for name, path in paths.items()
    ]


def local_files(source: Source, root: Path, store: Store | None) -> list[File]:
    if root.is_file():
        return _identify({printable(root.name): root}, store, str(root))
    if not root.is_dir():
        raise InputError(
            f"{root} does not exist. Correct the path; in a recipe, it is relative to the recipe's folder."
        )
    paths = _walk(root)
    names = choose({name: path.stat().st_size for name, path in paths.items()}, source.files, source.format, str(root))
    return _identify({name: paths[name] for name in names}, store, f"{root} {source.files}")


def installed_files(store: Store | None) -> list[File]:
    roots = [Path(spec.origin).parent for package in PACKAGES if (spec := find_spec(package)) and spec.origin]
    paths = {path.relative_to(root.parent).as_posix(): path for root in roots for path in root.rglob("*.py")}
    return _identify(dict(sorted(paths.items())), store, "installed")
