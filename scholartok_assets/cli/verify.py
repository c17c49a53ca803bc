from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.cli.common import HomeOption, say
from scholartok_assets.errors import InputError
from scholartok_assets.home import Home


def verify(
    path: Annotated[Path, typer.Argument(help="A release or a corpus.")],
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Also refit each candidate with `tokenizers` and compare bytes.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Check a release or a corpus against its manifest."""
    from scholartok_assets.corpus.run import verify_corpus
    from scholartok_assets.release import verify as releases
    from scholartok_assets.release.checksums import read_manifest

    if "settings_key" in read_manifest(path):
        if retrain:
            raise InputError(f"{path} is a corpus, which has nothing to retrain. Leave out --retrain.")
        say(f"{path}: all {len(verify_corpus(path).files):,} files match the manifest.")
        return
    manifest = releases.verify_release(path)
    say(
        f"{path}: all {len(manifest.files)} files match the manifest of {manifest.id} {manifest.version}, "
        "and so do its golden ids."
    )
    for line in (
        releases.retrain(path, manifest, [path.resolve().parent.parent.parent, Home.find(home).root]) if retrain else ()
    ):
        say(line)
