"""The text that tokenizers are measured on, and what one tokenizer makes of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders

from scholartok_assets.encoding import PROBES, Tokens, encode_rows, load_tokenizer
from scholartok_assets.training.bytelevel import ALPHABET

BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class HeldOut:
    chunks: pl.DataFrame  # source, parent, text

    @classmethod
    def read(cls, path: Path) -> "HeldOut":
        return cls(pl.read_parquet(path.read_bytes(), columns=["source", "parent", "text"]))

    @cached_property
    def texts(self) -> list[str]:
        return self.chunks["text"].to_list()

    @cached_property
    def sizes(self) -> pl.DataFrame:
        """Each chunk's source, parent, bytes and words, which are runs of characters between white space."""
        words = pl.Series("words", [len(text.split()) for text in self.texts])
        return self.chunks.select("source", "parent", words, bytes=pl.col("text").str.len_bytes().cast(pl.Int64))

    @cached_property
    def rows(self) -> dict[str, NDArray[np.bool_]]:
        """Which chunks are each source's."""
        return {
            name: (self.chunks["source"] == name).to_numpy()
            for name in self.chunks["source"].unique(maintain_order=True)
        }


@dataclass(frozen=True)
class Encoded:
    tokens: Tokens
    token_bytes: NDArray[np.int64]  # by id
    checks: dict[str, bool]

    @classmethod
    def read(cls, path: Path, checks: dict[str, bool]) -> "Encoded":
        with np.load(path) as arrays:
            ids, offsets, token_bytes = arrays.values()
        return cls(Tokens(ids, offsets), token_bytes, checks)

    def save(self, path: Path) -> None:
        np.savez(path, *self.tokens, self.token_bytes)


def _token_bytes(tokenizer: Tokenizer, vocabulary: dict[str, int]) -> NDArray[np.int64]:
    def size(token: str) -> int:
        spelled_out = re.fullmatch("<0x..>", token)
        return 1 if spelled_out else len(token.replace("\u2581", " ").removeprefix("##").encode())

    sizes = np.zeros(max(vocabulary.values()) + 1, np.int64)
    sizes[list(vocabulary.values())] = list(
        map(len if isinstance(tokenizer.decoder, decoders.ByteLevel) else size, vocabulary)
    )
    return sizes


def encode_held_out(content: str, texts: Sequence[str], size: int | None = None) -> Encoded:
    """Count with `tokenizers`, chunk by chunk. A candidate has a `size` to meet, and gets every check."""
    tokenizer = load_tokenizer(content)
    vocabulary = tokenizer.get_vocab()
    specials = {index: token.content for index, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    probes = [*PROBES, *(f"a{token}b {token}" for token in specials.values())] if size else []
    everything, parts, lossless = [*texts, *probes], [], True
    batch_of = np.cumsum([len(text) for text in everything]) // BATCH_BYTES
    for indices in np.split(np.arange(len(everything)), np.flatnonzero(np.diff(batch_of)) + 1):
        batch = [everything[index] for index in indices]
        rows = encode_rows(tokenizer, batch)
        lossless = lossless and tokenizer.decode_batch(rows, skip_special_tokens=False) == batch
        parts.append(Tokens.of(rows))
    tokens, token_bytes = Tokens.joined(parts), _token_bytes(tokenizer, vocabulary)
    checks = {"roundtrip": lossless}
    if size:
        no_specials = not np.isin(tokens.ids, list(specials)).any()
        checks["byte_coverage"] = no_specials and all(letter in vocabulary for letter in ALPHABET)
        checks["vocabulary_size"] = len(vocabulary) == len(token_bytes) == size
    return Encoded(tokens.between(0, len(texts)), token_bytes, checks)
