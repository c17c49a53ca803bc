"""What is in a vocabulary that its owner may not want: dead, rare, private and broken tokens."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from scholartok_assets.encoding import Encoder, with_encoder
from scholartok_assets.evaluation.curves import undo_merges
from scholartok_assets.evaluation.heldout import Encoded
from scholartok_assets.evaluation.metrics import ratio
from scholartok_assets.records import Record
from scholartok_assets.sampling.chunks import read_groups
from scholartok_assets.training.bytelevel import Merges, spellings, token_bytes, unreachable

RARE = 10  # uses in the training text
EXAMPLES = 12


class Finding(Record):
    count: int
    examples: list[str]


class Audit(Record):
    unreachable: Finding
    rare: Finding
    one_parent: Finding
    broken_utf8: Finding
    longest: list[str]
    prompt_mismatch_percent: float


@dataclass(frozen=True)
class Usage:
    """By symbol: its uses in training, and the first and last parent that has it, alone or inside another."""

    uses: NDArray[np.int64]
    first_parent: list[int]
    last_parent: list[int]


def training_usage(content: str, merges: Merges, specials: int, train: Path) -> Usage:
    def tally(encoder: Encoder) -> Usage:
        size = encoder.reference.get_vocab_size()
        uses, low, high = np.zeros(size, np.int64), np.full(size, 1 << 30, np.int32), np.full(size, -1, np.int32)
        parents: dict[str, int] = {}
        for group in read_groups(train, columns=["parent", "text"]):
            tokens = encoder.encode(group["text"].to_pylist())
            ids = tokens.ids.astype(np.intp)
            numbered = np.array(
                [parents.setdefault(name, len(parents)) for name in group["parent"].to_pylist()], np.int32
            )
            uses += np.bincount(ids, minlength=size)
            undecided = (high <= low)[ids]  # most tokens soon show in two parents
            ids, owners = ids[undecided], np.repeat(numbered, tokens.lengths)[undecided]
            np.minimum.at(low, ids, owners)
            np.maximum.at(high, ids, owners)
        first, last = low[specials:].tolist(), high[specials:].tolist()
        for symbol in range(len(first) - 1, 255, -1):
            for half in merges[symbol - 256]:
                first[half], last[half] = min(first[half], first[symbol]), max(last[half], last[symbol])
        return Usage(uses[specials:], first, last)

    return with_encoder(content, tally)


def prompt_mismatch(texts: Iterable[str], encoded: Encoded) -> float:
    """How often a word's end is inside a token, so that a prompt which stops there gets other ids."""
    text = np.frombuffer("".join(texts).encode(), np.uint8)
    letter = np.array([byte >= 128 or chr(byte).isalpha() for byte in range(256)])[text]
    word_ends = letter[:-1] & ~letter[1:] & ((text[1:] < ord("0")) | (text[1:] > ord("9")))
    token_ends = np.zeros(len(text), np.bool_)
    token_ends[np.cumsum(encoded.token_bytes[encoded.tokens.ids]) - 1] = True
    return ratio(np.count_nonzero(word_ends & ~token_ends[:-1]), np.count_nonzero(word_ends), 100)


def _is_broken(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() != token


def _finding(tokens: list[bytes]) -> Finding:
    longest = sorted(tokens, key=len, reverse=True)[:EXAMPLES]
    return Finding(count=len(tokens), examples=[token.decode(errors="backslashreplace") for token in longest])


def audit(tokenizer: Tokenizer, merges: Merges, usage: Usage, mismatch: float) -> Audit:
    """Of the merged tokens only. `merges` and `usage` may be those of a larger vocabulary from the same fit."""
    symbols = tokenizer.get_vocab_size() - len(tokenizer.get_added_tokens_decoder())
    spelled = spellings(merges[: symbols - 256])[256:]
    tokens = dict(enumerate(map(token_bytes, spelled), 256))
    uses = undo_merges(usage.uses, merges, symbols)
    return Audit(
        unreachable=_finding(list(map(token_bytes, unreachable(tokenizer, spelled)))),
        rare=_finding([token for symbol, token in tokens.items() if uses[symbol] < RARE]),
        one_parent=_finding(
            [token for symbol, token in tokens.items() if usage.first_parent[symbol] == usage.last_parent[symbol]]
        ),
        broken_utf8=_finding(list(filter(_is_broken, tokens.values()))),
        longest=_finding(list(tokens.values())).examples,
        prompt_mismatch_percent=mismatch,
    )
