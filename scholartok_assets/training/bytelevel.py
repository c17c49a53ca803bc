"""The tokenizer that every candidate is: a pattern, 256 bytes, special tokens and a list of merges."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import orjson
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from scholartok_assets.encoding import PROBES, code_point_probe
from scholartok_assets.errors import InputError
from scholartok_assets.recipe.schema import Recipe

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]

# A byte-level vocabulary spells each byte as a visible character, and numbers them in the order of those characters.
BYTES = _VISIBLE + _HIDDEN
ALPHABET = [*map(chr, _VISIBLE), *(chr(256 + index) for index in range(len(_HIDDEN)))]
_UNSPELL = {ord(letter): byte for letter, byte in zip(ALPHABET, BYTES, strict=True)}

# Pairs of symbols: 0 to 255 are the bytes in the order above, and 256 + n is the result of merge n.
Merges = Sequence[Sequence[int]]

# Superword tokens may span anything but digits. Tuned on a part of the training split: stopping at line ends as well
# saved 12.2% where this saves 13.7%.
LOOSE = r"\p{N}{1,3}|\P{N}+"


@dataclass(frozen=True)
class Digits:
    """The GPT-4 family's pattern, with its one choice: how runs of digits are grouped."""

    group: int = 3
    from_right: bool = False

    @property
    def pattern(self) -> str:
        digits = rf"\p{{N}}{{1,{self.group}}}"
        if self.from_right:
            digits += rf"(?=(?:\p{{N}}{{{self.group}}})*(?!\p{{N}}))"
        return (
            rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )


def token_bytes(spelling: str) -> bytes:
    return spelling.translate(_UNSPELL).encode("latin-1")


def spellings(merges: Merges) -> list[str]:
    tokens = list(ALPHABET)
    for left, right in merges:
        tokens.append(tokens[left] + tokens[right])
    return tokens


def unreachable(tokenizer: Tokenizer, tokens: Sequence[str]) -> list[str]:
    """Tokens whose own spelling is merged into something else."""
    model = tokenizer.model
    return [token for token in tokens if len(model.tokenize(token)) > 1]


def check_spellings(recipe: Recipe) -> None:
    for token in recipe.special_tokens:
        if (decoded := decoders.ByteLevel().decode([token])) != token:
            raise InputError(
                f"special_tokens: a byte-level tokenizer would decode {token!r} as {decoded!r}. Spell it in ASCII."
            )
    for challenger in recipe.challengers:
        if challenger.pattern:
            _check_pattern(challenger.pattern, challenger.label)


def _check_pattern(pattern: str, name: str) -> None:
    """A pattern must match every character: other encoders drop what it leaves out."""
    try:
        matched = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    except Exception as error:  # the library raises no narrower kind
        raise InputError(
            f"challengers ({name}): `pattern` is not a regular expression ({error}). Correct it."
        ) from None
    for probe in (*PROBES, code_point_probe([*range(0x180), *range(0x180, 0x20000, 331)])):
        kept = {at for _, (start, end) in matched.pre_tokenize_str(probe) for at in range(start, end)}
        if lost := next((probe[at] for at in range(len(probe)) if at not in kept), None):
            raise InputError(
                f"challengers ({name}): `pattern` would lose text such as {lost!r}. End it with |[\\s\\S]."
            )


def untrained(pattern: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def tokenizer_json(merges: Merges, pattern: str, specials: Sequence[str], size: int) -> str:
    """A fit's first merges as `tokenizer.json`: byte for byte what `tokenizers` saves after training to that size."""
    wanted = size - 256 - len(specials)
    if len(merges) < wanted:
        raise InputError(
            f"The training text gives a vocabulary of only {256 + len(specials) + len(merges)} entries, not {size}. "
            "Add text and raise `training_utf8_bytes`, or lower the vocabulary size or `trainer.min_frequency`."
        )
    tokens = spellings(merges[:wanted])
    if learned := set(specials).intersection(tokens):
        raise InputError(
            f"The special token {min(learned)!r} is also a piece of the training text, so ordinary text would "
            "produce its id. In `special_tokens`, give it a spelling like <|name|>."
        )
    empty = untrained(pattern)
    empty.add_special_tokens(list(specials))
    document = json.loads(empty.to_str())
    document["model"]["vocab"] = {token: index for index, token in enumerate([*specials, *tokens])}
    document["model"]["merges"] = [(tokens[left], tokens[right]) for left, right in merges[:wanted]]
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()
