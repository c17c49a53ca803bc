"""JSON, YAML and TOML, read into plain values."""

import codecs
import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from scholartok_assets.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key `{key}` is given twice; keep one")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to read, so that `name: no` and `revision: 0123` stay what they say."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _unique((str(key.value), None) for key, _ in node.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def read_data(path: Path) -> dict[str, Any]:
    raw = path.read_bytes()
    try:
        text = raw.decode(marked_encoding(raw) or "utf-8")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8, perhaps Windows-1252. Save the recipe as UTF-8.") from None
    syntax = {".json": "JSON", ".toml": "TOML"}.get(path.suffix.lower(), "YAML")
    try:
        if syntax == "JSON":
            data = json.loads(text, object_pairs_hook=_unique)
        else:
            data = tomllib.loads(text) if syntax == "TOML" else parse_yaml(text)
        json.dumps(data, ensure_ascii=False, default=str).encode()  # refuses lone surrogates and cycles
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not valid {syntax}: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a recipe: it needs the keys `id` and `sources`. `scholartok init` writes one.")
    return data
