"""A corpus from beginning to end. It may be killed at any moment, and made again."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from scholartok_assets.corpus.advice import warn_of_misfits
from scholartok_assets.corpus.assemble import Assembly, assemble, survey
from scholartok_assets.corpus.budget import settle
from scholartok_assets.corpus.dropped import REPORT, dropped_report
from scholartok_assets.corpus.layout import is_laid_out, lay_out, save_addresses
from scholartok_assets.corpus.manifest import STATISTICS, CorpusManifest, describe, read_corpus, write_statistics
from scholartok_assets.corpus.mix import require_text
from scholartok_assets.corpus.packing import measure
from scholartok_assets.corpus.parts import Part, Shelf, total_drops
from scholartok_assets.corpus.piles import shuffle
from scholartok_assets.corpus.plan import Plan, delimiters
from scholartok_assets.corpus.resume import Inspection, LostError, inherit, refuse_mixing, take_over
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.shares import shares
from scholartok_assets.corpus.tasks import Crew
from scholartok_assets.corpus.writers.folder import Folder
from scholartok_assets.disk import as_json, sync
from scholartok_assets.errors import InputError, ScholartokError
from scholartok_assets.places import Place, exclusively, files_under, is_within, remove_tree, write_bytes
from scholartok_assets.release.checksums import damaged, file_names, strangers
from scholartok_assets.release.exports import config_files
from scholartok_assets.seals import DamagedError
from scholartok_assets.sources.documents import warn_of_unusable
from scholartok_assets.sources.drops import Drop
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.text import some_of

log = logging.getLogger("scholartok")
Parts = Mapping[int, list[Part]]  # by input file
IDLE_ROUNDS = 2  # that leave no part. One may, if it meets a fault in a file that is cut


def require_usable(out: Place) -> None:
    if out.is_file() or (not Scratch(out).root.exists() and file_names(out)):
        if not (out / "manifest.json").exists():
            raise InputError(f"{out} already holds other files. Choose a new or empty folder.")
        read_corpus(out)


def _refuse_strangers(out: Place, names: list[str]) -> None:
    if names:
        raise InputError(
            f"{out} holds files that are not in the manifest of this corpus, and that a reader could take for a part "
            f"of it: {some_of(names, 10)}. Move them away, and run the same command again."
        )


def _is_sound(out: Place, plan: Plan) -> bool:
    """Whether this finished corpus is the plan's, and is as it was written."""
    manifest = read_corpus(out)
    refuse_mixing(out, manifest, plan, inputs_too=True)
    _refuse_strangers(out, strangers(out, [*manifest.files, STATISTICS]))
    for name in (found := damaged(out, manifest.files)):
        DamagedError(out / name).warn()
    return not found


def _begin(scratch: Scratch, plan: Plan, tokenizers: Mapping[str, TokenizerFile], relatives: Iterable[Path]) -> None:
    require_text(plan.benchmarks)
    if (earlier := Scratch(out := scratch.out, scratch.seals_read, confirm_lock=scratch.confirm_lock)).begun:
        take_over(earlier, plan)
    scratch.start(plan)
    scratch.parts_root.mkdir(parents=True, exist_ok=True)
    for vocabulary in plan.vocabularies:
        (out / vocabulary.folder).mkdir(parents=True, exist_ok=True)
        files = config_files(vocabulary.roles, vocabulary.chat_template)
        for name, content in (files | {"tokenizer.json": tokenizers[vocabulary.name].content}).items():
            scratch.require_ours()
            write_bytes(out / vocabulary.folder / name, content)
    if isinstance(out, Path):
        sync(out / "tokenizers", out, out.parent)
        for relative in relatives:
            inherit(scratch, Scratch(relative))
    scratch.drop_passing()


def _require_few_bad_rows(plan: Plan, parts: Parts) -> None:
    """Parts may have been made under a higher limit."""
    for index, own in parts.items():
        bad, input_file = sum(part.drops.get(Drop.BAD_ROW, 0) for part in own), plan.subsets[index]
        if bad > input_file.reading.max_bad_rows:
            raise InputError(
                f"{input_file.file.label}: {bad:,} rows cannot be parsed. Correct them, or raise `max_bad_rows`."
            )


def _encode_all(scratch: Scratch, crew: Crew) -> Parts:
    asked = Counter[str]()
    while True:
        scratch.require_ours()
        (shelf := Shelf(scratch)).drop_unused()
        due, parts = settle(shelf)
        if not due:
            _require_few_bad_rows(scratch.plan, parts)
            return parts
        asked[state := repr((shelf.is_fast, due))] += 1
        if asked[state] > IDLE_ROUNDS:
            raise ScholartokError(
                f"The workers end their tasks, but no part appears in {scratch.parts_root}. Every worker must see "
                "that same folder: name a bucket, or a file system that all have at the same path."
            )
        crew.encode(scratch, due)


def _warn_of_unusable(plan: Plan, parts: Parts) -> None:
    empty = ((plan.subsets[index], own) for index, own in parts.items() if not own[-1].documents)
    warn_of_unusable({(one.file, one.reading): total_drops(part.drops for part in own) for one, own in empty})


def _prepare(scratch: Scratch, crew: Crew, parts: Parts, inspection: Inspection) -> Assembly:
    """Everything between encoding and writing. Raises LostError if something has to be encoded first."""
    if not is_laid_out(scratch, parts):
        inspection.require_sound(map(scratch.holder, {part.holder for own in parts.values() for part in own}))
        if not lay_out(scratch, crew, parts):
            raise LostError
    save_addresses(scratch, parts)
    if scratch.plan.full_shuffle:
        shuffle(scratch, crew, inspection.require_sound)
    measure(scratch, crew, inspection.require_sound)
    assembly = survey(scratch)
    inspection.require_sound(assembly.needs)
    return assembly


def _write(scratch: Scratch, crew: Crew, parts: Parts, assembly: Assembly) -> CorpusManifest:
    plan, sources = scratch.plan, shares(scratch, parts, assembly.layout)
    assemble(scratch, crew, assembly, sources)
    if plan.is_cleaned:
        drops = {name: share.dropped for name, share in sources.items()}
        report = dropped_report(plan.title, drops, assembly.layout.found.examples)
        Folder(scratch, "", assembly.files).write_text(REPORT, report)
    listed = files_under(scratch.out)
    for name in (name for name, written in assembly.files.items() if not written.is_still(listed.get(name))):
        raise DamagedError(scratch.out / name)
    for shards in assembly.shards.values():
        warn_of_misfits(plan, shards)
    manifest = describe(scratch, parts, assembly, sources)
    endings = tuple({Path(name).suffix for name in assembly.files} - {".json", ".md", ".pkl"})
    _refuse_strangers(scratch.out, [name for name in strangers(scratch.out, manifest.files) if name.endswith(endings)])
    return manifest


def _finish(scratch: Scratch, crew: Crew) -> None:
    """Each attempt goes on from what the last has left. The manifest is written last."""
    plan, found, inspection = scratch.plan, Shelf(scratch).all(), Inspection(scratch)
    if any(found):
        log.info("Going on from the work that an earlier run has left")
    for attempt in itertools.count():
        scratch.loaded.clear()
        try:
            parts = _encode_all(scratch, crew)
            if not attempt:
                _warn_of_unusable(plan, parts)
            assembly = _prepare(scratch, crew, parts, inspection)
            scratch.confirm_lock()  # a run that takes it from now on finds the layout, and so cannot have another plan
            manifest = _write(scratch, crew, parts, assembly)
            break
        except LostError:
            scratch.confirm_lock()
        except DamagedError as damage:
            scratch.confirm_lock()
            inspection.give_up(damage)
    before = {}
    for index, input_file in enumerate(plan.subsets):
        old = parts[index][: len(found[index])]
        before[input_file.name] = (old[-1].documents if old else 0, len(old) == len(parts[index]))
    scratch.confirm_lock()
    write_statistics(scratch.out, manifest, before)
    write_bytes(scratch.out / "manifest.json", as_json(manifest))
    scratch.plan_file.unlink()
    if isinstance(scratch.root, Path):
        sync(scratch.root)


class Made(NamedTuple):
    manifest: CorpusManifest
    reused: bool  # whether it was there already, finished and sound


def make_corpus(
    out: Place,
    plan: Plan,
    tokenizers: Mapping[str, TokenizerFile],
    crew: Crew,
    *,
    relatives: Iterable[Path] = (),
    wait: bool = False,
) -> Made:
    """Start or resume. Unfinished `relatives` may have work that serves. `wait` is for another run that writes here."""
    for output, vocabulary in itertools.product(plan.outputs.values(), plan.vocabularies):
        delimiters(output, vocabulary)
    if plan.keep_parts and is_within(plan.keep_parts, out):
        raise InputError(f"`keep_parts` lies inside the corpus, {out}. Name a folder beside it.")
    try:
        with exclusively(Scratch(out).lock, wait=wait) as confirm_lock:
            scratch = Scratch(out, confirm_lock=confirm_lock)
            if not (reused := scratch.finished and _is_sound(out, plan)):
                _begin(scratch, plan, tokenizers, relatives)
                _finish(scratch, crew)
            confirm_lock()
            remove_tree(scratch.root)
            for partial in list(out.rglob(".partial-*")) if isinstance(out, Path) else ():
                partial.unlink(missing_ok=True)
            return Made(read_corpus(out), reused)
    except BlockingIOError:
        raise ScholartokError(f"Another run is writing to {out}. Wait for it, or choose another --out.") from None
