"""Compiled loops for near copies: signatures, their bands, groups of candidates, and the choice within a group.

The similarity of two texts is the share of their shingles that both have. A signature estimates it by one-permutation
MinHash: each shingle falls into one of 128 bins, and a byte of each bin's least hash is kept. An empty bin borrows from
the first filled one in an order of its own.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.corpus.clean.shingles import STRETCH, Bytes, Hashes, Integers, Letters, leaving_of, roll
from scholartok_assets.sampling.overlap import MULTIPLIER, SHINGLE
from scholartok_assets.util.jit import compiled, inlined

WIDTH = SHINGLE // 2  # bytes of letters: about five words, or eight Chinese characters
BINS = 128
LEAST_CHANCE = 0.9  # that two texts at the threshold share a band
LEAST_ROWS = 4  # of a band, or unrelated texts would often share one
MOST_IN_A_GROUP = 1 << 19  # documents, whose signatures one task holds
MOST_COMPARED = 16  # kept documents for each band of another, or a common header would take quadratic time
_EMPTY = np.uint64(2**64 - 1)

Mask = NDArray[np.bool_]


def band_rows(min_similarity: float) -> int:
    """As many as can be, since each band costs an entry in the exchange."""
    enough = (rows for rows in range(BINS, 0, -1) if (1 - min_similarity**rows) ** (BINS // rows) <= 1 - LEAST_CHANCE)
    return max(next(enough), LEAST_ROWS)


@inlined
def _mixed(value: np.uint64) -> np.uint64:
    return (value ^ value >> np.uint64(32)) * np.uint64(MULTIPLIER)


@functools.cache
def _lenders() -> Bytes:
    """For each bin, all bins in the order in which it borrows from them."""
    keys = np.arange(1, BINS * BINS + 1, dtype=np.uint64)
    for _ in range(3):
        keys = (keys ^ keys >> np.uint64(32)) * np.uint64(MULTIPLIER)
    return np.argsort(keys.reshape(BINS, BINS)).astype(np.uint8)


@compiled
def _signatures(text: Bytes, starts: Integers, ends: Integers, leaving: Hashes, lenders: Bytes) -> Bytes:
    signatures = np.empty((len(starts), BINS), np.uint8)
    rolled, least = np.empty(STRETCH, np.uint64), np.empty(BINS, np.uint64)
    for document in range(len(starts)):
        least[:] = _EMPTY
        for start in range(starts[document] + WIDTH - 1, ends[document], STRETCH):
            size = min(STRETCH, ends[document] - start)
            roll(text, start, size, WIDTH, leaving, rolled)
            for at in range(np.uint64(size)):
                shingle = _mixed(rolled[at])
                least[shingle >> np.uint64(57)] = min(least[shingle >> np.uint64(57)], shingle)
        for own in range(BINS):
            value, asked = least[own], 0
            while value == _EMPTY and asked < BINS:
                value, asked = least[lenders[own, asked]], asked + 1
            signatures[document, own] = _mixed(_mixed(value + np.uint64(own))) >> np.uint64(56)
    return signatures


def signatures_of(letters: Letters, among: Mask) -> tuple[Integers, Bytes]:
    """Those of these texts that have a shingle, and a row of `BINS` bytes for each."""
    texts = np.flatnonzero(among & (np.diff(letters.bounds) >= WIDTH))
    return texts, _signatures(
        letters.text, letters.bounds[texts], letters.bounds[texts + 1], leaving_of(WIDTH), _lenders()
    )


@compiled
def band_keys(signatures: Bytes, rows: int) -> Hashes:
    keys = np.empty((len(signatures), BINS // rows), np.uint64)
    for document in range(len(signatures)):
        for band in range(BINS // rows):
            key = np.uint64(band + 1) << np.uint64(8)
            for value in signatures[document, band * rows : (band + 1) * rows]:
                key = _mixed(key + np.uint64(value))
            keys[document, band] = key ^ key >> np.uint64(32)
    return keys


@compiled
def _root(parents: Integers, document: int) -> np.int64:
    at = np.int64(document)
    while parents[at] >= 0:
        parent = np.int64(parents[at])
        if parents[parent] >= 0:
            parents[at] = parents[parent]
        at = parent
    return at


@compiled
def join_groups(parents: Integers, documents: Integers, others: Integers) -> None:
    """Union-find, in which a group's root has minus its size for a parent. No group grows too large."""
    for link in range(len(documents)):
        one, other = _root(parents, documents[link]), _root(parents, others[link])
        size = -parents[one] - parents[other]
        if one != other and size <= MOST_IN_A_GROUP:
            larger, smaller = (one, other) if parents[one] < parents[other] else (other, one)
            parents[larger], parents[smaller] = -size, larger


@compiled
def groups_of(parents: Integers, first: int, end: int) -> Integers:
    """The root of each of these documents, or -1 for one that is alone."""
    groups = np.full(end - first, -1, np.int64)
    for document in range(first, end):
        if parents[document] != -1:
            groups[document - first] = _root(parents, document)
    return groups


@compiled
def _originals(signatures: Bytes, rows: int, must_stay: Mask, needed: int) -> tuple[Integers, Integers]:
    keys, bands = band_keys(signatures, rows).ravel(), BINS // rows
    originals, agreeing = np.full(len(signatures), -1, np.int64), np.zeros(len(signatures), np.int64)
    latest, earlier = np.full(len(keys), -1, np.int32), np.empty(len(keys), np.int32)  # the kept ones' bands, by hash
    for document in range(len(signatures)):
        own = range(document * bands, (document + 1) * bands)
        for entry in own:
            other, compared = latest[keys[entry] % np.uint64(len(keys))], 0
            while other >= 0 and compared < MOST_COMPARED and originals[document] < 0 and not must_stay[document]:
                if keys[other] == keys[entry]:
                    compared, same, theirs = compared + 1, 0, signatures[other // bands]
                    for at in range(BINS):
                        same += signatures[document, at] == theirs[at]
                    if same >= needed:
                        originals[document], agreeing[document] = other // bands, same
                other = earlier[other]
        if originals[document] < 0:
            for entry in own:
                slot = keys[entry] % np.uint64(len(keys))
                earlier[entry], latest[slot] = latest[slot], entry
    return originals, agreeing


@compiled
def _in_groups(
    signatures: Bytes, bounds: Integers, rows: int, must_stay: Mask, needed: int
) -> tuple[Integers, Integers]:
    originals, agreeing = np.empty(len(signatures), np.int64), np.empty(len(signatures), np.int64)
    for group in range(len(bounds) - 1):
        first, end = bounds[group], bounds[group + 1]
        found, agreeing[first:end] = _originals(signatures[first:end], rows, must_stay[first:end], needed)
        originals[first:end] = np.where(found < 0, -1, found + first)
    return originals, agreeing


def find_originals(
    signatures: Bytes, bounds: Integers, must_stay: Mask, min_similarity: float
) -> tuple[Integers, NDArray[np.float32]]:
    """For each document, an earlier one of its group that is kept and that it is a near copy of, or -1 if it is kept
    itself; and their similarity."""
    needed = math.ceil(min_similarity * BINS)
    originals, agreeing = _in_groups(signatures, bounds, band_rows(min_similarity), must_stay, needed)
    return originals, (agreeing / BINS).astype(np.float32)
