import logging
from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.cli.common import HomeOption, say
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import ScholartokError


def promote(
    release: Annotated[str, typer.Argument(help="A release's folder, ID/latest, ID/refreshed, ID/VERSION or VERSION.")],
    home: HomeOption = None,
) -> None:
    """Point `current` at a release, after verifying it."""
    from scholartok_assets.release.links import find_release

    adopt(find_release(release, Home.find(home)))


def adopt(release: Path) -> None:
    from scholartok_assets.release.ledger import StoredRelease
    from scholartok_assets.release.promote import advice_on_pins
    from scholartok_assets.release.promote import promote as make_current

    say(make_current(release))
    say(advice_on_pins(release))
    from scholartok_assets.defs.launch import promoted

    try:
        promoted(StoredRelease(release))
    except ScholartokError as error:
        logging.getLogger("scholartok").warning("Warning: the graph does not show this promotion yet. %s", error)
