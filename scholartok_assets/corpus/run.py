"""A corpus from beginning to end. Every call may be killed and made again."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from scholartok_assets.corpus.assemble import assemble
from scholartok_assets.corpus.budget import settle
from scholartok_assets.corpus.layout import lay_out, read_layout
from scholartok_assets.corpus.manifest import STATISTICS, CorpusManifest, describe, write_statistics
from scholartok_assets.corpus.plan import Plan, delimiters
from scholartok_assets.corpus.resume import inherit, refuse_mixing, take_over
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.workers import encode_files
from scholartok_assets.errors import InputError
from scholartok_assets.release.checksums import differences, file_names, read_manifest
from scholartok_assets.release.exports import transformers_config
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.store import read_json, replacing, write_json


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
    if out.exists() and not Scratch(out).begun and (out.is_file() or file_names(out)):
        if not (out / "manifest.json").exists():
            raise InputError(f"{out} already holds other files. Choose a new or empty folder.")
        read_corpus(out)


def still_due(out: Path) -> dict[int, float]:
    """The input files that are still to be encoded, each with its limit."""
    scratch = Scratch(out)
    return {} if scratch.finished else settle(scratch.plan, scratch.all_parts())[0]


def begin(
    out: Path, plan: Plan, tokenizers: Mapping[str, TokenizerFile], relatives: Iterable[Path] = ()
) -> dict[int, float]:
    """Start or resume, and give what is still due. `relatives` are other corpora, whose unfinished work may serve."""
    for output in plan.outputs.values():
        for vocabulary in plan.vocabularies:
            delimiters(output, vocabulary)
    earlier = Scratch(out)
    if earlier.finished:
        refuse_mixing(out, read_corpus(out), plan, inputs_too=True)
        manifest = verify_corpus(out)
        write_statistics(out, manifest, {name: (tally.num_samples, True) for name, tally in manifest.subsets.items()})
        return {}
    if earlier.begun:
        take_over(earlier, plan)
    scratch = Scratch(out)
    scratch.root.mkdir(parents=True, exist_ok=True)
    write_json(scratch.root / "plan.json", plan, indent=None)
    for vocabulary in plan.vocabularies:
        (out / vocabulary.folder).mkdir(parents=True, exist_ok=True)
        with replacing(out / vocabulary.folder / "tokenizer.json") as partial:
            shutil.copyfile(tokenizers[vocabulary.name].path, partial)
        write_json(out / vocabulary.folder / "tokenizer_config.json", transformers_config(vocabulary.roles))
    for relative in map(Scratch, relatives):
        inherit(scratch, relative)
    scratch.drop_unused_parts()
    parts = scratch.all_parts()
    found = {
        scratch.parts_folder(input_file).name: len(own) for input_file, own in zip(plan.subsets, parts, strict=True)
    }
    write_json(scratch.root / "found.json", found)
    return settle(plan, parts)[0]


def finish(out: Path, workers: int) -> CorpusManifest:
    """Encode whatever is still due, assemble, and write the manifest last."""
    scratch = Scratch(out)
    if not scratch.finished:
        while True:
            scratch.drop_unused_parts()
            due, parts = settle(scratch.plan, scratch.all_parts())
            if not due:
                break
            encode_files(scratch, due, workers)
        if not scratch.layout.exists():
            lay_out(scratch, parts)
        table = read_layout(scratch)
        manifest = describe(scratch, table, parts, assemble(scratch, table, workers))
        found, before = read_json(scratch.root / "found.json"), {}
        for index, input_file in enumerate(scratch.plan.subsets):
            old = parts[index][: found.get(scratch.parts_folder(input_file).name, 0)]
            before[input_file.name] = (old[-1].documents if old else 0, len(old) == len(parts[index]))
        write_statistics(out, manifest, before)
        write_json(out / "manifest.json", manifest)
    shutil.rmtree(scratch.root, ignore_errors=True)
    for partial in list(out.rglob(".partial-*")):
        partial.unlink(missing_ok=True)
    return read_corpus(out)
