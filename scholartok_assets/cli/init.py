import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.cli.common import (
    HomeOption,
)
from scholartok_assets.cli.options import keys_among, reads_sources
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import ScholartokError


@reads_sources
def init(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="FOLDER_OR_REPO...", help="Files, folders, buckets, or Hub datasets as OWNER/NAME."),
    ],
    recipe_id: Annotated[str, typer.Option("--id", help="The recipe's name.")] = "my-tokenizer",
    base: Annotated[
        str | None, typer.Option(help="A byte-level BPE to extend: ID/current, a path or a Hub model.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Print a starter recipe for these sources, with sizes and weights that their data can fill."""
    from scholartok_assets.cli.inputs import pin_all, sources_from
    from scholartok_assets.pipeline.starter import starter_recipe
    from scholartok_assets.recipe.schema import Source
    from scholartok_assets.release.links import locate

    if base and (found := locate(base, Home.find(home))).exists():
        base = str(found if found == Path(base) else found.resolve())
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
