"""`Digits.pattern`, compiled by hand: where each word of a UTF-8 text ends."""

import functools

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers

from scholartok_assets.compiled import compiled, inlined

OTHER, LETTER, NUMBER, SPACE, NEWLINE = range(5)
Bytes = NDArray[np.uint8]


@functools.cache
def character_classes() -> Bytes:
    """Each code point's class, asked of the regex engine in `tokenizers`: Python's Unicode tables are not the same."""
    # The planes above the third hold no letters, numbers or spaces.
    points = np.r_[0:0xD800, 0xE000:0x40000].astype("<u4").tobytes().decode("utf-32-le")
    classes = np.zeros(0x110000, np.uint8)
    for kind, others in ((LETTER, r"\P{L}+"), (NUMBER, r"\P{N}+"), (SPACE, r"\S+")):
        members = normalizers.Replace(Regex(others), "").normalize_str(points)
        classes[np.frombuffer(members.encode("utf-32-le"), "<u4")] = kind
    classes[[ord("\r"), ord("\n")]] = NEWLINE
    return classes


@inlined
def _classify(text: Bytes, classes: Bytes, kinds: Bytes) -> None:
    """Give every byte the class of its character."""
    at = 0
    while at < len(text):
        lead = text[at]
        if lead < 0x80:
            kinds[at] = classes[lead]
            at += 1
        else:
            width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            point = lead & (0x7F >> width)
            for offset in range(1, width):
                point = point << 6 | text[at + offset] & 0x3F
            for offset in range(width):
                kinds[at + offset] = classes[point]
            at += width


@compiled
def word_ends(
    text: Bytes, bounds: NDArray[np.int64], classes: Bytes, group: int, from_right: bool
) -> NDArray[np.int64]:
    """`text` holds chunks back to back, between `bounds`. The branches are the pattern's alternatives, in order."""
    kinds = np.empty(len(text), np.uint8)
    _classify(text, classes, kinds)
    ends, count = np.empty(len(text), np.int64), 0
    for chunk in range(len(bounds) - 1):
        start, stop = bounds[chunk], bounds[chunk + 1]
        while start < stop:
            lead, kind = text[start], kinds[start]
            end = start + (1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4)
            following = kinds[end] if end < stop else NEWLINE
            suffix = 0
            if lead == ord("'") and following == LETTER:
                one, two = text[end] | 0x20, text[end + 1] if end + 1 < stop else 0
                if one == ord("s") or one == ord("t") or one == ord("m") or one == ord("d"):
                    suffix = 1
                elif (
                    (two | 0x20 == ord("e") and (one == ord("r") or one == ord("v")))
                    or one == two | 0x20 == ord("l")
                    or (text[end] == 0xC5 and two == 0xBF)
                ):
                    suffix = 2
            if suffix:  # 's 't 're 've 'm 'll 'd
                end += suffix
            elif kind == LETTER or (
                following == LETTER and (kind == OTHER or kind == SPACE)
            ):  # letters, after any one mark
                while end < stop and kinds[end] == LETTER:
                    end += 1
            elif kind == NUMBER:  # a whole run of digits, in groups
                digits = 1
                while end < stop and kinds[end] == NUMBER:
                    digits += text[end] & 0xC0 != 0x80
                    end += 1
                seen = -digits % group if from_right else 0
                for at in range(start + 1, end):
                    if text[at] & 0xC0 != 0x80:
                        seen += 1
                        if seen % group == 0:
                            ends[count] = at
                            count += 1
            elif kind == OTHER or (lead == ord(" ") and following == OTHER):  # marks, and the line breaks after them
                while end < stop and kinds[end] == OTHER:
                    end += 1
                while end < stop and kinds[end] == NEWLINE:
                    end += 1
            else:  # white space: up to its last line break, else all but the character that leads the next word
                last, broken = start, end if kind == NEWLINE else 0
                while end < stop and kinds[end] >= SPACE:
                    last = end if text[end] & 0xC0 != 0x80 else last
                    broken = end + 1 if kinds[end] == NEWLINE else broken
                    end += 1
                end = broken if broken else last if end < stop and last > start else end
            ends[count] = start = end
            count += 1
    return ends[:count]
