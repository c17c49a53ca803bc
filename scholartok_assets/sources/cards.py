"""A dataset's configs and splits: as its card gives them, or else as `datasets` tells them from the files' names."""

import logging
import re
from collections.abc import Collection, Iterable
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from scholartok_assets.errors import InputError
from scholartok_assets.recipe.patterns import matches
from scholartok_assets.recipe.schema import Source
from scholartok_assets.recipe.syntax import parse_yaml
from scholartok_assets.recipe.values import OneOrMore
from scholartok_assets.text import some_of

log = logging.getLogger("scholartok")

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_SPLIT_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}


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

    def splits(self, names: Collection[str]) -> dict[str, set[str]]:
        """Those that have any of these files."""

        def under(*patterns: str) -> set[str]:
            whole = [re.sub(r"(^|(?<=/))\.?/+", "", f"{self.data_dir}/{pattern}").rstrip("/") for pattern in patterns]
            return {name for name in names for own in whole if matches(own, name) or name.startswith(f"{own}/")}

        found: dict[str, set[str]] = {}
        for entry in self.data_files:
            found.setdefault(entry.split, set()).update(under(*entry.path))
        found = found or splits_by_name(under("**")) or {"train": under("**")}
        return {split: files for split, files in found.items() if files}


class _Card(BaseModel):
    configs: Annotated[list[_Config], OneOrMore] = []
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
        raise InputError(
            f"{where}/{CARD}: its configs cannot be read ({' '.join(str(error).split()):.200}). "
            "Correct the card, or name the data with `files`."
        ) from None


def splits_by_name(names: Collection[str], others: Iterable[str] = ()) -> dict[str, set[str]]:
    """Each file is of the split that its path names last, as `eval_set/train.jsonl` is of `train`."""
    words = _SPLIT_WORDS | {split: re.escape(split) for split in others if split not in _SPLIT_WORDS}
    groups = "|".join(f"({spellings})" for spellings in reversed(words.values()))
    pattern = re.compile(rf"(?:.*[-._ 0-9/])?(?:{groups})(?:[-._ 0-9/]|$)", re.IGNORECASE)
    found: dict[str, set[str]] = {}
    for name in names:
        if (match := pattern.match(name)) and match.lastindex:
            found.setdefault(list(words)[-match.lastindex], set()).add(name)
    return found


def warn_of_mixed_splits(where: str, names: Collection[str]) -> None:
    splits = splits_by_name(names)
    if len(splits) > 1 and 2 * sum(map(len, splits.values())) > len(names):  # not the odd test.py among code
        log.warning(
            "Warning: %s has files of the splits %s, and all of them are read as text to train on. "
            "To read one, set `split` or give --split.",
            where,
            ", ".join(sorted(splits)),
        )


def _one_of(where: str, key: str, options: Collection[str], asked: str | None, usual: str) -> str:
    if not asked and len(options) == 1:
        return next(iter(options))
    if (asked or usual) in options:
        return asked or usual
    lacks = f"no file of the {key} {asked}" if asked else f"several {key}s, and none that is read by default"
    advice = f"Choose with `{key}`, among {some_of(options, 20)}" if options else f"Leave out `{key}`, or use `files`"
    raise InputError(f"{where} has {lacks}. {advice}.")


def select(where: str, card: str, names: Collection[str], source: Source) -> dict[str, str]:
    """Why each file that is not of the source's config and split is left out."""
    stated = _configs(where, card)
    configs = {config.config_name: splits for config in stated if (splits := config.splits(names))}
    if configs or source.config:
        default = next((config.config_name for config in stated if config.default), "default")
        config = _one_of(where, "config", configs, source.config, default)
        split = _one_of(where, "split", configs[config], source.split, "train")
        kept, chosen = configs[config][split], f"the split {split} of the config {config}"
    elif source.split:
        splits = splits_by_name(names, [source.split]) or {"train": set(names)}
        kept, chosen = splits[_one_of(where, "split", splits, source.split, "train")], f"the split {source.split}"
    else:
        return {}
    if len(kept) < len(names):
        log.info("%s: reading %s; `config` and `split` choose another", where, chosen)
    return {name: f"not in {chosen}" for name in names if name not in kept}
