"""Warnings about a corpus that is sound, but that its reader would not take as it is, or its owner may not want."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from scholartok_assets.corpus.encode.stage import Encoded
from scholartok_assets.corpus.formats.shard import Shard, by_tokenizer_and_split
from scholartok_assets.corpus.manifest import CorpusManifest
from scholartok_assets.corpus.mix.shares import shortfalls
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.tokenizers import CorpusTokenizer
from scholartok_assets.release.checksums import read_manifest
from scholartok_assets.sources.documents import warn_of_unusable
from scholartok_assets.sources.drops import UNUSABLE, advice_on, cause_of, commonest, total_drops
from scholartok_assets.util.text import named_counts, some_of

log = logging.getLogger("scholartok")
VIEWER_SPLITS = 30
_VALIDATION_FILES = {"nanogpt": "nanoGPT needs val.bin", "llmc": "llm.c needs val_*.bin"}


def _of_validation(plan: Plan, shards: Sequence[Shard]) -> None:
    need = _VALIDATION_FILES.get(shards[0].output.format)
    if any(shard.split == "validation" for shard in shards):
        return
    if plan.held_out and plan.held_out[0]:
        source = shards[0].source
        log.warning(
            "Warning: %s has no validation split, since too few of its parents fall into it. Add documents, name a "
            "finer parent field, or raise --validation-percent (in a recipe, `validation_percent`).",
            shards[0].output.label + f" of {source}" * bool(source),
        )
    elif need:
        log.warning(
            "Warning: %s, and no document is held out. To have one, tokenize into another folder with "
            "--validation-percent 1 (in a recipe, `validation_percent`).",
            need,
        )


def _of_splits(shards: Sequence[Shard]) -> None:
    splits = max(by_tokenizer_and_split(shards).values(), key=len)
    if len(splits) > VIEWER_SPLITS:
        chunks = [members for name, members in splits.items() if name.startswith("train")]
        rows, room = sum(shard.rows for chunk in chunks for shard in chunk), VIEWER_SPLITS - len(splits) + len(chunks)
        log.warning(
            "Warning: %s has %d splits, and the Hub's viewer shows at most %d. With `rows_per_chunk` "
            "(--rows-per-chunk) at %d or more, it would show them all.",
            *(shards[0].output.label, len(splits), VIEWER_SPLITS, -(-rows // room)),
        )


def warn_of_misfits(plan: Plan, outputs: Iterable[Sequence[Shard]]) -> None:
    for shards in outputs:
        _of_validation(plan, shards)
        _of_splits(shards)


def warn_of_unusable_files(plan: Plan, encoded: Encoded) -> None:
    """A spread scan may have read only a few bytes of a file, in which no row begins."""
    empty = {number: totals for number, totals in encoded.files.items() if not totals.documents}
    judged = (n for n, totals in empty.items() if totals.rows or plan.files[n].source in encoded.exhausted)
    warn_of_unusable({(plan.files[n].file, plan.files[n].reading): empty[n].drops for n in judged})


def of_copies(manifest: CorpusManifest) -> str | None:
    if not manifest.copies:
        return None
    within = (f"{count:,} in {split} repeat an earlier one" for split, count in manifest.copies.within.items())
    across = (
        f"{count:,} of the {manifest.splits[split].num_samples:,} in {split} are also in {other}"
        for pair, count in manifest.copies.across.items()
        for split, other in [pair.split(" in ")]
    )
    counts = "; ".join([*across, *within])
    return f"Some documents are exact copies: {counts}. `dedup: exact` (--dedup exact) keeps one of each."


def of_conversations(manifest: CorpusManifest) -> list[str]:
    """Sound conversations that the corpus lacks, or has only in part."""
    unfit = total_drops(share.dropped_for for share in manifest.sources.values())
    unfit = commonest({cause: count for cause, count in unfit.items() if cause_of(cause) in UNUSABLE})
    told = [f"Conversations were dropped: {named_counts(unfit)}.{advice_on(unfit)}"] if unfit else []
    for name, packed in manifest.packing.items():
        if not packed.dropped:
            continue
        share = packed.tokens_left_out / (packed.tokens_left_out + packed.tokens)
        told.append(
            f"In {name}, {packed.too_long:,} conversations are longer than a row, and {packed.dropped:,} of them were "
            f"dropped. That leaves out {share:.1%} of the tokens. Raise `pack`; `long_conversations: truncate` keeps "
            "those whose answers begin within a row."
        )
    return told


def of_lost_text(manifest: CorpusManifest) -> list[str]:
    told = []
    for tokenizer in manifest.tokenizers:
        losses = {name: loss for name, share in manifest.sources.items() if (loss := share.losses.get(tokenizer.name))}
        figures = [
            f"{name} (about {loss.lost_percent:.3g}% of its characters; {loss.unknown_percent:.3g}% unknown tokens)"
            for name, loss in losses.items()
            if loss.lost_percent or loss.unknown_percent
        ]
        if figures:
            known_as = (tokenizer.hub_model or tokenizer.name).partition("@")[0]
            told.append(f"The tokenizer {known_as} cannot give back all of {some_of(figures)}.")
    return told


def of_validation_tokens(manifest: CorpusManifest) -> str | None:
    wanted = manifest.validation_tokens or 0
    held = {name: share.splits.get("validation") for name, share in manifest.sources.items()}
    tokens = {name: tally.num_tokens if tally else 0 for name, tally in held.items()}
    short = [f"{name} ({count:,})" for name, count in tokens.items() if count < wanted]
    if not short or "validation" not in manifest.splits:
        return None
    return (
        f"The parents that are set aside give under {wanted:,} validation tokens of {some_of(short)}. "
        "The other parents are never held out, since the tokenizer may have been fitted to them."
    )


def warnings_of(manifest: CorpusManifest) -> list[str]:
    told = [*shortfalls(manifest.sources), of_validation_tokens(manifest), of_copies(manifest)]
    return [*filter(None, told), *of_conversations(manifest), *of_lost_text(manifest)]


def of_tokenizers(
    tokenizers: Sequence[CorpusTokenizer], current: Path | None, written: str = "`current`"
) -> str | None:
    """`current` is the frozen release, and `written` how the user would name it."""
    frozen = current and read_manifest(current)["files"]["tokenizer.json"]
    others = [one for one in tokenizers if one.sha256 != frozen]
    if not (current and others):
        return None
    names = ", ".join(f"a tokenizer of {one.release}" if one.release else one.name for one in others)
    told = (
        f"This corpus is made with {names}, {'not' if others == list(tokenizers) else 'and not only'} with the frozen"
    )
    return f"{told} tokenizer. Other ids mean nothing to a model of that one. To use it, name {written}."
