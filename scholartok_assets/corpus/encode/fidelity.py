"""What a tokenizer loses of the text that it encodes.

Unknown tokens are counted. Decoding costs more than encoding, so lost characters are looked for in a sample.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.chat.labels import ids_of
from scholartok_assets.encoding.encoder import Encoder, unknown_id

STRETCH = 256  # characters
WHOLE_BLOCK = 128 << 10  # bytes, up to which all of a block is decoded
WIDEST_STEP = 256  # stretches


class Fidelity(NamedTuple):
    tokens: int = 0
    unknown: int = 0
    characters: int = 0
    lost: int = 0  # of those, as the sample suggests

    @classmethod
    def total(cls, some: Iterable["Fidelity"]) -> "Fidelity":
        return cls(*map(sum, zip(*some, strict=True)))


def _stretches(texts: Sequence[str], step: int) -> list[str]:
    """Evenly spaced, as if the texts were one."""
    starts = [0, *itertools.accumulate(-(-len(text) // STRETCH) for text in texts)]
    chosen = range(min(step, starts[-1]) // 2, starts[-1], step)
    places = ((text, (at - starts[text]) * STRETCH) for at in chosen for text in [bisect.bisect_right(starts, at) - 1])
    return [texts[text][start : start + STRETCH] for text, start in places]


def measure(encoder: Encoder, texts: Sequence[str], ids: NDArray[Any], block_bytes: int) -> Fidelity:
    """`ids` are those of the texts, which are among the `block_bytes` of one block."""
    sample = _stretches(texts, min(int((block_bytes / WHOLE_BLOCK) ** 2) + 1, WIDEST_STEP))
    given = [stretch.strip(" ") for stretch in sample]  # many a tokenizer adds or drops a space before a text
    decoded = (
        encoder.reference.decode(row.tolist(), skip_special_tokens=False) for row in encoder.encode(given).rows()
    )
    pairs = zip(given, decoded, strict=True)
    lost = sum((Counter(text) - Counter(back)).total() for text, back in pairs if text != back)
    unknown, characters = unknown_id(encoder.reference), sum(map(len, texts))
    unknowns = 0 if unknown is None else int(np.count_nonzero(ids_of(ids) == unknown))
    return Fidelity(len(ids), unknowns, characters, round(lost * characters / sum(map(len, sample))))
