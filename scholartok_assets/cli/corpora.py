import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from scholartok_assets.cli.common import HomeOption, say, table
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError, ScholartokError, combine

MOST_SHARES = 4  # in a line


def _describe(recipe_id: str, folder: Path) -> dict[str, Any]:
    from scholartok_assets.corpus.folders import place_of
    from scholartok_assets.corpus.manifest import read_corpus
    from scholartok_assets.corpus.mix_file import MIX
    from scholartok_assets.storage.disk import read_json

    manifest, made = read_corpus(folder), datetime.fromtimestamp((folder / "manifest.json").stat().st_mtime, UTC)
    return {
        "id": recipe_id,
        "name": folder.name,
        "made": made.isoformat(timespec="seconds"),
        "tokenizers": {one.name: one.release or one.hub_model for one in manifest.tokenizers},
        "tokens": {split: tally.num_tokens for split, tally in manifest.splits.items()},
        "shares_percent": {name: share.share_percent for name, share in manifest.sources.items()},
        "validation_set": manifest.validation_set,
        "mix": read_json(folder / MIX) if (folder / MIX).exists() else None,
        "path": str(place_of(folder)),
    }


def _mix(own: dict[str, Any]) -> str:
    shares = sorted(own["shares_percent"].items(), key=lambda share: -share[1])
    told = ", ".join(f"{name} {percent:.3g}%" for name, percent in shares[:MOST_SHARES])
    more = f" and {len(shares) - MOST_SHARES:,} more" if len(shares) > MOST_SHARES else ""
    dedup = (own["mix"] or {}).get("dedup", "none")
    return told + more + ("" if dedup == "none" else f"; dedup {dedup}")


def _row(own: dict[str, Any]) -> tuple[object, ...]:
    tokenizers = ", ".join(dict.fromkeys(origin or name for name, origin in own["tokenizers"].items()))
    made, tokens = own["made"][:16].replace("T", " "), own["tokens"].get("train", 0)
    path = Path(own["path"])
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else own["path"]
    return shown, made, tokenizers, _mix(own), own["validation_set"] or "", tokens


def corpora(
    recipe_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A recipe's `id`. Default: all.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with a record for each corpus.")] = False,
    home: HomeOption = None,
) -> None:
    """List the corpora that the home's recipes have made, oldest first."""
    from scholartok_assets.corpus.folders import folders_in, place_of

    found_home, found, failures, unfinished = Home.find(home), [], [], []
    folders = list(folders_in(found_home))
    if recipe_id and recipe_id not in (known := dict(folders)):
        raise InputError(
            f"{found_home.root} has no corpus of {recipe_id}. It has those of: {', '.join(known) or 'none'}."
        )
    for own_id, folder in (pair for pair in folders if recipe_id in (None, pair[0])):
        try:
            if not (folder / "manifest.json").exists():
                unfinished.append(folder)
            elif not isinstance(place := place_of(folder), Path) or place.exists():
                found.append(_describe(own_id, folder))
        except ScholartokError as error:
            failures.append(error)
    found.sort(key=lambda own: (own["id"], own["made"]))
    if as_json:
        say(json.dumps(found, indent=2))
    elif found:
        table(
            ("Corpus", "Made (UTC)", "Tokenizer", "Mix", "Validation set", "Training tokens"), map(_row, found), left=5
        )
    elif not failures:
        say(f"There is no finished corpus in {found_home.root}. A recipe with a `corpus` section makes one.")
    for folder in () if as_json else sorted(unfinished):
        say(f"Unfinished: {folder}")
    if failures:
        raise combine(failures)
