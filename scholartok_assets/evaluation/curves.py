"""Held-out tokens at every smaller size, exactly, from one encoding: undoing a merge splits each use of it in two."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.records import Record
from scholartok_assets.training.bytelevel import Merges


class Point(Record):
    at: int
    tokens: int


def undo_merges(uses: NDArray[np.int64], merges: Merges, keep: int) -> list[int]:
    """How often each of the first `keep` symbols would occur, given how often each occurs with all of `uses`."""
    counts: list[int] = uses.tolist()
    for symbol in range(len(counts) - 1, keep - 1, -1):
        for half in merges[symbol - 256]:
            counts[half] += counts[symbol]
    return counts[:keep]


def size_curve(ids: NDArray[np.uint32], merges: Merges, specials: int, sizes: Sequence[int]) -> list[Point]:
    """`ids` are the held-out text under the largest of `sizes`."""
    steps = {
        size for power in range(9, 24) for size in (1 << power, 3 << power - 1) if 256 + specials < size < max(sizes)
    }
    uses, points = np.bincount(ids, minlength=max(sizes))[specials:], []
    for size in sorted(steps.union(sizes), reverse=True):
        uses = np.array(undo_merges(uses, merges, size - specials))
        points.append(Point(at=size, tokens=int(uses.sum())))
    return points[::-1]
