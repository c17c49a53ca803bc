"""Files, folders, URLs and Hub datasets named on the command line, as sources."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from scholartok_assets.corpus.mix_file import MIX
from scholartok_assets.recipe.addresses import hub_dataset, is_url, on_hub, require_plain
from scholartok_assets.recipe.load import validate
from scholartok_assets.recipe.patterns import is_glob
from scholartok_assets.recipe.schema import ALL_SPLITS, Source
from scholartok_assets.sources.discovery.exports import check_series
from scholartok_assets.sources.discovery.listing import HELD_OUT_SPLIT, UNFINISHED, report_left_out
from scholartok_assets.sources.discovery.pin import Pin, pin
from scholartok_assets.sources.discovery.split_names import held_out_files, named_splits, require_unambiguous
from scholartok_assets.sources.files import COMPRESSED, format_by_name
from scholartok_assets.storage.paths import Place, is_within
from scholartok_assets.storage.store import Hints
from scholartok_assets.util.errors import InputError

_BARE_REPO = re.compile(r"\w[\w.-]*/[\w.-]+([@/]|$)")


def _at_url(url: str) -> dict[str, Any]:
    parts = url.split("/")
    fixed = next((n for n, part in enumerate(parts) if n > 2 and (is_glob(part) or "{" in part)), len(parts))
    path, pattern = "/".join(parts[:fixed]), "/".join(parts[fixed:])
    name = PurePosixPath(COMPRESSED.sub("", path))
    return {"name": name.stem if format_by_name(path) else name.name, "path": path, "files": pattern or None}


def _place(written: str, *, bare_repos: bool) -> dict[str, Any]:
    path = Path(written := written.removeprefix("file://")).expanduser()
    bare = bare_repos and _BARE_REPO.match(written) and not Path(path.parts[0]).exists()
    try:
        if not path.exists() and (bare or on_hub(written)):
            return {"name": hub_dataset(written)["repo"].rpartition("/")[2], "repo": written}
        require_plain(written)
    except ValueError as error:
        raise InputError(f"An input cannot be used: {error}.") from None
    if is_url(written):
        return _at_url(written)
    pattern = None
    if not path.exists() and (is_glob(written) or "{" in written):
        folder = next(parent for parent in path.parents if parent.is_dir())
        path, pattern = folder, path.relative_to(folder).as_posix()
    name = path.resolve().name if path.is_dir() else Path(COMPRESSED.sub("", path.name)).stem
    return {"name": name, "path": str(path), "files": pattern}


def _within_common_folder(inputs: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The local inputs, or else those in buckets, by their names in the folder that holds them all."""
    places = {one: f"{Path(one).absolute()}{'/' * os.path.isdir(one)}" for one in inputs if os.path.exists(one)}
    if len(places) < 2:
        urls = (one.rstrip("/") for one in inputs)
        places = {one: url + "/" * (not format_by_name(url)) for one, url in zip(inputs, urls, strict=True)}
        places = {one: url for one, url in places.items() if is_url(url) and not (on_hub(url) or _at_url(url)["files"])}
    shared = os.path.commonprefix([place.rstrip("/") for place in places.values()])  # noqa: RUF071  a URL is no path
    where = shared.rpartition("/")[0]
    return where or "/", {one: place.removeprefix(f"{where}/") for one, place in places.items()}


def _example(written: str, name: str) -> str:
    """A folder is judged as a file in it would be, which has the ending that most of its files have."""
    if not name.endswith("/"):
        return name
    if is_url(written):
        return f"{name}0.jsonl"
    files = (path for path in Path(written).rglob("[!._]*") if path.is_file())
    endings = Counter("".join(path.suffixes[-2:]) for path in itertools.islice(files, 100))
    return f"{name}0{max(endings, key=endings.__getitem__, default='')}"


def _as_one_folder(inputs: Sequence[str], split: str | None) -> dict[str, str | None]:
    """A shell's `data/*` gives inputs that only together are a dataset. Gives those to read, each with its `split`."""
    where, names = _within_common_folder(inputs)
    if len(names) < 2:
        return dict.fromkeys(inputs, split)
    reasons = {name: UNFINISHED for name in names.values() if "_temporary" in name.split("/")}
    own = set[str]()
    if not split:
        examples = {_example(written, name): name for written, name in names.items()}
        held_out = held_out_files(where, examples)
        if len(held_out) < len(inputs):  # else they are what is asked for
            require_unambiguous(where, held_out, examples)
            reasons |= {examples[example]: HELD_OUT_SPLIT for example in held_out}
    elif split != ALL_SPLITS and len(splits := named_splits(list(names.values()), [split])) > 1:
        own = splits.get(split, set())
        others = set[str]().union(*splits.values()) - own if own else set()
        reasons |= dict.fromkeys(others, f"not in the split {split}")
    check_series(where, set(names.values()) - reasons.keys(), all_wanted=False)
    report_left_out(where, reasons)
    return {one: None if names.get(one) in own else split for one in inputs if names.get(one) not in reasons}


def sources_from(
    inputs: Sequence[str], *, bare_repos: bool = False, split: str | None = None, **settings: object
) -> list[Source]:
    """In the order given, each under a name of its own. `settings` are keys of a source."""
    if isinstance(template := settings.get("text_template"), str):  # a shell hands over \n as two characters
        settings["text_template"] = template.replace("\\n", "\n").replace("\\t", "\t")
    named: dict[str, dict[str, Any]] = {}
    places = {written: _place(written, bare_repos=bare_repos) for written in inputs}
    for number, (written, own_split) in enumerate(_as_one_folder(inputs, split).items(), 1):
        place = places[written]
        name = re.sub(r"[\\\x00-\x1f\ud800-\udfff]|\.{2,}", "_", place["name"])[:48].strip(". ") or "text"
        name = f"{name}-{number}" if name in named else name
        named[name] = place | settings | {"name": name, "split": own_split}
    return list(validate({"id": "input", "sources": list(named.values())}, "made of these arguments").sources)


def pin_all(sources: Sequence[Source], store: Hints | None) -> dict[str, Pin]:
    return {source.name: pin(source, store) for source in sources}


def is_one_file(source: Source, pinned: Pin) -> bool:
    """Whether the input names a file, and not a folder or a dataset."""
    if len(pinned.files) != 1 or not source.path or source.files:
        return False
    return pinned.files[0].location == source.path if is_url(source.path) else Path(source.path).is_file()


def outside(corpus: Place, pins: Mapping[str, Pin], mix_file: Path | None = None) -> dict[str, Pin]:
    """A pattern like **/*.parquet also finds the corpus's own files, and those of the corpus whose mix it is."""
    has_one = mix_file and mix_file.name == MIX and mix_file.with_name("manifest.json").exists()
    corpora = [corpus, mix_file.parent] if mix_file and has_one else [corpus]
    return {
        name: replace(own, files=tuple(f for f in own.files if not any(is_within(f.location, c) for c in corpora)))
        for name, own in pins.items()
    }
