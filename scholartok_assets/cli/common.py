"""Options that commands share, and printing in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.errors import InputError
from scholartok_assets.text import printable

RecipeArgument = Annotated[str, typer.Argument(help="A JSON, YAML or TOML file, or the name of a shipped recipe.")]
HomeOption = Annotated[Path | None, typer.Option(help="Where results are kept. Default: SCHOLARTOK_HOME, else ./data.")]
TextField = Annotated[str | None, typer.Option(help="The field that holds the text, if not `text` or `content`.")]
TextTemplate = Annotated[str | None, typer.Option(help="Text made of fields, like '{input}\\n\\n{output}'.")]


@contextmanager
def told_as_options() -> Iterator[None]:
    """For commands without a recipe: messages name their options where they would name a recipe's keys."""
    try:
        yield
    except InputError as error:
        keys = "text_field|text_template|parent_field|max_bad_rows|encoding|pack|rows_per_chunk|dtype|add_bos|add_eos"
        told = re.sub(
            f"`({keys})(?::( [^`]+))?`", lambda key: f"--{key[1].replace('_', '-')}{key[2] or ''}", str(error)
        )
        raise InputError(told.replace("`files`", "the inputs")) from None


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are words, and the rest figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        drawn.add_column(Text(printable(name)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 240
    console.print(drawn)
