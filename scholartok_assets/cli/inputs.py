"""Files, folders and Hub datasets named on the command line, as sources."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from scholartok_assets.errors import InputError, refuse_url
from scholartok_assets.recipe.load import validate
from scholartok_assets.recipe.patterns import is_glob
from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.files import COMPRESSED
from scholartok_assets.sources.pin import Pin, pin
from scholartok_assets.store import Store

_HUB = re.compile(r"(hf://datasets/|https://huggingface\.co/datasets/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.+))?")


def _place(written: str, *, bare_repos: bool) -> dict[str, Any]:
    path = Path(written).expanduser()
    hub = _HUB.fullmatch(written.rstrip("/"))
    if hub and (hub[1] or (bare_repos and not path.exists() and not Path(path.parts[0]).exists())):
        return {
            "name": hub[2].partition("/")[2],
            "repo": hub[2],
            "revision": hub[3] and unquote(hub[3]),
            "files": hub[4],
        }
    if written.startswith("hf://"):
        raise InputError(f"{written} is not a dataset's address. Write hf://datasets/OWNER/NAME[@REVISION][/FILES].")
    refuse_url(written, "Download the files, or for a Hub dataset write hf://datasets/OWNER/NAME")
    pattern = None
    if not path.exists() and (is_glob(written) or "{" in written):
        folder = next(parent for parent in path.parents if parent.is_dir())
        path, pattern = folder, path.relative_to(folder).as_posix()
    name = path.resolve().name if path.is_dir() else Path(COMPRESSED.sub("", path.name)).stem
    return {"name": name, "path": str(path), "files": pattern}


def sources_from(inputs: Sequence[str], *, bare_repos: bool = False, **settings: object) -> list[Source]:
    """In the order given, each under a name of its own. `settings` are keys of a source."""
    if isinstance(template := settings.get("text_template"), str):  # a shell hands over \n as two characters
        settings["text_template"] = template.replace("\\n", "\n").replace("\\t", "\t")
    named: dict[str, dict[str, Any]] = {}
    for number, written in enumerate(dict.fromkeys(inputs), 1):
        place = _place(written, bare_repos=bare_repos)
        name = re.sub(r"[\\\x00-\x1f\ud800-\udfff]|\.{2,}", "_", place["name"])[:48].strip(". ") or "text"
        name = f"{name}-{number}" if name in named else name
        named[name] = place | settings | {"name": name}
    return list(validate({"id": "input", "sources": list(named.values())}, "made of these arguments").sources)


def pin_all(sources: Sequence[Source], store: Store | None) -> dict[str, Pin]:
    return {source.name: pin(source, store) for source in sources}


def outside(corpus: Path, pins: Mapping[str, Pin]) -> dict[str, Pin]:
    """A pattern like **/*.parquet also finds the corpus's own files."""
    return {
        name: replace(own, files=tuple(file for file in own.files if not Path(file.location).is_relative_to(corpus)))
        for name, own in pins.items()
    }
