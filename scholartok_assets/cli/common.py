"""Options that commands share, and printing in which users' text stays text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.util.text import printable

RecipeArgument = Annotated[str, typer.Argument(help="A JSON, YAML or TOML file, or the name of a shipped recipe.")]
HomeOption = Annotated[Path | None, typer.Option(help="Where results are kept. Default: SCHOLARTOK_HOME, else ./data.")]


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
