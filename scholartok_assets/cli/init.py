import logging
import sys
from typing import Annotated

import typer

from scholartok_assets.cli.common import (
    ConfigOption,
    EncodingOption,
    IgnoreFields,
    MaxDroppedPercent,
    MessagesField,
    ParentField,
    PromptField,
    QuotingOption,
    ResponseField,
    SplitOption,
    SystemField,
    TextField,
    TextTemplate,
    WhereOption,
    keys_among,
)
from scholartok_assets.util.errors import ScholartokError


def init(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="FOLDER_OR_REPO...", help="Files, folders, buckets, or Hub datasets as OWNER/NAME."),
    ],
    recipe_id: Annotated[str, typer.Option("--id", help="The recipe's name.")] = "my-tokenizer",
    base: Annotated[str | None, typer.Option(help="A byte-level BPE to extend: a path or a Hub model.")] = None,
    text_field: TextField = None,
    text_template: TextTemplate = None,
    messages_field: MessagesField = None,
    prompt_field: PromptField = None,
    response_field: ResponseField = None,
    system_field: SystemField = None,
    ignore_fields: IgnoreFields = None,
    parent_field: ParentField = None,
    where: WhereOption = None,
    encoding: EncodingOption = None,
    quoting: QuotingOption = None,
    config: ConfigOption = None,
    split: SplitOption = None,
    max_dropped_percent: MaxDroppedPercent = None,
) -> None:
    """Print a starter recipe for these sources, with sizes and weights that their data can fill."""
    from scholartok_assets.cli.inputs import pin_all, sources_from
    from scholartok_assets.pipeline.starter import starter_recipe
    from scholartok_assets.recipe.schema import Source

    sources = sources_from(inputs, bare_repos=True, **keys_among(context, Source))
    try:
        pins = pin_all(sources, None)
    except ScholartokError as error:
        if guessed := [one for one in inputs if any(one.startswith(source.repo) for source in sources if source.repo)]:
            raise type(error)(
                f"{error}\nThere is no local path {guessed[0]}, so it was taken for a Hub dataset."
            ) from None
        raise
    logging.getLogger("scholartok").info("Reading the sources, to see what they can fill")
    sys.stdout.buffer.write(starter_recipe(recipe_id, sources, pins, base).encode())
