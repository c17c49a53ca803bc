"""The tokens that a model will never or hardly see. Their embeddings stay untrained, and misbehave afterwards."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from scholartok_assets.corpus.encode.encoder import plain_encoder
from scholartok_assets.corpus.manifest import RARE, RareTokens
from scholartok_assets.corpus.tokenizers import CorpusTokenizer
from scholartok_assets.encoding.alphabet import token_bytes
from scholartok_assets.storage.paths import Place


class Token(NamedTuple):
    id: int
    spelling: str
    occurrences: int


class Usage(NamedTuple):
    special: list[Token]  # that are rare
    never: list[Token]
    hardly: list[Token]  # the rarest first

    @classmethod
    def of(cls, tokenizer: Tokenizer, counts: NDArray[np.int64]) -> "Usage":
        added, is_byte_level = tokenizer.get_added_tokens_decoder(), "ByteLevel" in str(tokenizer.decoder)
        usage = cls([], [], [])
        for number in np.argsort(counts, kind="stable")[: np.count_nonzero(counts < RARE)].tolist():
            if (spelling := tokenizer.id_to_token(number)) is None:
                continue
            if is_byte_level and number not in added:
                spelling = token_bytes(spelling).decode(errors="backslashreplace")
            is_special, count = number in added and added[number].special, int(counts[number])
            (usage.special if is_special else usage.hardly if count else usage.never).append(
                Token(number, spelling, count)
            )
        return usage

    @property
    def rare(self) -> RareTokens:
        return RareTokens(never=len(self.never), hardly=len(self.hardly))


def usages_of(
    tokenizers: Iterable[CorpusTokenizer], counts: Mapping[str, NDArray[np.int64]], scratch: Place
) -> dict[str, Usage]:
    counted = (one for one in tokenizers if one.name in counts)
    return {one.name: Usage.of(plain_encoder(scratch, one).reference, counts[one.name]) for one in counted}
