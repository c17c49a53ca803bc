"""Reading encoded documents back, for the searches that look at their letters."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.chat.labels import learned_counts
from scholartok_assets.corpus.clean.shingles import Integers, Letters, Speller
from scholartok_assets.corpus.encode.encoder import plain_encoder
from scholartok_assets.corpus.encode.index import Index
from scholartok_assets.corpus.encode.parts import Encoding, ids_column
from scholartok_assets.encoding.encoder import Encoder, Tokens
from scholartok_assets.storage.data_files import Located, read_batches
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.arrays import groups, list_buffers, offsets_of

TOKENS_AT_ONCE = 2 << 20
_speller = functools.lru_cache(1)(lambda encoder: Speller(encoder.reference))


def is_mostly_learned(tokens: Tokens) -> NDArray[np.bool_]:
    """Conversations that are mostly prompt may be much alike, and still teach different things."""
    return 2 * learned_counts(*tokens) > tokens.lengths


class Batches(NamedTuple):
    """Some of the corpus's, in their order."""

    encoding: Encoding
    located: list[Located]
    firsts: NDArray[np.int64]
    tokens: NDArray[np.int64]

    @classmethod
    def of(cls, index: Index, batches: pl.DataFrame) -> "Batches":
        return cls(index.encoded.encoding, index.located(batches), *batches.select("first", "tokens").to_numpy().T)

    @property
    def encoder(self) -> Encoder:
        return plain_encoder(self.encoding.scratch, self.encoding.tokenizers[0])

    @property
    def files(self) -> set[Place]:
        return {path for path, _ in self.located}

    def letters(self, tokens: Tokens) -> Letters:
        return _speller(self.encoder).letters(tokens)

    def read(self) -> Iterator[tuple[Tokens, Integers]]:
        """Some documents at a time, with their numbers."""
        stored = read_batches(self.located, self.encoding.schema)
        for first, end in itertools.pairwise(groups(self.tokens, TOKENS_AT_ONCE)):
            batches = list(itertools.islice(stored, end - first))
            counts = list(map(len, batches))
            documents = (self.firsts[first:end] - offsets_of(counts)[:-1]).repeat(counts) + np.arange(sum(counts))
            yield Tokens(*list_buffers(pa.concat_arrays([batch[ids_column(0)] for batch in batches]))), documents
