"""Where a recipe's corpora lie in the home. One release can have many, so each is named after its own plan."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from scholartok_assets.corpus.manifest import REPORT
from scholartok_assets.corpus.mix_file import MIX
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.recipe.addresses import output_place
from scholartok_assets.storage.disk import point
from scholartok_assets.storage.home import Home
from scholartok_assets.storage.paths import Place, write_bytes

_PLACE = "place.txt"


def folder_for(plan: Plan, corpora: Path) -> Path:
    return corpora / f"corpus-{plan.key[:12]}"


def link_release(version: str, corpus: Path) -> None:
    """The release's version leads to its newest corpus. Nothing but a link is ever replaced."""
    link = corpus.with_name(version)
    if link.is_symlink() or not link.exists():
        point(link, corpus)


def keep_copies(out: Place, folder: Path) -> None:
    """So that the home can list a corpus that lies elsewhere, and show its report."""
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.parent.glob(f"*/{_PLACE}"):
        if earlier.parent != folder and earlier.read_text() == str(out):
            shutil.rmtree(earlier.parent)
    write_bytes(folder / _PLACE, str(out).encode())
    for name in (MIX, REPORT, "manifest.json"):
        if (out / name).is_file():
            write_bytes(folder / name, (out / name).read_bytes())


def place_of(folder: Path) -> Place:
    """A corpus, given its folder in the home."""
    return output_place((folder / _PLACE).read_text(), Path) if (folder / _PLACE).exists() else folder


def folders_in(home: Home) -> Iterator[tuple[str, Path]]:
    """Each with its recipe's id."""
    for recipe_id in sorted({path.name for top in ("corpora", "state") for path in (home.root / top).glob("[!.]*")}):
        for place in (home.corpora(recipe_id), home.corpora_elsewhere(recipe_id)):
            yield from ((recipe_id, folder) for folder in place.glob("corpus-*") if not folder.is_symlink())


def report_address(home: Home, folder: Path) -> str:
    """The path at which `scholartok ui` serves a corpus's report."""
    return f"/{(folder / REPORT).relative_to(home.root).as_posix()}"


def report_url(home: Home, folder: Path) -> str | None:
    is_served = (folder / REPORT).exists() and folder.is_relative_to(home.root)
    return home.address("reports") + quote(report_address(home, folder)) if is_served else None
