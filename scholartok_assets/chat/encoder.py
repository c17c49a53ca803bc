"""Sealed text to ids, and conversations to the signed ids of `labels.py`."""

import bisect
import functools
import secrets
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from scholartok_assets.chat.markers import Markers
from scholartok_assets.chat.turns import Rendered
from scholartok_assets.encoding.encoder import Encoder, Tokens, respelled
from scholartok_assets.util.errors import InputError

_SECRET = secrets.token_hex(8)
_SHORT = 256  # characters: a turn's header is shorter, and no token is longer


class MarkerEncoder(Encoder):
    """In its tokenizer, the markers are ordinary added tokens with secret spellings.

    So a text is encoded in one piece, and the white space around a marker is treated as that tokenizer treats it.
    """

    def __init__(self, content: str, markers: Collection[str], *, fast: bool = True) -> None:
        data = orjson.loads(content)
        self.markers = Markers(markers)
        self._secrets = {marker: f"<{_SECRET}:{number}>" for number, marker in enumerate(markers)}
        for token in (token for token in data.get("added_tokens", ()) if token["content"] in markers):
            token |= {"content": self._secrets[token["content"]], "special": False}
        super().__init__(orjson.dumps(data | {"model": respelled(data["model"], self._secrets)}).decode(), fast=fast)
        self._is_marker = np.zeros(max(self.reference.get_vocab().values()) + 1, np.bool_)
        self._is_marker[list(map(self.reference.token_to_id, self._secrets.values()))] = True
        self._header = functools.lru_cache(1024)(self._ids)

    def _spell(self, sealed: str) -> str:
        pieces = self.markers.sealed.split(sealed)
        pieces[1::2] = map(self._secrets.__getitem__, pieces[1::2])
        return "".join(pieces)

    def encode_sealed(self, texts: Sequence[str]) -> Tokens:
        return self.encode(list(map(self._spell, texts)))

    def _ids(self, sealed: str) -> list[int]:
        return list(self.encode_sealed([sealed]).ids.tolist())

    def _around(self, piece: str, at: int, ids: NDArray[Any]) -> tuple[int, int]:
        """Of a piece whose tokens begin `ids`: how many end by that character, and how many begin before it."""
        head = (self._header if at < _SHORT else self._ids)(piece[:at])
        if ids[: len(head)].tolist() == head:
            return len(head), len(head)
        place = len(self._spell(piece[:at]))
        for stretch in (piece[: at + _SHORT], piece):  # a token spans that place
            found = self.reference.encode(self._spell(stretch), add_special_tokens=False)
            ended, begun = sum(end <= place for _, end in found.offsets), sum(s < place for s, _ in found.offsets)
            if ids[: begun + 1].tolist() == found.ids[: begun + 1]:
                break
        return ended, begun

    def _learn(self, chat: Rendered, ids: NDArray[Any], row: NDArray[Any]) -> None:
        """Copies to the row each id whose token overlaps learned text, which is also transformers' rule."""
        markers, tokens = list(self.markers.sealed.finditer(chat.text)), np.flatnonzero(self._is_marker.take(ids))
        if len(tokens) != len(markers):
            raise InputError("The tokenizer does not give every marker of its chat template one id. Name another.")
        starts, firsts = [0, *(marker.start() for marker in markers), len(chat.text)], [0, *tokens.tolist(), len(ids)]

        def around(at: int) -> tuple[int, int]:
            piece = bisect.bisect_right(starts, at) - 1
            if at == starts[piece] or (piece and at == markers[piece - 1].end()):
                return (firsts[piece] + (at > starts[piece]),) * 2
            text = chat.text[starts[piece] : starts[piece + 1]]
            ended, begun = self._around(text, at - starts[piece], ids[firsts[piece] :])
            return firsts[piece] + ended, firsts[piece] + begun

        for start, end in chat.learned:
            learned = slice(around(start)[0], around(end)[1] if start < end else 0)
            row[learned] = ids[learned]

    def encode_chats(self, chats: Sequence[Rendered]) -> Tokens:
        tokens = self.encode_sealed([chat.text for chat in chats])
        signed = Tokens(~tokens.ids.view(np.int32), tokens.offsets)
        for chat, ids, row in zip(chats, tokens.rows(), signed.rows(), strict=True):
            self._learn(chat, ids, row)
        return signed
