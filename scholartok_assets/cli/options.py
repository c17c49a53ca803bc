"""Options that stand for a recipe's keys, and the kinds of command that have them."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from scholartok_assets.util.errors import BenchmarkError, InputError

if TYPE_CHECKING:
    from scholartok_assets.recipe.schema import Section


def option(group: str, words: str, *names: str, **settings: Any) -> Any:
    """`group` is its heading in the help."""
    return typer.Option(*names, help=words, rich_help_panel=group, **settings)


reading, chat = functools.partial(option, "Reading the inputs"), functools.partial(option, "Conversations")


def _for_reading(
    text_field: Annotated[str | None, reading("The field that holds the text, if not `text` or `content`.")] = None,
    text_template: Annotated[str | None, reading("Text made of fields, like '{input}\\n\\n{output}'.")] = None,
    parent_field: Annotated[str | None, reading("The field whose value must not straddle splits.")] = None,
    where: Annotated[str | None, reading("Keep only the rows for which this SQL condition holds.")] = None,
    config: Annotated[str | None, reading("The config of a dataset with a card. Default: its default.")] = None,
    split: Annotated[str | None, reading("The split to read, or all. Default: train.")] = None,
    encoding: Annotated[str | None, reading("The files' encoding, if not UTF-8.")] = None,
    quoting: Annotated[str | None, reading("For CSV and TSV: standard, none or backslash.")] = None,
    max_bad_rows: Annotated[int, reading("Rows that cannot be parsed to allow in each file.", min=0)] = 0,
    max_dropped_percent: Annotated[str | None, reading("The share of rows that may be unusable. Default: 5.")] = None,
    messages_field: Annotated[str | None, chat("The field with a conversation: OpenAI's or ShareGPT's.")] = None,
    prompt_field: Annotated[list[str] | None, chat("The question. Repeat it to join fields.")] = None,
    response_field: Annotated[str | None, chat("The field that holds the assistant's answer.")] = None,
    system_field: Annotated[str | None, chat("The field that holds the system prompt, if not `system`.")] = None,
    ignore_fields: Annotated[list[str] | None, chat("Columns and keys of messages to leave out, like a,b.")] = None,
) -> None:
    """Its parameters are the options."""


def reads_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options for reading, which it gets with `keys_among`."""
    own, added = inspect.signature(command), inspect.signature(_for_reading).parameters

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(**{name: given[name] for name in own.parameters})

    with_options.__signature__ = own.replace(parameters=[*own.parameters.values(), *added.values()])  # type: ignore[attr-defined]
    return with_options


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

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)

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
