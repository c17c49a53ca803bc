"""Text to ids: by `tokenizers`, or by `fastokens` for as long as it is seen to give the same ids."""

import hashlib
import itertools
import json
import logging
import random
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

import fastokens
import numpy as np
import orjson
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from scholartok_assets.util.arrays import offsets_of
from scholartok_assets.util.errors import InputError

log = logging.getLogger("scholartok")
T = TypeVar("T")
_passed_probes: dict[bytes, bool] = {}  # by a tokenizer's hash. A process loads one many times, and probes it once

PIECE = 1 << 18  # characters: `tokenizers` takes over 100 bytes of memory for each
LONGEST_PIECE = 1 << 22  # of white space: its regex engine gives up on a run of 10 million spaces
LONGEST_WORD = 32 << 20  # bytes, at 60 of memory each. Half for `tokenizers`, which takes 110, and in a huge text
MOST_TOKENS = 80_000_000  # in one document
_KINDS_MEET = re.compile(r"(?<=\S)(?=\s)|(?<=\s)(?=\S)|(?<=\w)(?=\W)|(?<=\W)(?=\w)")
CHECKED_ONE_IN = 2048  # characters in stretches, and as many in documents: `tokenizers` is 100 times slower
SHORTEST_SAMPLE = 128  # characters

# Superword tokens may span anything but digits. Tuned on a part of the training split: stopping at line ends as well
# saved 12.2% where this saves 13.7%.
LOOSE = r"\p{N}{1,3}|\P{N}+"

PROBES = (
    " A leading space, two  spaces, a trailing one ",
    "def f(x):\n\n\tif x:\r\n        return 1234567 + 0.25e-10  # it's, we'LL, I'\u017f\n\n\n",
    "caf\u00e9 cafe\u0301 \ufb01 \uff21 \u212b \u0130 \u00b2\u00bd \u0663\u0664\u0665\u0666",
    "Ελληνικά кириллица עברית العربية हिन्दी ไทย 汉字、かな 한국어 ᚠᚢᚦ 𐌰𐌱",
    "👩\u200d🔬 🇳🇿 👍🏽 \U000e0041\U0010ffff \ufeff\ufffd\uffff",
    "".join(map(chr, range(0xA1))),
    "\u00a0\u2028\u2029\u3000 \x0b\x0c\x85 \u200b" + " " * 70 + "=" * 70 + "A" * 300,
)


def code_point_probe(points: Sequence[int]) -> str:
    """Each character beside letters, digits, quotes and spaces, where a difference in its class changes the ids."""
    return "".join(f"{c}'s{c}100 '{c}the  {c}" for c in map(chr, points) if not "\ud800" <= c <= "\udfff")


class Tokens(NamedTuple):
    """Documents' ids back to back; document n is `ids[offsets[n]:offsets[n + 1]]`."""

    ids: NDArray[Any]
    offsets: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def rows(self) -> Iterator[NDArray[Any]]:
        return (self.ids[start:end] for start, end in itertools.pairwise(self.offsets.tolist()))

    def between(self, first: int, last: int) -> "Tokens":
        offsets = self.offsets[first : last + 1]
        return Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Tokens":
        offsets = offsets_of(list(map(len, rows)))
        return cls(np.fromiter(itertools.chain.from_iterable(rows), np.uint32, offsets[-1]), offsets)

    @classmethod
    def stacked(cls, rows: Sequence[NDArray[Any]]) -> "Tokens":
        return cls(rows[0] if len(rows) == 1 else np.concatenate(rows), offsets_of(list(map(len, rows))))

    @classmethod
    def joined(cls, parts: Sequence["Tokens"]) -> "Tokens":
        return cls(np.concatenate([p.ids for p in parts]), offsets_of(np.concatenate([p.lengths for p in parts])))


class Fast(Protocol):
    """As `fastokens` does it: the ids as 32-bit numbers, and the documents' offsets as 64-bit ones."""

    def encode_batch_flat(
        self, texts: list[str], /, *, add_special_tokens: bool, split_special_tokens: bool
    ) -> tuple[Any, Any]: ...


def _fast_encoders(data: dict[str, Any]) -> list[Fast]:
    """The one to use, and then any that it hands documents to."""
    unused = dict.fromkeys(["post_processor", "padding", "truncation"])
    fast: Fast = fastokens.Tokenizer.from_json_str(orjson.dumps(data | unused).decode())
    steps = (data.get("pre_tokenizer") or {}).get("pretokenizers") or [{}]
    if steps[0].get("pattern") != {"Regex": LOOSE}:
        return [fast]
    from scholartok_assets.encoding.superwords import TwoStage, suits  # numba is loaded only for superwords

    return [TwoStage(data, fast.encode_batch_flat), fast] if suits(data) else [fast]


class DisagreementError(Exception):
    """The fast encoder failed a sample. Nothing that it encoded may be kept."""


def _specials(tokenizer: Tokenizer) -> dict[int, str]:
    """A single character, such as a `!` that serves for padding, has to stay ordinary text."""
    added = tokenizer.get_added_tokens_decoder().items()
    return {number: token.content for number, token in added if token.special and len(token.content) > 1}


def unknown_id(tokenizer: Tokenizer) -> int | None:
    if isinstance(tokenizer.model, models.Unigram):  # it does not say which is its unknown token, but it shows it
        with suppress(Exception):  # it has none, or falls back to bytes
            (piece,) = tokenizer.model.tokenize("\U0010fffd")
            return int(piece.id)
    token = getattr(tokenizer.model, "unk_token", None)
    return tokenizer.token_to_id(token) if token else None


def gives_text_back(tokenizer: Tokenizer) -> bool:
    """Whether it does so for every probe, among which is every byte that a text can have."""
    points = [*range(0x80, 0x100), *range(0x100, 0x800, 0x40), 0x800, *range(0x1000, 0x10000, 0x1000)]
    probes = [*PROBES, "a\u2581b", "".join(map(chr, [*points, *range(0x40000, 0x110000, 0x40000)]))]
    with suppress(Exception):  # a model without an unknown token fails on other characters, with no narrower kind
        return bool(tokenizer.decode_batch(encode_rows(tokenizer, probes), skip_special_tokens=False) == probes)
    return False


def _spells(tokenizer: Tokenizer, token: str, number: int) -> bool:
    if tokenizer.model.token_to_id(token) != number or token == getattr(tokenizer.model, "unk_token", None):
        return False
    with suppress(Exception):  # a model without an unknown token fails on other characters, with no narrower kind
        return number in tokenizer.encode(f"{token} {token}", add_special_tokens=False).ids
    return False


def respelled(model: dict[str, Any], spellings: Mapping[str, str]) -> dict[str, Any]:
    """A tokenizer.json's model, with other spellings for these pieces, and with no merge that involves one."""
    model, old = dict(model), spellings.keys()
    if isinstance(model["vocab"], list):
        model["vocab"] = [[spellings.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {spellings.get(piece, piece): number for piece, number in model["vocab"].items()}
    if "merges" in model:
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        model["merges"] = [pair for pair in pairs if old.isdisjoint([*pair, "".join(pair)])]
    return model


def _without_pieces(content: str, tokens: Set[str]) -> models.Model:
    """A Unigram model, for one, has its special tokens among its pieces. They get spellings that no text has."""
    model = respelled(json.loads(content)["model"], {token: f"\U0010fffe{token}\U0010fffe" for token in tokens})
    return Tokenizer.from_str(json.dumps({"model": model})).model


def load_tokenizer(content: str, label: str = "The tokenizer") -> Tokenizer:
    """Set up to count text as it is: a special token's spelling is text, and nothing is padded, cut or dropped out."""
    try:
        tokenizer = Tokenizer.from_str(content)
    except Exception as error:  # the library raises no narrower kind
        if re.search(r'"version"\s*:\s*"2\.', content):
            raise InputError(
                f"{label} has the format of `tokenizers` 1.0, which only that version reads. scholartok needs 0.22 or "
                "0.23, since 1.0 cannot train. Name a copy that was saved by one of those."
            ) from None
        raise InputError(
            f"{label} is not a tokenizer.json that `tokenizers` reads ({error}). Name another file."
        ) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    if spelled := {token for number, token in _specials(tokenizer).items() if _spells(tokenizer, token, number)}:
        tokenizer.model = _without_pieces(content, spelled)
    return tokenizer


def reserved_tokens(tokenizer: Tokenizer) -> dict[str, int]:
    """Those whose ids no text gives."""
    unknown = unknown_id(tokenizer)
    return {token: number for number, token in _specials(tokenizer).items() if number != unknown}


def encode_rows(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]


class OverLimitError(InputError):
    def __init__(self, excess: str, excerpt: str) -> None:
        super().__init__(f"a document has {excess}, which is the limit (at {excerpt!r}). Split it, or remove it.")


def _cut_near(tokenizer: Tokenizer, text: str, near: int) -> tuple[int, int] | None:
    """Where one piece ends and the next begins. A space between them is left to a tokenizer that adds one."""
    places = (place.start() for place in _KINDS_MEET.finditer(text, near, near + 4096))
    for at in itertools.islice(places, 16):
        left, right = text[at - 512 : at], text[at : at + 512]
        whole, first, *seconds = encode_rows(tokenizer, [left + right, left, right, right.removeprefix(" ")])
        for skipped, second in enumerate(seconds):
            if whole == first + second and not left.isspace() and not right.isspace():
                return at, at + skipped
    return None


def _pieces(tokenizer: Tokenizer, text: str, *, fast: bool = False) -> Iterator[str]:
    """A long text, cut only where the tokenizer is seen to cut it anyway, unless there is no such place."""
    start, held, limit = 0, 0, LONGEST_WORD // (1 if fast and len(text) <= 2 * LONGEST_WORD else 2)
    for near in range(PIECE, len(text), PIECE):
        cut, held = _cut_near(tokenizer, text, near), held + len(text[max(start, near - PIECE) : near].encode())
        if not (cut or fast) and near - start >= LONGEST_PIECE and text[near - LONGEST_PIECE + PIECE : near].isspace():
            cut = near, near
        if cut:
            yield text[start : cut[0]]
            start, held = cut[1], 0
        elif held > limit:
            excess = f"a word, or another stretch that the tokenizer does not cut, of over {limit >> 20} MiB"
            raise OverLimitError(excess, text[near : near + 20])
    yield text[start:]


class Encoder:
    def __init__(self, content: str, *, fast: bool = True) -> None:
        self.reference = load_tokenizer(content)
        self._fast = self._probed(content) if fast else None

    @property
    def is_fast(self) -> bool:
        return self._fast is not None

    def _agree_on_probes(self, encoders: Sequence[Fast]) -> bool:
        added = [token.content for token in self.reference.get_added_tokens_decoder().values()]
        points = code_point_probe([*range(0x180), *range(0x180, 0x33500, 83)])
        probes = [*PROBES, points, *(f"{token}a{token} {token} \n" for token in added[:512])]
        found = [[row.tolist() for row in self._run(fast, probes).rows()] for fast in encoders]
        return found == [encode_rows(self.reference, probes)] * len(encoders)

    def _probed(self, content: str) -> Fast | None:
        try:
            # Not `to_str`, which lists every gap in the ids on standard output.
            encoders = _fast_encoders(orjson.loads(content))
            if (key := hashlib.sha256(content.encode()).digest()) not in _passed_probes:
                _passed_probes[key] = self._agree_on_probes(encoders)
        except (ValueError, RuntimeError):
            return None
        return encoders[0] if _passed_probes[key] else None

    @staticmethod
    def _run(fast: Fast, texts: Sequence[str]) -> Tokens:
        ids, offsets = fast.encode_batch_flat(list(texts), add_special_tokens=False, split_special_tokens=True)
        return Tokens(np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<u8").astype(np.int64))

    def _in_pieces(self, text: str, fast: Fast | None) -> NDArray[Any]:
        ids = bytearray()  # it grows in place
        for piece in _pieces(self.reference, text, fast=fast is not None):
            np.empty(len(piece) * (60 if fast else 110), np.uint8)  # a MemoryError here, where an encoder would abort
            ids += (self._run(fast, [piece]) if fast else Tokens.of(encode_rows(self.reference, [piece]))).ids.data
            if len(ids) // 4 > MOST_TOKENS:
                raise OverLimitError(f"over {MOST_TOKENS:,} tokens", text[:20])
        return np.frombuffer(ids, np.uint32)

    def _slowly(self, texts: Sequence[str]) -> Tokens:
        short = iter(encode_rows(self.reference, [text for text in texts if len(text) <= PIECE]))
        rows = [
            np.array(next(short), np.uint32) if len(text) <= PIECE else self._in_pieces(text, None) for text in texts
        ]
        return Tokens.stacked(rows)

    def _quickly(self, fast: Fast, texts: Sequence[str]) -> Tokens:
        if max(map(len, texts)) <= LONGEST_PIECE:
            return self._run(fast, texts)
        return Tokens.stacked([self._in_pieces(text, fast) for text in texts])

    def encode(self, texts: Sequence[str]) -> Tokens:
        """Raises DisagreementError if this batch's sample tells against the fast encoder."""
        if not self._fast:
            return self._slowly(texts)
        try:
            tokens = self._quickly(self._fast, texts)
        except (ValueError, RuntimeError):  # its regex engine has limits of its own
            return self._slowly(texts)
        text, found = self._sample(self._fast, texts, tokens)
        if [found.ids.tolist()] != encode_rows(self.reference, [text]):
            raise DisagreementError
        return tokens

    def _sample(self, fast: Fast, texts: Sequence[str], tokens: Tokens) -> tuple[str, Tokens]:
        """A document with the very ids that it got, as often as its length allows; else a stretch of it."""
        draw = random.Random(zlib.crc32(tokens.offsets.tobytes()))
        index, allowance = draw.randrange(len(texts)), max(sum(map(len, texts)) // CHECKED_ONE_IN, SHORTEST_SAMPLE)
        text = texts[index]
        if len(text) <= PIECE and len(text) * draw.random() <= allowance:
            return text, tokens.between(index, index + 1)
        start = draw.randrange(max(len(text) - allowance, 1))
        stretch = text[start : start + allowance]
        return stretch, self._run(fast, [stretch])


def with_encoder(content: str, work: Callable[[Encoder], T]) -> T:
    """Do the work fast; if a sample disagrees, do all of it again with `tokenizers`."""
    try:
        return work(Encoder(content))
    except DisagreementError:
        log.warning("fastokens disagreed with tokenizers on a sample; encoding again with tokenizers")
        return work(Encoder(content, fast=False))
