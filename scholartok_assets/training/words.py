"""Counting distinct words, in memory that follows their number and not the text's length."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scholartok_assets.arrays import utf8_buffers
from scholartok_assets.compiled import compiled
from scholartok_assets.training.bytelevel import Digits
from scholartok_assets.training.splitter import Bytes, character_classes, word_ends

Integers = NDArray[np.int64]
_MIX = np.int64(0x2545F4914F6CDD1D)
_LONG = np.int64(-1 << 63)
_KEY, _COUNT, _END = 0, 1, 2


class Words(NamedTuple):
    """Distinct words back to back, where each ends, and how often each occurs."""

    text: Bytes
    ends: Integers
    counts: Integers

    def save(self, path: Path) -> None:
        np.savez(path, *self)

    @classmethod
    def load(cls, path: Path) -> "Words":
        with np.load(path) as arrays:
            return cls(*arrays.values())


@compiled
def _tally(
    text: Bytes, ends: Integers, counts: Integers, slots: NDArray[np.int32], entries: Integers, arena: Bytes, used: int
) -> int:
    """Add words to an open-addressing table whose entries count from 1. Without `counts`, each counts once."""
    mask, start = len(slots) - 1, 0
    for word in range(len(ends)):
        end = ends[word]
        # A word of up to seven bytes is its own key, and needs no comparing; longer words have negative keys.
        key = 1
        if end - start < 8:
            for at in range(start, end):
                key = key << 8 | text[at]
        else:
            for at in range(start, end):
                key = (key + text[at]) * _MIX
            key |= _LONG
        slot = (key ^ key >> 29) * _MIX >> 32 & mask
        entry = np.int64(slots[slot])
        while entry:
            if entries[entry, _KEY] == key:
                if key > 0:
                    break
                stored, at = entries[entry - 1, _END], start
                if entries[entry, _END] - stored == end - start:
                    while at < end and arena[stored + at - start] == text[at]:
                        at += 1
                if at == end:
                    break
            slot = slot + 1 & mask
            entry = slots[slot]
        if not entry:
            stored = entries[used, _END]
            for at in range(start, end):
                arena[stored + at - start] = text[at]
            used += 1
            slots[slot] = entry = used
            entries[entry, _KEY], entries[entry, _END] = key, stored + end - start
        entries[entry, _COUNT] += counts[word] if len(counts) else 1
        start = end
    return used


class _Table:
    def __init__(self, entries: int, size: int) -> None:
        self.slots = np.zeros(1 << entries.bit_length() + 1, np.int32)
        self.entries = np.zeros((entries + 1, 3), np.int64)
        self.arena = np.empty(size, np.uint8)
        self.used = 0

    def words(self) -> Words:
        found = self.entries[1 : self.used + 1]
        return Words(self.arena[: self.entries[self.used, _END]].copy(), found[:, _END].copy(), found[:, _COUNT].copy())

    def plus(self, words: Words) -> "_Table":
        """This table with the words added, or a larger one if they might not fit."""
        entries, size = self.used + len(words.ends), int(self.entries[self.used, _END]) + len(words.text)
        if entries >= len(self.entries) or size > len(self.arena):
            return _Table(entries * 3 // 2 + 1, size * 2).plus(self.words()).plus(words)
        text = words.text.view()
        text.flags.writeable = False  # like Arrow's buffers, so that one compiled version serves
        self.used = _tally(text, words.ends, words.counts, self.slots, self.entries, self.arena, self.used)
        return self


def add_up(parts: Iterable[Words]) -> Words:
    table = _Table(0, 0)
    for words in parts:
        table = table.plus(words)
    return table.words()


def count_words(columns: Iterable[pa.ChunkedArray], digits: Digits) -> Words:
    def split(column: pa.ChunkedArray) -> Words:
        text, bounds = utf8_buffers(column)
        ends = word_ends(text, bounds, character_classes(), digits.group, digits.from_right)
        return Words(text, ends, np.empty(0, np.int64))

    return add_up(map(split, columns))
