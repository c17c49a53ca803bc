"""A corpus's `manifest.json`, which is the same however it was made, and its statistics, which tell of resumes."""

from collections.abc import Mapping

import numpy as np
from pydantic import ValidationError

from scholartok_assets.corpus.assemble import Assembly
from scholartok_assets.corpus.copies import CopyCounts
from scholartok_assets.corpus.histogram import Bar
from scholartok_assets.corpus.layout import BYTES, CONVERSATIONS, DOCUMENTS, LEARNED, SUBSET, TOKENS
from scholartok_assets.corpus.packing import PackingCounts
from scholartok_assets.corpus.parts import Part
from scholartok_assets.corpus.plan import Vocabulary
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.shares import Share, Tally, drops_by_file, tallies
from scholartok_assets.disk import as_json
from scholartok_assets.errors import InputError
from scholartok_assets.places import Place, write_bytes
from scholartok_assets.recipe.schema import TEMPLATE_FILE, Output, added_later
from scholartok_assets.records import Versioned
from scholartok_assets.release.checksums import checksums, read_manifest
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.seals import DamagedError

STATISTICS = "overall_tokenization_stats.json"


class SubsetTally(Tally):
    output_samples: int
    output_size: int
    dropped: dict[str, int]


class CorpusManifest(Versioned):
    settings_key: str
    inputs_key: str
    tokenizers: list[Vocabulary]
    encoders: dict[str, str]
    outputs: list[Output]
    splits: dict[str, Tally]
    sources: dict[str, Share]
    subsets: dict[str, SubsetTally]
    copies: CopyCounts | None = None  # the first corpora did not count them
    leftover_tokens: dict[str, int]
    packing: dict[str, PackingCounts] = added_later({})
    lengths: list[Bar] = []  # the first corpora have no histogram
    files: dict[str, str]

    @property
    def learned_percent(self) -> float | None:
        """Of the documents' tokens, before any are packed. None without labels."""
        learned, tokens = (
            sum(getattr(own, key) for own in self.splits.values()) for key in ("num_learned", "num_tokens")
        )
        return round(100 * learned / tokens, 4) if learned else None


def read_corpus(out: Place) -> CorpusManifest:
    manifest = read_manifest(out)
    if "settings_key" not in manifest:
        raise InputError(f"{out} holds something other than a corpus. Choose a new or empty folder.")
    try:
        return CorpusManifest.model_validate(manifest)
    except ValidationError:
        raise InputError(f"{out / 'manifest.json'} is damaged. Restore it from a copy.") from None


def describe(
    scratch: Scratch, parts: Mapping[int, list[Part]], assembly: Assembly, sources: dict[str, Share]
) -> CorpusManifest:
    """Shards mix the input files, so their bytes, and packed rows, are shared out among the files by tokens."""
    plan, table = scratch.plan, assembly.layout.table

    def by_subset(column: int) -> dict[int, int]:
        return dict(
            enumerate(np.bincount(table[:, SUBSET], table[:, column], len(plan.subsets)).astype(np.int64).tolist())
        )

    tokens, documents, text = map(by_subset, (TOKENS, DOCUMENTS, BYTES))
    conversations, learned = map(by_subset, (CONVERSATIONS, LEARNED))
    output, drops = next(iter(plan.outputs.values())), drops_by_file(parts, assembly.layout)
    shards = (shard for own in assembly.shards.values() for shard in own)
    first = (shard for shard in shards if (shard.output, shard.vocabulary) == (output, plan.vocabularies[0]))
    rows = quotas(sum(len(shard.rows) for shard in first), tokens) if output.pack else documents
    data = (own.size for name, own in assembly.files.items() if not name.endswith((".json", ".md", ".pkl")))
    sizes, names = (
        quotas(sum(data), tokens),
        ["tokenizer.json", "tokenizer_config.json", *[TEMPLATE_FILE] * plan.has_labels],
    )
    copies = checksums(scratch.out, [f"{v.folder}/{name}" for v in plan.vocabularies for name in names])
    for v in (v for v in plan.vocabularies if copies[f"{v.folder}/tokenizer.json"] != v.sha256):
        raise DamagedError(scratch.out / v.folder / "tokenizer.json")
    return CorpusManifest(
        settings_key=plan.settings_key,
        inputs_key=plan.inputs_key,
        tokenizers=plan.vocabularies,
        encoders={
            v.name: "fastokens" if fast else "tokenizers"
            for v, fast in zip(plan.vocabularies, parts[0][0].fast, strict=True)
        },
        outputs=list(plan.outputs.values()),
        splits=tallies(table),
        sources=sources,
        subsets={
            subset.name: SubsetTally(
                num_tokens=tokens[index],
                num_samples=documents[index],
                num_bytes=text[index],
                num_conversations=conversations[index],
                num_learned=learned[index],
                output_samples=rows[index],
                output_size=sizes[index],
                dropped=drops[index],
            )
            for index, subset in enumerate(plan.subsets)
        },
        copies=assembly.layout.found.copies,
        leftover_tokens=assembly.leftover_tokens,
        packing=assembly.packing,
        lengths=assembly.layout.found.lengths,
        files=dict(sorted(({name: own.sha256 for name, own in assembly.files.items()} | copies).items())),
    )


def write_statistics(
    out: Place, manifest: CorpusManifest, before: Mapping[str, tuple[int, bool]] | None = None
) -> None:
    """`before` has, by input file, the documents done when this run began, and whether that was all. None means all."""
    before = before or {name: (tally.num_samples, True) for name, tally in manifest.subsets.items()}
    subsets = {
        name: tally.model_dump() | {"skipped": before[name][1], "resumed_from": min(before[name][0], tally.num_samples)}
        for name, tally in manifest.subsets.items()
    }
    statistics = {
        "format_version": manifest.format_version,
        "total_tokens": sum(tally.num_tokens for tally in manifest.subsets.values()),
        "total_samples": sum(tally.num_samples for tally in manifest.subsets.values()),
        "total_bytes": sum(tally.num_bytes or 0 for tally in manifest.subsets.values()) or None,
        "splits": manifest.splits,
        "sources": manifest.sources,
        "leftover_tokens": manifest.leftover_tokens,
        "packing": manifest.packing,
        "learned_percent": manifest.learned_percent,
        "lengths": manifest.lengths,
        "subset_stats": subsets,
    }
    write_bytes(out / STATISTICS, as_json(statistics))
