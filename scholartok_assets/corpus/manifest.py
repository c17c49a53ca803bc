"""A corpus's `manifest.json`, which is the same however it was made, and its statistics, which tell of resumes."""

import re
from collections.abc import Mapping

import orjson
from pydantic import ValidationError

from scholartok_assets.corpus.clean.copies import CopyCounts
from scholartok_assets.corpus.mix.histogram import Bar
from scholartok_assets.corpus.mix.shares import Share, Tally
from scholartok_assets.corpus.mix_file import MIX
from scholartok_assets.corpus.origins import SourceOrigin
from scholartok_assets.corpus.tokenizers import CorpusTokenizer
from scholartok_assets.corpus.upgrade import upgrade
from scholartok_assets.corpus.write.packing import PackingCounts
from scholartok_assets.recipe.schema import Output
from scholartok_assets.release.checksums import is_corpus, is_edited, read_manifest
from scholartok_assets.storage.paths import Place, write_bytes
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import CORPUS_FORMAT_VERSION, Record, plain

STATISTICS = "overall_tokenization_stats.json"
REPORT = "report.html"
# These depend on where and how a corpus was made, or are not handed on with it. The manifest does not list them.
UNLISTED = (STATISTICS, MIX, REPORT)
DESCRIPTIONS = (".json", ".md", ".pkl", ".jinja")  # the endings of files that hold no tokens
RARE = 100
_RESUMES = re.compile(rb'"(skipped|resumed_from)": \w+')


class SubsetTally(Tally):
    output_samples: int
    output_size: int
    dropped: dict[str, int]


class StageCounts(Record):
    """What a stage has given, and the rows that it has dropped."""

    documents: int = 0
    tokens: int = 0
    dropped: dict[str, int] = {}


class ShardFile(Record):
    """A file that holds tokens."""

    path: str
    output: str
    tokenizer: str
    source: str | None  # if the output is by source
    split: str
    rows: int | None = None  # or its documents, where a format has no rows


class RareTokens(Record):
    """How many of a tokenizer's ordinary tokens the training split lacks, or has under `RARE` times."""

    never: int
    hardly: int


class CorpusManifest(Record):
    format_version: int = CORPUS_FORMAT_VERSION
    settings_key: str
    inputs_key: str
    tokenizers: list[CorpusTokenizer]
    encoders: dict[str, str]
    outputs: list[Output]
    token_budget: int | None  # as it was asked for, if it was a number
    splits: dict[str, Tally]
    sources: dict[str, Share]
    subsets: dict[str, SubsetTally]
    copies: CopyCounts
    leftover_tokens: dict[str, int]
    packing: dict[str, PackingCounts]
    lengths: list[Bar]
    stages: dict[str, StageCounts]  # by their assets' keys
    shards: list[ShardFile]  # each dataset's in their order
    files: dict[str, str]
    origins: dict[str, SourceOrigin] = {}  # of the sources and the benchmarks
    validation_tokens: int | None = None
    validation_set: str | None = None  # the same for corpora whose validation splits have the same texts
    rare_tokens: dict[str, RareTokens] = {}  # by tokenizer

    @property
    def learned_percent(self) -> float | None:
        """Of the documents' tokens, before any are packed. None without labels."""
        learned = sum(tally.num_learned for tally in self.splits.values())
        tokens = sum(tally.num_tokens for tally in self.splits.values())
        return round(100 * learned / tokens, 4) if learned else None


def read_corpus(out: Place) -> CorpusManifest:
    manifest = read_manifest(out)
    if not is_corpus(manifest):
        raise InputError(f"{out} holds something other than a corpus. Choose a new or empty folder.")
    try:
        return CorpusManifest.model_validate(upgrade(manifest))
    except (ValidationError, KeyError, TypeError, AttributeError):
        raise InputError(f"{out / 'manifest.json'} is damaged. Restore it from a copy.") from None


def _as_json(value: object) -> bytes:
    """The standard library indents in Python, which is slow for a million files."""
    return orjson.dumps(value, plain, orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def write_manifest(out: Place, manifest: CorpusManifest) -> None:
    """That of a corpus which has only been mended stays as it is."""
    path = out / "manifest.json"
    if not path.exists() or read_corpus(out).files != manifest.files:
        write_bytes(path, _as_json(manifest))


def write_statistics(
    out: Place, manifest: CorpusManifest, before: Mapping[str, tuple[int, bool]] | None = None
) -> None:
    """`before` has, by input file, the documents done when this run began, and whether that was all. None means all.

    A file that its owner has edited is left as it is.
    """
    before = before or {name: (tally.num_samples, True) for name, tally in manifest.subsets.items()}
    subsets = {
        name: tally.model_dump() | {"skipped": before[name][1], "resumed_from": min(before[name][0], tally.num_samples)}
        for name, tally in manifest.subsets.items()
    }
    statistics = {
        "format_version": manifest.format_version,
        "total_tokens": sum(tally.num_tokens for tally in manifest.subsets.values()),
        "total_samples": sum(tally.num_samples for tally in manifest.subsets.values()),
        "total_bytes": sum(tally.num_bytes for tally in manifest.subsets.values()),
        "splits": manifest.splits,
        "sources": manifest.sources,
        "leftover_tokens": manifest.leftover_tokens,
        "packing": manifest.packing,
        "learned_percent": manifest.learned_percent,
        "lengths": manifest.lengths,
        "subset_stats": subsets,
    }
    path, content = out / STATISTICS, _as_json(statistics)
    may_be_edited = is_edited(path) or (path.exists() and (out / "manifest.json").exists())
    if not may_be_edited or _RESUMES.sub(b"", path.read_bytes()) == _RESUMES.sub(b"", content):
        write_bytes(path, content)
