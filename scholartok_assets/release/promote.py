"""Adopting a release, and what people are told of adopting one."""

import shlex
from pathlib import Path

from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.evaluation.ids import describe_id_changes
from scholartok_assets.release.checksums import read_manifest, released_file
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow, move_link
from scholartok_assets.release.verify import verify_release
from scholartok_assets.util.errors import InputError


def _id_changes(before: Path, release: Path) -> str:
    try:
        old, new = (TokenizerFile(released_file(folder, "tokenizer.json")) for folder in (before, release))
        return describe_id_changes(old, new.tokenizer)
    except InputError:
        return "That one is damaged, so their ids cannot be compared."


def promote(release: Path) -> str:
    """Point `current` at the release, after verifying it. Says what changed."""
    manifest, link = verify_release(release), release.with_name("current")
    if release.parts[-3:] != ("releases", manifest.id, manifest.version):
        raise InputError(
            f"{release} is a copy outside a home. "
            f"Put it at HOME/releases/{manifest.id}/{manifest.version} to promote it."
        )
    before = follow(link)
    move_link("current", release)
    if not before or before == release:
        return f"{link} now points at {release.name}."
    return f"{link} now points at {release.name}, in place of {before.name}. {_id_changes(before, release)}"


def advice_on_pins(release: Path) -> str:
    if (adopted := StoredRelease(release)).ledger.newer_pins:
        return f"Warning: this release was made from older files than this home has read. {standing(adopted)}"
    sources = read_manifest(release)["sources"].items()
    pins = [f'  revision: "{source["revision"]}"  # {name}' for name, source in sources if source["repo"]]
    lines = ["To keep your recipe on this release's data, give its sources these pins:", *pins] if pins else []
    return "\n".join([*lines, f"All of its settings are in {release / 'recipe.json'}."])


def standing(release: StoredRelease, *, adopt_with: str | None = None) -> str:
    """How the release stands to `current`, and what to do. Nobody is sent to older data, or to more tokens."""
    ledger, current = release.ledger, follow(release.folder.with_name("current"))
    if ledger.newer_pins:
        pins = "; ".join(f"{name} to {revision}" for name, revision in ledger.newer_pins.items())
        refreshed = follow(release.folder.with_name("refreshed"))
        return (
            "The recipe's pins are behind: a refresh has read newer files"
            + (f", and its release is `refreshed`, {refreshed.name}" if refreshed else "")
            + (f". `current` is {current.name}" if current else "")
            + f". To catch up, set the `revision` of {pins}."
        )
    if current == release.folder.resolve():
        return "It is `current`, the frozen tokenizer."
    where = f"`current` is still {current.name}." if current else "No release is `current` yet."
    drift = release.drift
    if current and not (drift and drift.outcome != "same" and drift.saving_percent >= 0):
        return where
    return f"{where} To adopt this release: {adopt_with or f'scholartok promote {shlex.quote(str(release.folder))}'}"
