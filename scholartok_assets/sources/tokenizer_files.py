"""Outside tokenizers: a file, a folder that holds one, or a Hub model."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scholartok_assets.errors import InputError
from scholartok_assets.recipe.syntax import marked_encoding
from scholartok_assets.store import file_digest


@dataclass(frozen=True)
class TokenizerFile:
    path: Path
    pinned: str | None = None  # a Hub model as OWNER/NAME@COMMIT

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)

    def read(self) -> str:
        raw = self.path.read_bytes()
        return raw.decode(marked_encoding(raw) or "utf-8", errors="replace")


def find_tokenizer(written: str, local: Path) -> TokenizerFile:
    """`local` is where it is if it is a path. A Hub model that is in the Hub client's cache is not asked for again."""
    for path in (local, local / "tokenizer.json"):
        if path.is_file():
            return TokenizerFile(path)
    repo, _, revision = written.partition("@")
    if local.exists() or written.endswith(".json") or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repo):
        raise InputError(f"There is no tokenizer.json at {local}. Name such a file, its folder, or a Hub model.")

    import httpx
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    def fetch(name: str, at: str | None) -> str:
        cached = try_to_load_from_cache(repo, name, revision=at)
        return cached if isinstance(cached, str) else hf_hub_download(repo, name, revision=at)

    try:
        path = Path(fetch("tokenizer.json", revision or None))
        with suppress(EntryNotFoundError):  # it names BOS and EOS, which must not depend on what happens to be cached
            fetch("tokenizer_config.json", path.parent.name)
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise InputError(
            f"{written} is not a local path, "
            f"and its tokenizer.json could not be had from the Hub ({type(error).__name__}). "
            "Check the name, the network and HF_TOKEN, or download the file and give its path."
        ) from None
    return TokenizerFile(path, f"{repo}@{path.parent.name}")
