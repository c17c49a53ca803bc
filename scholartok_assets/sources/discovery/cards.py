"""A dataset's configs and splits: as its card gives them, or else by the names of its files and folders."""

import itertools
import logging
import re
from collections.abc import Collection, Sequence
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ValidationError

from scholartok_assets.recipe.patterns import covers, is_glob
from scholartok_assets.recipe.schema import ALL_BUT_TRAIN, ALL_SPLITS, Source
from scholartok_assets.recipe.syntax import parse_yaml
from scholartok_assets.recipe.values import OneOrMore
from scholartok_assets.sources.discovery.split_names import all_but_train, is_held_out, named_splits, only_held_out
from scholartok_assets.sources.files import format_by_name
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import some_of

log = logging.getLogger("scholartok")

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)


class _Split(BaseModel):
    split: str = "train"
    path: Annotated[list[str], OneOrMore]


def _as_splits(value: object) -> object:
    """`data_files` may be a pattern, a list of them, a list of splits, or patterns by split."""
    if isinstance(value, dict):
        return [{"split": split, "path": path} for split, path in value.items()]
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"path": item} for item in items if item is not None]


class _Config(BaseModel):
    config_name: str = "default"
    default: bool = False
    data_dir: str = ""
    data_files: Annotated[list[_Split], BeforeValidator(_as_splits)] = []

    def patterns(self, *written: str) -> list[str]:
        return [re.sub(r"(^|(?<=/))\.?/+", "", f"{self.data_dir}/{pattern}").rstrip("/") for pattern in written]

    def splits(self, names: Collection[str]) -> dict[str, set[str]]:
        """Those that have any of these files."""

        def under(patterns: list[str]) -> set[str]:
            return {name for name in names for own in patterns if covers(own, name)}

        found: dict[str, set[str]] = {}
        for entry in self.data_files:
            found.setdefault(entry.split, set()).update(under(self.patterns(*entry.path)))
        if not found:
            found = named_splits(under(self.patterns("**")))
        return {split: files for split, files in found.items() if files}


def _with_files(value: object) -> object:
    """The oldest cards list bare names, which say nothing of files."""
    return [item for item in value if not isinstance(item, str)] if isinstance(value, list) else [value]


class _Card(BaseModel):
    configs: Annotated[list[_Config], BeforeValidator(_with_files)] = []
    dataset_info: Annotated[list[dict[str, object]], OneOrMore] = []

    def stated(self) -> list[_Config]:
        """An older card has no `configs`. It only names them and their splits, and a config is then a folder."""
        if self.configs or len(self.dataset_info) != 1:
            names = (str(info.get("config_name")) for info in self.dataset_info)
            return self.configs or [_Config(config_name=name, data_dir=name) for name in names]
        splits = self.dataset_info[0].get("splits")
        return [_Config()] if isinstance(splits, list | dict) and len(splits) > 1 else []


def _configs(where: str, card: str) -> list[_Config]:
    front = _FRONT_MATTER.match(card)
    if not front or not re.search(r"^(configs|dataset_info):", front[1], re.MULTILINE):
        return []
    try:
        return _Card.model_validate({key: own for key, own in parse_yaml(front[1]).items() if own}).stated()
    except ValueError as error:
        cause = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else "not YAML"
        raise InputError(
            f"{where}/{CARD}: its configs cannot be read ({cause}). Correct the card, or name the data with `files`."
        ) from None


def card_licenses(card: str) -> list[str]:
    """As its front matter states them. `other` stands for the one that `license_name` names."""
    front = _FRONT_MATTER.match(card)
    try:
        stated = dict(parse_yaml(front[1])) if front else {}
    except (ValueError, TypeError):
        return []
    names = stated.get("license") or []
    listed = names if isinstance(names, list) else [names]
    return [str(stated.get("license_name") or name) if name == "other" else str(name) for name in listed]


def _ask(where: str, key: str, options: Collection[str], wanted: str | None) -> InputError:
    lacks = f"no file of the {key} {wanted}" if wanted else f"several {key}s, and none that is read by default"
    advice = f"Choose with `{key}`, among {some_of(options, 20)}" if options else f"Leave out `{key}`, or use `files`"
    return InputError(f"{where} has {lacks}. {advice}.")


def _config(where: str, stated: Sequence[_Config], names: Collection[str], asked: str | None) -> _Config | None:
    """The one asked for, else the default, else the only one whose files are here, as after a partial download."""
    wanted = asked or next((config.config_name for config in stated if config.default), "default")
    if found := next((config for config in stated if config.config_name == wanted and config.splits(names)), None):
        return found
    present = list(itertools.islice((config for config in stated if config.splits(names)), 2))
    if (asked and (stated or asked != "default")) or len(present) > 1:  # the viewer calls an only config `default`
        raise _ask(where, "config", {config.config_name for config in stated} - {wanted}, asked)
    return present[0] if present else None


def _splits(where: str, present: Collection[str], stated: Collection[str], asked: str | None) -> list[str]:
    if asked == ALL_SPLITS:
        return list(present)
    if asked == ALL_BUT_TRAIN:
        if missing := set(stated) - {"train", *present}:
            raise _ask(where, "split", present, min(missing))
        return [split for split in present if split != "train"] or list(present)
    wanted = asked or ("train" if "train" in {*present, *stated} else None)
    if wanted in present:
        return [str(wanted)]
    if not wanted and all(map(is_held_out, present)):
        raise only_held_out(where, present)
    if not wanted and len(present) == 1:
        return list(present)
    raise _ask(where, "split", present, wanted)


def _by_card(where: str, config: _Config, names: Collection[str], source: Source) -> tuple[set[str], str]:
    splits = config.splits(names)
    chosen = _splits(where, splits, [entry.split for entry in config.data_files], source.split)
    kept = set[str]().union(*(splits[split] for split in chosen))
    for name in config.patterns(*(path for entry in config.data_files if entry.split in chosen for path in entry.path)):
        if not (source.files or is_glob(name) or name in kept) and format_by_name(name) not in ("text", None):
            raise InputError(f"{where} lacks {name}, which its card names. Restore it, or choose with `files`.")
    return kept, f"the split {' and '.join(chosen)} of the config {config.config_name}"


def _by_names(where: str, names: Collection[str], asked: str) -> tuple[set[str], str]:
    if asked == ALL_SPLITS:
        return set(names), "every split"
    if asked == ALL_BUT_TRAIN:
        return all_but_train(names), "the splits other than train"
    splits = named_splits(names, [asked])
    (split,) = _splits(where, splits, (), asked)
    return splits[split], f"the split {split}"


def select(where: str, card: str, names: Collection[str], source: Source) -> dict[str, str] | None:
    """Why each file that is not of the source's config and split is left out. None if nothing names a split."""
    stated = _configs(where, card)
    if config := _config(where, stated, names, source.config):
        kept, chosen = _by_card(where, config, names, source)
    elif source.split:
        kept, chosen = _by_names(where, names, source.split)
    else:
        return None
    if len(kept) < len(names) or len(stated) > 1:
        log.info("%s: reading %s; `config` and `split` choose another", where, chosen)
    return {name: f"not in {chosen}" for name in names if name not in kept}
