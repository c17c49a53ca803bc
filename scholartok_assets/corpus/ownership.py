"""What in a corpus's folder is the user's. None of that is ever overwritten or deleted."""

import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from scholartok_assets.corpus.manifest import DESCRIPTIONS, UNLISTED, CorpusManifest, read_corpus
from scholartok_assets.corpus.scratch import plans_writing, progress_file, read_progress, scratch_of
from scholartok_assets.release.checksums import damaged, file_names, is_card, is_edited, unlisted_files
from scholartok_assets.storage.commits import DamagedError
from scholartok_assets.storage.disk import PARTIAL, file_digest
from scholartok_assets.storage.paths import Place, files_under
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import CORPUS_FORMAT_VERSION
from scholartok_assets.util.text import some_of

log = logging.getLogger("scholartok")


def _links(out: Place) -> list[str]:
    paths = out.rglob("[!.]*") if isinstance(out, Path) else ()
    names = (path.relative_to(str(out)).as_posix() for path in paths if path.is_symlink())
    return [name for name in names if "/." not in f"/{name}"]


def _others(out: Place) -> list[str]:
    """Hidden files are in nobody's way, but the scratch folder is deleted in the end."""
    names, scratch = _links(out), scratch_of(out)
    if not plans_writing(out):
        names += file_names(out)
    if not progress_file(out).exists():
        in_scratch = (name for name in files_under(scratch) if not re.match(rf"store/|{PARTIAL.pattern}", name))
        names += (f"{scratch.name}/{name}" for name in in_scratch)
    return sorted(set(names))


def require_usable(out: Place) -> None:
    """The folder is new or empty, or holds a corpus of this version's."""
    if out.is_file():
        raise InputError(f"{out} is a file. Choose a new or empty folder.")
    if (out / "manifest.json").exists():
        if read_corpus(out).format_version < CORPUS_FORMAT_VERSION:
            raise InputError(
                f"{out} was finished by an earlier version of scholartok, and is left as it is. `scholartok verify` "
                "still checks it. This version may choose other documents, so to make the corpus, name another folder."
            )
    elif others := _others(out):
        if progress_file(out).exists() and not read_progress(out):
            raise InputError(
                f"{out} holds an unfinished corpus that another version of scholartok began. "
                f"Delete the folder, which has {some_of(others)}, and run the same command again."
            )
        raise InputError(
            f"{out} already holds other files: {some_of(others)}. Move them away, or choose a new or empty folder."
        )


def _refuse_unlisted(out: Place, names: Sequence[str]) -> None:
    if names:
        raise InputError(
            f"{out} holds files that are not in the manifest of this corpus, and that a reader could take for a part "
            f"of it: {some_of(names, 10)}. Move them away, and run the same command again."
        )


def refuse_stray_shards(out: Place, manifest: CorpusManifest) -> None:
    """For files that have arrived while the shards were written."""
    endings = tuple({Path(name).suffix for name in manifest.files}.difference(DESCRIPTIONS))
    _refuse_unlisted(out, [name for name in unlisted_files(out, manifest.files) if name.endswith(endings)])


def _set_aside(out: Path, name: str) -> None:
    """Nothing tells a damaged shard from one that was changed on purpose."""
    path = out / name
    aside = out.with_name(f"{out.name}.changed") / f"{file_digest(path)[:12]}-{path.name}"
    aside.parent.mkdir(exist_ok=True)
    shutil.move(path, aside)
    log.warning("In case it was changed on purpose, what it held is now %s", aside)


def needs_mending(out: Place, manifest: CorpusManifest) -> bool:
    """Whether files of a finished corpus are to be made again. Those that are in the way are set aside."""
    _refuse_unlisted(out, unlisted_files(out, [*manifest.files, *UNLISTED]))
    wrong = [name for name in damaged(out, manifest.files) if not (is_card(name) and is_edited(out / name))]
    changed = [name for name in wrong if (out / name).is_file()]
    # A bucket's objects do not decay, so somebody has changed them.
    if edited := [name for name in changed if is_edited(out / name) or not isinstance(out, Path)]:
        raise InputError(
            f"In {out}, {some_of(edited, 10)} changed after the corpus was finished, and is left as it is. To have "
            "the original again, move it away and run the same command."
        )
    if wrong and (links := _links(out)):
        raise InputError(f"{out} has to be mended, and nothing is written through a link. Remove {some_of(links)}.")
    for name in wrong:
        DamagedError(out / name).warn()
        if name in changed and isinstance(out, Path):
            _set_aside(out, name)
    return bool(wrong)


def remove_partials(out: Place) -> None:
    """The files that a killed run was writing."""
    if isinstance(out, Path):
        for path in list(out.rglob(".partial-*")):
            if PARTIAL.fullmatch(path.name):
                path.unlink(missing_ok=True)
