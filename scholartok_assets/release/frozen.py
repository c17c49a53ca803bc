"""Using a release from Python."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from scholartok_assets.encoding import load_tokenizer
from scholartok_assets.release.checksums import released_file


class Release:
    """A frozen tokenizer. Make one with `Release.open`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    @classmethod
    def open(cls, path: str | Path) -> "Release":
        """Load the release in that folder, after checking its tokenizer against its manifest."""
        return cls(load_tokenizer(released_file(Path(path), "tokenizer.json").read_text(encoding="utf-8")))

    def encode(self, text: str) -> list[int]:
        """The text's ids. Nothing is added, and a special token's spelling is ordinary text."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of these ids, with special tokens spelled out."""
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))
