"""Outside tokenizers: a file, a folder that holds one, or a Hub model."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from scholartok_assets.encoding.encoder import load_tokenizer
from scholartok_assets.recipe.syntax import as_text
from scholartok_assets.storage.disk import read_json
from scholartok_assets.util.errors import InputError, refuse_url

LARGEST_ID = 1 << 24
MAIN_FILES = ("tokenizer.json", "vocab.json")
_LIKE_GPT2 = re.compile("gpt2|gpt_neo|gptj|opt|roberta|bart|longformer", re.IGNORECASE)


@dataclass(frozen=True)
class TokenizerFile:
    path: Path
    pinned: str | None = None  # a Hub model as OWNER/NAME@COMMIT
    completed: str | None = None  # stands for the file, where other files add to it
    roles: Mapping[str, str | None] = field(default_factory=dict)  # BOS and EOS, where other files name them

    @cached_property
    def content(self) -> bytes:
        """Read once, so that what is hashed, used and copied is the same."""
        return self.completed.encode() if self.completed else self.path.read_bytes()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def read(self) -> str:
        return as_text(self.content)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = load_tokenizer(self.read(), str(self.path))
        if (last := max(tokenizer.get_vocab().values(), default=0)) > LARGEST_ID:
            raise InputError(
                f"{self.path} has the id {last:,}, and the limit is {LARGEST_ID:,}. Number its tokens anew."
            )
        return tokenizer

    def beside(self, name: str) -> Path | None:
        if self.pinned:
            repo, _, commit = self.pinned.partition("@")
            return _from_hub(repo, name, commit, self.path.parent)
        path = self.path.with_name(name)
        return path if path.exists() or path.is_symlink() else None

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file beside it; empty if there is none."""
        found = read_json(path) if (path := self.beside(name)) else {}
        if not isinstance(found, dict):
            raise InputError(f"{path} does not hold keys and values. Correct or remove it.")
        return found


def _from_hub(repo: str, name: str, revision: str | None, snapshot: Path | None = None) -> Path | None:
    """None only if the model is known to have no such file, so that no result depends on what happens to be cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
    from huggingface_hub.utils import httpx

    from scholartok_assets.storage.hub.faults import require_plain_endpoint

    require_plain_endpoint()
    try:
        if cached := try_to_load_from_cache(repo, name, revision=revision):
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repo, name, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError, httpx.HTTPError) as error:
        answer = getattr(error.__cause__, "response", None)
        if isinstance(error, LocalEntryNotFoundError) and answer is not None and answer.status_code == 404:
            if snapshot:  # a mirror's plain 404, noted as the Hub client notes the Hub's, for runs without a network
                absent = snapshot.parents[1] / ".no_exist" / snapshot.name / name
                absent.parent.mkdir(parents=True, exist_ok=True)
                absent.touch()
            return None
        raise InputError(
            f"{repo} is not a local path, and its {name} could not be had from the Hub ({type(error).__name__}). "
            "Check the name, the network and HF_TOKEN, or download the model's files and give their folder. "
            "A release's folder is like data/releases/ID/current."
        ) from None


def _with_merges(file: TokenizerFile) -> TokenizerFile:
    """vocab.json and merges.txt leave out how text is cut into words, so only GPT-2's own way can be assumed."""
    kind = file.settings("tokenizer_config.json").get("tokenizer_class") or file.settings("config.json").get(
        "model_type"
    )
    advice = "Load it with transformers and call `save_pretrained`, which writes one."
    if not (merges := file.beside("merges.txt")) or (
        kind and not _LIKE_GPT2.fullmatch(str(kind).split("Tokenizer")[0])
    ):
        raise InputError(
            f"{file.path.parent} has no tokenizer.json, nor GPT-2's kind of vocab.json and merges.txt. {advice}"
        )
    try:
        vocabulary, pairs = models.BPE.read_file(str(file.path), str(merges))
        tokenizer = Tokenizer(models.BPE(vocabulary, pairs))
    except Exception as error:  # the library raises no narrower kind
        raise InputError(f"{file.path} and {merges} cannot be read together ({error}). Restore them.") from None
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if not vocabulary.keys() >= set(alphabet) or any(token.endswith("</w>") for token in vocabulary):
        raise InputError(f"{file.path} is not a byte-level vocabulary, and has no tokenizer.json beside it. {advice}")
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(sorted(vocabulary.keys() - alphabet - set(map("".join, pairs)), key=vocabulary.get))
    return replace(file, completed=tokenizer.to_str())


def find_tokenizer(written: str, local: Path) -> TokenizerFile:
    """`local` is where it is if it is a path. A Hub model that is in the Hub client's cache is not asked for again."""
    refuse_url(written, "Name a tokenizer by a local path, or a Hub model as OWNER/NAME")
    repo, _, revision = written.partition("@")
    on_hub = not (local.exists() or written.endswith((".json", "/current"))) and re.fullmatch(
        r"\w[\w.-]*(/\w[\w.-]*)?", repo
    )
    places = (
        (_from_hub(repo, name, revision or None) for name in MAIN_FILES)
        if on_hub
        else (local, *(local / name for name in MAIN_FILES))
    )
    if not (path := next((place for place in places if place and place.is_file()), None)):
        where = f"{local}, or in a Hub model {repo}" if on_hub else local
        raise InputError(f"There is no tokenizer.json at {where}. Name such a file, its folder, or a Hub model.")
    file = TokenizerFile(path, f"{repo}@{path.parent.name}" if on_hub else None)
    return _with_merges(file) if path.name == "vocab.json" else file
