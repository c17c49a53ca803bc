"""File patterns: ranges like `part-{00..16}`, alternatives like `{a,b}`, and the globs `*`, `?`, `[0-9]` and `**`."""

import re
from fnmatch import fnmatchcase

MOST_NAMES = 100_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{},]*(?:,[^{},]*)+))\}")


def expand_ranges(pattern: str) -> list[str]:
    match = _BRACES.search(pattern)
    if not match:
        return [pattern]
    first, last, alternatives = match.groups()
    tails = expand_ranges(pattern[match.end() :])
    if alternatives:
        middles = alternatives.split(",")
    elif int(first) > int(last):
        raise ValueError(f"the range {match[0]} runs backwards; write {{{last}..{first}}}")
    else:
        middles = [str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)[: MOST_NAMES + 1]]
    if len(middles) * len(tails) > MOST_NAMES:
        raise ValueError(f"{pattern!r} names more than {MOST_NAMES:,} files; use `*` instead")
    return [pattern[: match.start()] + middle + tail for middle in middles for tail in tails]


def is_glob(pattern: str) -> bool:
    return re.search(r"[*?\[]", pattern) is not None


def matches(pattern: str, name: str) -> bool:
    """`*` stays within a folder, and `**` stands for any number of folders."""

    def walk(wanted: list[str], parts: list[str]) -> bool:
        if not wanted or not parts:
            return not wanted and not parts
        if wanted[0] == "**":
            return len(wanted) == 1 or any(walk(wanted[1:], parts[skip:]) for skip in range(len(parts)))
        return (parts[0] == wanted[0] or fnmatchcase(parts[0], wanted[0])) and walk(wanted[1:], parts[1:])

    return walk(pattern.split("/"), name.split("/"))
