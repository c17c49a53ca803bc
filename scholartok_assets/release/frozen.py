"""Using a release from Python."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from scholartok_assets.encoding import load_tokenizer
from scholartok_assets.errors import InputError
from scholartok_assets.release.checksums import read_manifest
from scholartok_assets.store import file_digest


class Release:
    """A frozen tokenizer. Make one with `Release.open`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    @classmethod
    def open(cls, path: str | Path) -> "Release":
        """Load the release in that folder, after checking its tokenizer against its manifest."""
        file = Path(path) / "tokenizer.json"
        expected = read_manifest(Path(path))["files"].get(file.name)
        if not file.is_file() or file_digest(file) != expected:
            raise InputError(f"{file} is missing or is not the file that was released. Restore it from a copy.")
        return cls(load_tokenizer(file.read_text(encoding="utf-8")))

    def encode(self, text: str) -> list[int]:
        """The text's ids. Nothing is added, and a special token's spelling is ordinary text."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of these ids, with special tokens spelled out."""
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))
