"""`current` is the frozen tokenizer, `latest` the last result, and `refreshed` the last refresh's."""

from contextlib import suppress
from pathlib import Path

from scholartok_assets.storage.disk import point, sync
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError


def move_link(name: str, release: Path) -> None:
    link = release.with_name(name)
    if link.exists() and not link.is_symlink():
        raise InputError(
            f"{link} should be a link, but was copied as a folder. Move it away and run the command again."
        )
    point(link, release)


def adopt_first(release: Path) -> None:
    """`current` is the first release; after that, only a promotion moves it."""
    with suppress(FileExistsError):
        release.with_name("current").symlink_to(release.name)
        sync(release.parent)


def follow(link: Path) -> Path | None:
    return link.resolve() if link.exists() else None


def _known(home: Home) -> str:
    folders = (
        path for path in (home.root / "releases").glob("*/[!.]*") if path.name == "current" or not path.is_symlink()
    )
    known = ", ".join(sorted(f"{path.parent.name}/{path.name}" for path in folders)) or "none"
    return f"Give a release's folder, or one of those in {home.root}: {known}."


def locate(written: str, home: Home) -> Path:
    """Where a command finds what may be a release: a path, or in the home ID/current, ID/VERSION or VERSION."""
    path, releases = Path(written).expanduser(), home.root / "releases"
    if path.exists():
        return path
    places = [releases / written, *(folder / written for folder in releases.glob("*"))]
    found = [place for place in places if (place / "selection.json").is_file()]
    is_a_link = len(path.parts) < 3 and path.name in ("current", "latest", "refreshed")  # and so no Hub model
    if len(set(found)) > 1 or (is_a_link and not found):
        raise InputError(f"{written} names {'several releases' if found else 'no release'}. {_known(home)}")
    return found[0] if found else path


def find_release(written: str, home: Home) -> Path:
    if not ((found := locate(written, home)) / "selection.json").is_file():
        raise InputError(f"{written} names no release. {_known(home)}")
    return found.resolve()
