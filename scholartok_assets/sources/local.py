"""Local files, known by their content, and the installed packages that the demo reads."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.home import Home
from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.files import File, choose
from scholartok_assets.store import Store, cores, file_digest
from scholartok_assets.text import printable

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


def _identify(paths: dict[str, Path], store: Store | None, topic: str) -> list[File]:
    """Hash each file, unless it is untouched since the store last did. Without a store, nothing is hashed."""
    known = (store.recall("digests", topic) if store else None) or {}

    def identify(name: str) -> tuple[str, str]:
        status = paths[name].stat()
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
        return stamp, known.get(stamp) or (file_digest(paths[name]) if store else "")

    with ThreadPoolExecutor(cores()) as pool:
        stamps = list(pool.map(identify, paths))
    if store and dict(stamps) != known:
        store.remember(dict(stamps), "digests", topic)
    return [
        File(name, int(stamp.partition(":")[0]), content, str(path), str(path))
        for (name, path), (stamp, content) in zip(paths.items(), stamps, strict=True)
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
