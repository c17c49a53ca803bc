from typing import Annotated

import typer

from scholartok_assets.cli.common import HomeOption, say
from scholartok_assets.errors import InputError
from scholartok_assets.home import Home


def promote(
    release: Annotated[str, typer.Argument(help="A release's folder, ID/VERSION, ID/latest or VERSION.")],
    home: HomeOption = None,
) -> None:
    """Point `current` at a release, after verifying it."""
    from scholartok_assets.release.links import current_of, find_release, point
    from scholartok_assets.release.verify import verify_release

    folder = find_release(release, Home.find(home))
    manifest, before = verify_release(folder), current_of(folder)
    if folder.parts[-3:] != ("releases", manifest.id, manifest.version):
        raise InputError(
            f"{folder} is a copy outside a home. "
            f"Put it at HOME/releases/{manifest.id}/{manifest.version} to promote it."
        )
    point("current", folder)
    say(
        f"{folder.with_name('current')} now points at {folder.name}"
        + (f", in place of {before.name}." if before and before != folder else ".")
    )
    say(f"Its pins are in {folder / 'recipe.json'}; run that recipe from now on.")
