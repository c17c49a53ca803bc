import itertools
import json
import os
import sys
import unicodedata
from typing import TYPE_CHECKING, Annotated

import typer

from scholartok_assets.cli.common import HomeOption, say
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import printable

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_COLOURS = ("black on pale_turquoise1", "black on light_goldenrod1", "black on plum1", "black on dark_sea_green1")


def _read(text: str | None) -> str:
    from scholartok_assets.recipe.syntax import marked_encoding

    raw = sys.stdin.buffer.read() if text is None else os.fsencode(text)
    try:
        return raw.decode(marked_encoding(raw) or "utf-8")
    except UnicodeError:
        raise InputError("The text is not UTF-8. Convert it, as with `iconv -f windows-1252 -t utf-8`.") from None


def _spellings(tokenizer: "Tokenizer", ids: list[int]) -> list[str]:
    """A token that is a part of a character shows its bytes, like \\xe0."""
    from tokenizers import decoders

    from scholartok_assets.encoding.alphabet import token_bytes

    added, is_bytes = tokenizer.get_added_tokens_decoder(), isinstance(tokenizer.decoder, decoders.ByteLevel)
    tokens = zip(ids, map(tokenizer.id_to_token, ids), strict=True)
    return [
        token_bytes(token).decode(errors="backslashreplace") if is_bytes and number not in added else token
        for number, token in tokens
    ]


def _show(ids: list[int], tokens: list[str]) -> None:
    """Each token with its id below it, in as many pairs of lines as they need."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    console, above, below = Console(highlight=False, soft_wrap=True), Text(), Text()
    for number, token, colour in zip(ids, tokens, itertools.cycle(_COLOURS)):
        shown = printable(token).replace("\n", "⏎").replace("\t", "⇥").replace(" ", "·")
        shown = "◌" * unicodedata.category(shown[:1] or " ").startswith("M") + shown
        width = max(cell_len(shown), len(str(number)))
        if below and len(below) + width > console.width:
            console.print(above, below, "", sep="\n")
            above, below = Text(), Text()
        above.append(shown, colour).append(" " * (width - cell_len(shown) + 1))
        below.append(set_cell_size(str(number), width + 1), "dim")
    console.print(above, below, sep="\n")


def encode(
    tokenizer: Annotated[
        str, typer.Argument(help="A release as ID/current or ID/VERSION, a tokenizer's file or folder, or a Hub model.")
    ],
    text: Annotated[str | None, typer.Argument(help="Default: standard input.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print `ids` and `tokens`.")] = False,
    home: HomeOption = None,
) -> None:
    """Show a text's tokens and their ids. Nothing is added, and a special token's spelling is text."""
    from scholartok_assets.encoding.encoder import Encoder
    from scholartok_assets.encoding.pretrained import find_pretrained
    from scholartok_assets.release.links import locate

    file = find_pretrained(tokenizer, locate(tokenizer, Home.find(home)))
    loaded, written = file.tokenizer, _read(text)
    ids = Encoder(file.read(), fast=False).encode([written]).ids.tolist()
    tokens = _spellings(loaded, ids)
    if as_json:
        return say(json.dumps({"ids": ids, "tokens": tokens}))
    _show(ids, tokens)
    return say(f"\nTokens: {len(ids):,}. Bytes: {len(written.encode()):,}.")
