"""The selected tokenizer in the forms that other libraries load."""

import base64
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tokenizers import Tokenizer

from scholartok_assets.disk import write_json
from scholartok_assets.records import FORMAT_VERSION
from scholartok_assets.training.bytelevel import token_bytes, unreachable

_ROLES = {
    "pad": ("pad",),
    "bos": ("bos", "s", "beginoftext", "startoftext", "beginofsentence"),
    "eos": ("eos", "/s", "endoftext", "endofsentence"),
    "unk": ("unk",),
}


def special_roles(specials: Iterable[str]) -> dict[str, str]:
    """Which special token is padding, BOS, EOS and unknown, by its spelling."""
    by_word = {re.sub("[^a-z/]", "", token.lower()): token for token in specials}
    return {role: by_word[word] for role, words in _ROLES.items() for word in reversed(words) if word in by_word}


def transformers_config(roles: Mapping[str, str]) -> dict[str, object]:
    """This class name loads in transformers 4 and 5 alike; `GPT2Tokenizer` would change ids in 5."""
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role}_token": token for role, token in roles.items()},
        "clean_up_tokenization_spaces": False,
        "split_special_tokens": True,
        "model_input_names": ["input_ids", "attention_mask"],
    }


def export_tiktoken(tokenizer: Tokenizer, pattern: str, folder: Path, *, own_pattern: bool) -> str | None:
    """Write the ranks and their settings, or say why tiktoken could give other ids."""
    specials = {token.content: index for index, token in sorted(tokenizer.get_added_tokens_decoder().items())}
    ranks = sorted((index, token) for token, index in tokenizer.get_vocab().items() if token not in specials)
    if own_pattern:
        return "tiktoken has another regex engine, in which the recipe's own pattern may split text differently"
    if unreachable(tokenizer, [token for _, token in ranks]):
        return "tiktoken would produce tokens that the merges never do"
    (folder / "tokenizer.tiktoken").write_bytes(
        b"".join(b"%s %d\n" % (base64.b64encode(token_bytes(t)), i) for i, t in ranks)
    )
    write_json(
        folder / "tiktoken.json", {"format_version": FORMAT_VERSION, "pat_str": pattern, "special_tokens": specials}
    )
    return None
