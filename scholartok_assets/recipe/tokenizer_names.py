"""What outside tokenizers are called in tables, asset keys and folders."""

from pathlib import Path

ONLY_TOKENIZER = "default"  # its folder and config in a corpus, from a recipe and from `tokenize` alike


def short_name(written: str) -> str:
    """A name that says which tokenizer it is, and nothing of this machine."""
    path = Path(written.partition("@")[0])
    path = path.parent if path.name == "tokenizer.json" and path.parent.name else path
    return (path.stem if path.suffix == ".json" else path.name) or "tokenizer"


def short_names(written: list[str], taken: set[str]) -> dict[str, str]:
    """Each tokenizer by a distinct short name."""
    named: dict[str, str] = {}
    for number, one in enumerate(written, 1):
        name = short_name(one)
        named[f"{name}-{number}" if name in named or name in taken else name] = one
    return named
