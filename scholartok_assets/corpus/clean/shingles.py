"""Compiled loops for decontamination and near copies: from tokens to letters, and from letters to shingles.

These are the leakage audit's shingles. They are made from the tokens, so that no source is read a second time.
"""

import functools
import re
import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from scholartok_assets.chat.labels import ids_of
from scholartok_assets.encoding.encoder import Tokens, unknown_id
from scholartok_assets.sampling.overlap import MULTIPLIER
from scholartok_assets.training.bytelevel import token_contents
from scholartok_assets.util.arrays import eights, offsets_of
from scholartok_assets.util.jit import compiled, inlined

NONE, SAMPLED, EVERY = range(3)  # which of a text's shingles are wanted; the last two may be combined
STRETCH = 2048  # a multiple of any stride
_ASCII_SIGNS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_HIGH_BITS = np.uint64(0x8080808080808080).view(np.int64)

Hashes = NDArray[np.uint64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]


class Letters(NamedTuple):
    """Texts without case, spaces and punctuation, back to back."""

    text: Bytes
    bounds: Integers


@functools.cache
def _folded() -> NDArray[np.uint16]:
    """Each code point in lower case, or 0 if it is no letter, mark or number."""
    characters = map(chr, range(1 << 16))
    folded = np.array([ord(c.lower()[0]) * (unicodedata.category(c)[0] in "LMN") for c in characters], np.uint16)
    folded[0xFE00:0xFE10] = 0  # variation selectors, which would be all that is left of any list of emoji
    return folded


@compiled
def _spell(ids: NDArray[np.uint32], offsets: Integers, pieces: Integers, starts: Integers, text: Integers) -> Integers:
    """`pieces` and `text` are views of eight bytes, so most tokens take one step. Gives the bounds of the texts."""
    bounds, end = np.zeros(len(offsets), np.int64), np.uint64(0)
    for document in range(len(offsets) - 1):
        for token in ids[offsets[document] : offsets[document + 1]]:
            start = np.uint64(starts[token])
            size, done = np.uint64(starts[token + np.uint32(1)]) - start, np.uint64(8)
            text[end] = pieces[start]
            while done < size:
                text[end + done] = pieces[start + done]
                done += np.uint64(8)
            end += size
        bounds[document + 1] = end
    return bounds


@compiled
def _fold(text: Bytes, view: Integers, bounds: Integers, folded: NDArray[np.uint16]) -> None:
    """Reduce the characters beyond ASCII too, which may span tokens. It is done in place, since no letter grows."""
    at = kept = 0
    for document in range(1, len(bounds)):
        end = bounds[document]
        while at < end:
            if at + 8 <= end and not view[at] & _HIGH_BITS:
                view[kept] = view[at]
                at, kept = at + 8, kept + 8
                continue
            lead = text[at]
            width = 1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            if lead < 0x80:
                text[kept] = lead
                kept += 1
            elif width > 1 and at + width <= end:
                point = lead & (0x7F >> width)
                for offset in range(1, width):
                    point = point << 6 | text[at + offset] & 0x3F
                if letter := folded[point] if width < 4 else np.uint16(point):
                    for offset in range(width):
                        text[kept + offset] = letter >> 8 * (offset & 1) & 0xFF
                    kept += width
            at = min(at + width, end)
        bounds[document] = kept


class Speller:
    """Turns any tokenizer's ids back into letters. Marks like ## are punctuation, and go by themselves."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        if "ByteLevel" in str(tokenizer.decoder):
            pieces = token_contents(tokenizer)
        else:
            tokens = (tokenizer.id_to_token(number) or "" for number in range(max(tokenizer.get_vocab().values()) + 1))
            pieces = [bytes.fromhex(t[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", t) else t.encode() for t in tokens]
        pieces = [piece.lower().translate(None, _ASCII_SIGNS) for piece in pieces]
        if (unknown := unknown_id(tokenizer)) is not None:
            pieces[unknown] = b""  # or all texts in a script that it lacks would be alike
        self._pieces = eights(np.frombuffer(b"".join(pieces) + bytes(16), np.uint8))
        self._starts = offsets_of(list(map(len, pieces)))
        self._sizes = np.diff(self._starts).astype(np.int32)

    def letters(self, tokens: Tokens) -> Letters:
        ids = ids_of(tokens.ids).astype(np.uint32)
        text = np.empty(int(self._sizes.take(ids).sum(dtype=np.int64)) + 16, np.uint8)
        bounds = _spell(ids, tokens.offsets.astype(np.int64), self._pieces, self._starts, eights(text))
        _fold(text, eights(text), bounds, _folded())
        return Letters(text[: bounds[-1]], bounds)


def bitmap(hashes: Hashes) -> Bytes:
    """A bit for each of these, among at least 32 times as many, so that few other hashes find theirs set."""
    bits = np.zeros(1 << (4 * len(hashes) + 64).bit_length(), np.uint8)
    slots = (hashes >> np.uint64(24)).astype(np.int64) & 8 * len(bits) - 1
    np.bitwise_or.at(bits, slots >> 3, (1 << (slots & 7)).astype(np.uint8))
    return bits


_ALL_BITS = np.full(1, 0xFF, np.uint8)


@inlined
def _is_set(bits: Bytes, shingle: np.uint64) -> bool:
    slot = shingle >> np.uint64(24) & np.uint64(8 * len(bits) - 1)
    return bool(np.uint64(bits[slot >> np.uint64(3)]) >> (slot & np.uint64(7)) & np.uint64(1))


def leaving_of(width: int) -> Hashes:
    """What each letter takes out of a rolling hash as it leaves a shingle."""
    return np.arange(256, dtype=np.uint64) * np.uint64(pow(MULTIPLIER, width, 1 << 64))


@inlined
def roll(text: Bytes, start: int, size: int, width: int, leaving: Hashes, rolled: Hashes) -> None:
    """Hashes the `size` shingles that end at `start` and after it."""
    rolling, multiplier = np.uint64(0), np.uint64(MULTIPLIER)
    coming, going = text[start : start + size], text[start - width + 1 : start + size]
    for letter in going[: width - 1]:
        rolling = (rolling + np.uint64(letter)) * multiplier
    for at in range(np.uint64(size)):
        rolled[at] = rolling = (rolling + np.uint64(coming[at])) * multiplier
        rolling -= leaving[going[at]]


@compiled
def _shingles(
    text: Bytes,
    bounds: Integers,
    wanted: Bytes,
    width: int,
    leaving: Hashes,
    stride: int,
    of_every: Bytes,
    of_sampled: Bytes,
) -> tuple[Hashes, Integers]:
    """A stretch is hashed first and looked up afterwards, so that no step waits for a look-up."""
    hashes, ends, count = np.empty(2 * len(text), np.uint64), np.empty(2 * len(text), np.int64), 0
    rolled, picked = np.empty(STRETCH, np.uint64), np.empty(STRETCH + 1, np.uint32)
    for document in range(len(wanted)):
        first, stop = bounds[document] + width - 1, bounds[document + 1]
        for start in range(first, stop if wanted[document] != NONE else first, STRETCH):
            size, sampled = min(STRETCH, stop - start), np.uint64(0)
            roll(text, start, size, width, leaving, rolled)
            for at in range(np.uint64(size)):
                picked[sampled] = at
                sampled += np.uint64(rolled[at] >> np.uint64(60) == 0)
            for at in picked[: sampled if wanted[document] & SAMPLED else np.uint64(0)]:
                if _is_set(of_sampled, rolled[at]):
                    hashes[count], ends[count] = rolled[at], start + at
                    count += 1
            for step in range(0, size if wanted[document] & EVERY else 0, stride):
                if _is_set(of_every, rolled[np.uint64(step)]):
                    hashes[count], ends[count] = rolled[step], start + step
                    count += 1
    return hashes[:count].copy(), ends[:count].copy()


def shingles(
    letters: Letters, wanted: Bytes, width: int, stride: int = 1, bitmaps: tuple[Bytes, Bytes] = (_ALL_BITS, _ALL_BITS)
) -> tuple[Hashes, Integers]:
    """Their hashes, and where each ends: of EVERY those a stride apart, and each only if its bitmap has it."""
    return _shingles(*letters, wanted, width, leaving_of(width), stride, *bitmaps)
