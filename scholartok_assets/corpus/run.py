"""A corpus from beginning to end. Every call may be killed and made again."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

from scholartok_assets.corpus.assemble import assemble
from scholartok_assets.corpus.budget import settle
from scholartok_assets.corpus.layout import lay_out, read_layout
from scholartok_assets.corpus.manifest import STATISTICS, CorpusManifest, describe, write_statistics
from scholartok_assets.corpus.plan import Plan, delimiters
from scholartok_assets.corpus.scratch import Part, Scratch
from scholartok_assets.corpus.workers import encode_subsets
from scholartok_assets.errors import InputError
from scholartok_assets.release.checksums import differences, file_names, read_manifest
from scholartok_assets.release.exports import transformers_config
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.store import read_json, replacing, write_json

log = logging.getLogger("scholartok")


def read_corpus(out: Path) -> CorpusManifest:
    manifest = read_manifest(out)
    if "settings_key" not in manifest:
        raise InputError(f"{out} holds something other than a corpus. Choose a new or empty folder.")
    return CorpusManifest.model_validate(manifest)


def verify_corpus(out: Path) -> CorpusManifest:
    manifest = read_corpus(out)
    if problems := differences(out, manifest.files, [STATISTICS]):
        raise InputError(
            f"{out} is not the corpus that was written: {'; '.join(problems[:10])}. Restore it, "
            "or delete it and tokenize again."
        )
    return manifest


def require_usable(out: Path) -> None:
    if out.exists() and not (out / ".unfinished" / "plan.json").exists() and (out.is_file() or file_names(out)):
        if not (out / "manifest.json").exists():
            raise InputError(f"{out} already holds other files. Choose a new or empty folder.")
        read_corpus(out)


def _refuse_mixing(out: Path, old: Plan | CorpusManifest, new: Plan, *, inputs_too: bool) -> None:
    if old.settings_key != new.settings_key:
        differs = "another tokenizer or other settings"
    elif inputs_too and old.inputs_key != new.inputs_key:
        differs = "other input files"
    else:
        return
    raise InputError(
        f"{out} was begun with {differs}, and a corpus is never mixed. Repeat that command, choose another folder, "
        "or delete this one."
    )


def _all_parts(scratch: Scratch) -> list[list[Part]]:
    return [scratch.parts(subset) for subset in scratch.plan.subsets]


def begin(out: Path, plan: Plan, tokenizers: Mapping[str, TokenizerFile]) -> dict[int, float]:
    """Start or resume. Gives the subsets that are still to be encoded, each with its limit."""
    for output in plan.outputs.values():
        for vocabulary in plan.vocabularies:
            delimiters(output, vocabulary)
    earlier = Scratch(out)
    if earlier.finished:
        _refuse_mixing(out, read_corpus(out), plan, inputs_too=True)
        manifest = verify_corpus(out)
        write_statistics(out, manifest, {name: (tally.num_samples, True) for name, tally in manifest.subsets.items()})
        return {}
    if (earlier.root / "plan.json").exists():
        done = {
            subset.name: parts[-1]
            for subset, parts in zip(earlier.plan.subsets, _all_parts(earlier), strict=True)
            if parts
        }
        # A bad file may be mended or removed, but a mistyped input must not cost the files that are finished.
        abandoned = {name for name, part in done.items() if part.last}.difference(
            subset.name for subset in plan.subsets
        )
        if any(part.documents for part in done.values()):
            _refuse_mixing(out, earlier.plan, plan, inputs_too=earlier.layout.exists() or bool(abandoned))
        else:
            earlier.discard()
    scratch = Scratch(out)
    scratch.root.mkdir(parents=True, exist_ok=True)
    write_json(scratch.root / "plan.json", plan, indent=None)
    for vocabulary in plan.vocabularies:
        (out / vocabulary.folder).mkdir(parents=True, exist_ok=True)
        with replacing(out / vocabulary.folder / "tokenizer.json") as partial:
            shutil.copyfile(tokenizers[vocabulary.name].path, partial)
        write_json(out / vocabulary.folder / "tokenizer_config.json", transformers_config(vocabulary.roles))
    for stale in set(scratch.root.glob("parts-*")).difference(map(scratch.parts_folder, plan.subsets)):
        shutil.rmtree(stale)
    parts = _all_parts(scratch)
    found = {scratch.parts_folder(subset).name: len(own) for subset, own in zip(plan.subsets, parts, strict=True)}
    write_json(scratch.root / "found.json", found)
    return settle(plan, parts)[0]


def finish(out: Path, workers: int) -> CorpusManifest:
    """Encode whatever is still due, assemble, and write the manifest last."""
    scratch = Scratch(out)
    if not scratch.finished:
        while due := (state := settle(scratch.plan, _all_parts(scratch)))[0]:
            encode_subsets(scratch, due, workers)
        parts = state[1]
        if not scratch.layout.exists():
            lay_out(scratch, parts)
        table = read_layout(scratch)
        manifest = describe(scratch, table, parts, assemble(scratch, table, workers))
        found, before = read_json(scratch.root / "found.json"), {}
        for index, subset in enumerate(scratch.plan.subsets):
            old = parts[index][: found.get(scratch.parts_folder(subset).name, 0)]
            before[subset.name] = (old[-1].documents if old else 0, len(old) == len(parts[index]))
        write_statistics(out, manifest, before)
        write_json(out / "manifest.json", manifest)
    shutil.rmtree(scratch.root, ignore_errors=True)
    for partial in list(out.rglob(".partial-*")):
        partial.unlink(missing_ok=True)
    manifest = read_corpus(out)
    for name, encoder in manifest.encoders.items():
        if encoder == "tokenizers":
            log.info("%s was encoded by tokenizers, because fastokens was not shown to give the same ids for it", name)
    return manifest
