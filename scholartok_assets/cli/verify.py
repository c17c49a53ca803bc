from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scholartok_assets.cli.common import (
    HomeOption,
    say,
)
from scholartok_assets.cli.options import keys_among, reads_sources
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError

if TYPE_CHECKING:
    from scholartok_assets.sources.discovery.pin import Pin
    from scholartok_assets.storage.paths import Place


def _matching(folder: "Place", files: dict[str, str]) -> str:
    from scholartok_assets.release.checksums import edited_cards

    edited = edited_cards(folder, files)
    if not edited:
        return f"all {len(files):,} files"
    return f"apart from the edited {', '.join(edited)}, all {len(files) - len(edited):,} files"


def _verify_corpus(path: "Place", pins: "dict[str, Pin]", sample: int, seed: int, *, parents: bool) -> None:
    from scholartok_assets.corpus.inputs import input_files
    from scholartok_assets.corpus.inspect.advice import of_lost_text
    from scholartok_assets.corpus.inspect.spot_check import compare_with_sources
    from scholartok_assets.corpus.inspect.verify import verify_corpus

    manifest, draws = verify_corpus(path, sample=sample if pins else 0, seed=seed)
    say(f"{path}: {_matching(path, manifest.files)} match the manifest, and so do their counts, offsets and ids.")
    if pins:
        compared, changed = compare_with_sources(path, manifest, draws, input_files(pins), parents=parents)
        lossy = f"have the ids of documents of the inputs, but {changed:,} do not decode to their text"
        say(f"All {compared:,} sampled documents {lossy if changed else 'decode to documents of the inputs'}.")
    for warning in of_lost_text(manifest):
        say(f"Warning: {warning}")


def _verify_release(path: Path, home: Path | None, *, retrain: bool) -> None:
    from scholartok_assets.release import verify as releases

    manifest = releases.verify_release(path)
    say(
        f"{path}: {_matching(path, manifest.files)} match the manifest of {manifest.id} {manifest.version}, "
        "and so do its golden ids."
    )
    if retrain:
        for line in releases.retrain(path, manifest, [path.resolve().parent.parent.parent, Home.find(home).root]):
            say(line)


@reads_sources
def verify(
    context: typer.Context,
    path: Annotated[
        str, typer.Argument(help="A release as ID/current or its folder, or a corpus in a folder or at a URL.")
    ],
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Also refit each candidate with `tokenizers` and compare bytes.")
    ] = False,
    home: HomeOption = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT...", help="Also decode a sample of a corpus, and compare it with these inputs."),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="Like --inputs, with the sources of this recipe.")] = None,
    mix_file: Annotated[Path | None, typer.Option("--mix", help="Like --inputs, with the sources of this mix.")] = None,
    sample: Annotated[int, typer.Option(min=1, help="Documents to decode from each output.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="Chooses those documents.")] = 0,
) -> None:
    """Check a release or a corpus against its manifest, and read a corpus by the rules of its formats."""
    from scholartok_assets.cli.inputs import outside, pin_all, sources_from
    from scholartok_assets.cli.mixes import read_mix
    from scholartok_assets.recipe.addresses import is_url, output_place
    from scholartok_assets.recipe.load import load_recipe
    from scholartok_assets.recipe.schema import Source, mix_sources
    from scholartok_assets.release.checksums import is_corpus, read_manifest
    from scholartok_assets.release.links import locate
    from scholartok_assets.sources.discovery.pin import pin

    path = path if is_url(path) else str(locate(path, Home.find(home)))
    place = output_place(path, Path)
    shown = Path(path) if isinstance(place, Path) and not is_url(path) else place
    if not is_corpus(read_manifest(shown)):
        if not isinstance(shown, Path):
            raise InputError(f"{shown} is not a corpus. To check a release, download it, and name that copy.")
        if inputs or recipe or mix_file:
            raise InputError(f"{shown} is a release, which holds no documents. Leave out --inputs, --recipe and --mix.")
        _verify_release(shown, home, retrain=retrain)
    elif retrain:
        raise InputError(f"{shown} is a corpus, which has nothing to retrain. Leave out --retrain.")
    elif sum(map(bool, (recipe, inputs, mix_file))) > 1:
        raise InputError("Give --inputs, --recipe or --mix, whichever the corpus was made from, and only one.")
    elif mix_file:
        _verify_corpus(
            shown, outside(place, pin_all(read_mix(mix_file).sources, None), mix_file), sample, seed, parents=True
        )
    elif recipe:
        loaded = load_recipe(recipe)
        own = mix_sources(loaded, loaded.corpus) if loaded.corpus else loaded.sources
        pins = {source.name: pin(source, None, loaded.locate) for source in own}
        _verify_corpus(shown, pins, sample, seed, parents=True)
    else:
        sources = sources_from(inputs, **keys_among(context, Source)) if inputs else []
        _verify_corpus(
            shown, outside(place, pin_all(sources, None)), sample, seed, parents=bool(context.params["parent_field"])
        )
