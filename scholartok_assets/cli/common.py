"""Options that commands share, and printing in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from scholartok_assets.util.errors import BenchmarkError, InputError
from scholartok_assets.util.text import printable

if TYPE_CHECKING:
    from scholartok_assets.recipe.schema import Section

RecipeArgument = Annotated[str, typer.Argument(help="A JSON, YAML or TOML file, or the name of a shipped recipe.")]
HomeOption = Annotated[Path | None, typer.Option(help="Where results are kept. Default: SCHOLARTOK_HOME, else ./data.")]
TextField = Annotated[str | None, typer.Option(help="The field that holds the text, if not `text` or `content`.")]
TextTemplate = Annotated[str | None, typer.Option(help="Text made of fields, like '{input}\\n\\n{output}'.")]
MessagesField = Annotated[str | None, typer.Option(help="The field that holds a conversation: OpenAI's or ShareGPT's.")]
PromptField = Annotated[
    list[str] | None, typer.Option(help="The question, as text or messages. Repeat it to join fields.")
]
SystemField = Annotated[str | None, typer.Option(help="The field that holds the system prompt, if not `system`.")]
IgnoreFields = Annotated[
    list[str] | None, typer.Option(help="Columns and message keys of conversations to leave out, like a,b.")
]
ResponseField = Annotated[str | None, typer.Option(help="The field that holds the assistant's answer.")]
ParentField = Annotated[str | None, typer.Option(help="The field whose value must not straddle splits.")]
WhereOption = Annotated[str | None, typer.Option(help="Keep only the rows for which this SQL condition holds.")]
EncodingOption = Annotated[str | None, typer.Option(help="The files' encoding, if not UTF-8.")]
QuotingOption = Annotated[str | None, typer.Option(help="For CSV and TSV: standard, none or backslash.")]
ConfigOption = Annotated[str | None, typer.Option(help="The config of a dataset with a card. Default: its default.")]
SplitOption = Annotated[str | None, typer.Option(help="The split to read, or all. Default: train.")]
MaxBadRows = Annotated[int, typer.Option(min=0, help="Rows that cannot be parsed to allow, and count, in each file.")]
MaxDroppedPercent = Annotated[
    str | None, typer.Option(help="The share of an input's rows that may be unusable. Default: 5.")
]


def keys_among(context: typer.Context, section: "type[Section]") -> dict[str, Any]:
    """The command's options that stand for keys of this section."""
    options = (own.name or "" for own in context.command.params if own.opts[0].startswith("--"))
    given = {name: context.params[name] for name in options if name in section.model_fields}
    return {name: None if value in ((), []) else value for name, value in given.items()}


def _for_a_benchmark(message: str) -> str:
    """The options for reading are those of the inputs."""
    from scholartok_assets.sources.documents import ANY_TEXT

    told = message.replace(ANY_TEXT, "--benchmark-field").replace("`text_field`", "--benchmark-field")
    if re.search(r"`(files|config|split|encoding|quoting|format|text_template|max_\w+)\b", told):
        told += (
            " A benchmark takes keys in a file for --mix, as in: decontaminate: {name: NAME, path: PATH, KEY: VALUE}"
        )
    return told


class OptionsForKeys(TyperCommand):
    """A command whose options stand in for a recipe's keys. Its errors name the option where they would the key."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            from scholartok_assets.recipe.schema import Corpus, Output, Source

            if ctx.params.get("recipe") or ctx.params.get("mix_file"):
                raise
            if isinstance(error, BenchmarkError):
                raise InputError(_for_a_benchmark(str(error))) from None
            told = str(error).replace(" with `files`", " by naming only those that you want")
            told = told.replace("use `files`", "name the files").replace("`files`", "the inputs")
            for key, option in ((parameter.name, parameter.opts[0]) for parameter in self.params):
                if key in Source.model_fields | Output.model_fields | Corpus.model_fields and option.startswith("--"):
                    told = told.replace(f"`{key}`", option).replace(f"`{key}: ", f"`{option} ")
            raise InputError(told) from None


class ManyInputs(OptionsForKeys):
    """Lets one --text or --inputs take every argument up to the next option, as a shell's glob gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for argument in args:
            more = not argument.startswith("-") and spread[-2:-1] in (["--text"], ["--inputs"])
            spread += [spread[-2], argument] if more else [argument]
        return super().parse_args(ctx, spread)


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
