"""Writing every shard that is not committed, and then what describes them. Scratch files are freed on the way."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from scholartok_assets.corpus.formats import FORMATS
from scholartok_assets.corpus.formats.folder import Folder, Written
from scholartok_assets.corpus.formats.shard import Batch, Shard
from scholartok_assets.corpus.mix.requirements import refuse
from scholartok_assets.corpus.mix.shares import Share
from scholartok_assets.corpus.mix.stage import Mixed
from scholartok_assets.corpus.mix_file import MIX, mix_json
from scholartok_assets.corpus.order.streams import Stream
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.scratch import Claim, scratch_of
from scholartok_assets.corpus.tasks import Runner, Task
from scholartok_assets.corpus.tokenizers import copied_tokenizer
from scholartok_assets.corpus.write.card import write_card, write_top_card
from scholartok_assets.corpus.write.cutting import Dataset, datasets
from scholartok_assets.corpus.write.packing import Group, PackingCounts, measure_rows, measuring_tasks, packing_counts
from scholartok_assets.corpus.write.rows import ShardRows
from scholartok_assets.storage.bucket_path import Status
from scholartok_assets.storage.commits import DamagedError
from scholartok_assets.storage.data_files import ByteRange, DataWriter, read_one
from scholartok_assets.storage.paths import Place, files_under, sha256_of
from scholartok_assets.util.records import FORMAT_VERSION, Record
from scholartok_assets.util.text import some_of

TOKEN_COUNTS = "token_counts.json"
COUNTED_AT_ONCE = 1 << 20  # tokens


@dataclass(frozen=True)
class Cut:
    """The shards that a corpus is to have."""

    datasets: list[tuple[Dataset, list[ShardRows]]]
    packing: dict[str, PackingCounts]  # by the names of the datasets that are packed by best fit

    @property
    def leftover_tokens(self) -> dict[str, int]:
        return {one.name: one.leftover_tokens for one, _ in self.datasets if one.output.pack and not one.fit}


@dataclass(frozen=True)
class Finished:
    shards: dict[str, list[Shard]] = field(default_factory=dict)  # by output folder
    files: dict[str, Written] = field(default_factory=dict)  # by path in the corpus
    # By tokenizer, how often each id occurs in the first output's training split.
    token_counts: dict[str, NDArray[np.int64]] = field(default_factory=dict)


def _no_row(dataset: Dataset, subject: str, longest: int) -> str:
    output = dataset.output
    if not output.pack:
        return f"{subject} gives no text to train on, which {output.label} needs for each source. Leave it out."
    if output.packing == "best_fit":
        return (
            f"{subject} has no conversation that fits into a row of {output.pack:,} tokens. They have up to "
            f"{longest:,}: raise `pack`."
        )
    return f"{subject} does not give one row of {output.pack:,} tokens to train on. Add text, or lower `pack`."


def _require_training_rows(plan: Plan, cut: Cut, longest: int) -> None:
    for output in plan.outputs.values():
        found = [(dataset, shards) for dataset, shards in cut.datasets if dataset.output is output]
        trained = {dataset.stream.source for dataset, shards in found if shards and dataset.stream.split == "train"}
        if output.by_source and (lacking := set(plan.sources) - trained):
            refuse([_no_row(found[0][0], f"Source {some_of(lacking)}", longest)])
        if not trained:
            refuse([_no_row(found[0][0], "The input", longest)])


def cut_shards(mixed: Mixed, streams: Sequence[Stream], runner: Runner) -> Cut:
    plan = mixed.cleaned.index.plan
    wanted = list(datasets(plan, streams))
    fits = {(dataset.stream.key, dataset.fit): dataset for dataset in wanted if dataset.fit}
    tasks = {key: list(measuring_tasks(one.stream, one.fit, plan.shard_tokens)) for key, one in fits.items() if one.fit}
    results = iter(runner.run("Packing", measure_rows, [task for some in tasks.values() for task in some]))
    measured: dict[object, list[Group]] = {
        key: [group for _ in some for group in next(results).record.groups] for key, some in tasks.items()
    }
    cut = Cut([], {})
    for dataset in wanted:
        groups = measured.get((dataset.stream.key, dataset.fit), [])
        cut.datasets.append((dataset, dataset.shards(groups)))
        if dataset.fit:
            cut.packing[dataset.name] = packing_counts(groups, dataset.fit.room)
    _require_training_rows(plan, cut, mixed.found.lengths[-1].up_to)
    return cut


class _Write(NamedTuple):
    claim: Claim
    folder: str
    rows: ShardRows
    counts_tokens: bool


class _WrittenShard(Record):
    files: dict[str, Written]
    pieces: list[ByteRange]
    tokens: int
    sequences: int
    token_counts: ByteRange | None


def _write_shard(task: _Write, data: DataWriter) -> _WrittenShard:
    folder, tokens, sequences = Folder(task.claim, task.folder, scratch_file=data), 0, 0
    counts = np.zeros(task.rows.shard.tokenizer.size, np.int64)

    def counted(batch: Batch) -> Batch:
        nonlocal tokens, sequences
        tokens += len(batch.tokens.ids)
        sequences += len(batch.numbers["seq_lengths"].ids) if "seq_lengths" in batch.numbers else 0
        for start in range(0, len(batch.tokens.ids) * task.counts_tokens, COUNTED_AT_ONCE):
            counts[:] += np.bincount(batch.tokens.ids[start : start + COUNTED_AT_ONCE], minlength=len(counts))
        return batch

    FORMATS[task.rows.shard.output.format].write(task.rows.shard, map(counted, task.rows.batches()), folder)
    stored = data.add(counts) if task.counts_tokens else None
    return _WrittenShard(
        files=folder.files, pieces=folder.pieces, tokens=tokens, sequences=sequences, token_counts=stored
    )


def _is_sound(out: Place, listed: Mapping[str, Status], shard: _WrittenShard) -> bool:
    """A bucket tells by its versions whether a file is as it was written, and a disk is read."""
    for name, written in shard.files.items():
        if not written.is_still(listed.get(name)) or (
            isinstance(out, Path) and sha256_of(out / name) != written.sha256
        ):
            DamagedError(out / name).warn()
            return False
    return True


def _in_stream_order(cut: Cut) -> list[tuple[Dataset, ShardRows]]:
    """So that all outputs move through the scratch files together."""
    shards = [(dataset, rows) for dataset, some in cut.datasets for rows in some]
    return sorted(shards, key=lambda pair: pair[1].windows.runs["window"][0] / len(pair[0].stream))


def write_shards(cut: Cut, claim: Claim, runner: Runner) -> Finished:
    ordered, tasks = _in_stream_order(cut), []
    for dataset, rows in ordered:
        key = dataset.stream.key, dataset.name, rows.shard.split, rows.shard.number
        is_counted = dataset.stream.split == "train" and dataset.output is next(iter(dataset.plan.outputs.values()))
        tasks.append(Task(key, _Write(claim, dataset.folder, rows, is_counted), rows.windows.needs, rows.shard.tokens))
    is_sound = functools.partial(_is_sound, claim.out, files_under(claim.out))
    results = runner.run("Writing", _write_shard, tasks, frees=True, is_sound=is_sound)
    runner.require([result.path for result in results if result.record.pieces or result.record.token_counts])
    result_of = {id(rows): result for (_, rows), result in zip(ordered, results, strict=True)}
    finished = Finished()
    for dataset, shards in cut.datasets:
        for rows in shards:
            written, path = result_of[id(rows)].record, result_of[id(rows)].path
            pieces = [(path, piece) for piece in written.pieces]
            shard = replace(rows.shard, tokens=written.tokens, sequences=written.sequences, pieces=pieces)
            finished.shards.setdefault(dataset.folder, []).append(shard)
            finished.files.update(written.files)
            if written.token_counts:
                counts = np.frombuffer(read_one((path, written.token_counts)), np.int64)
                finished.token_counts[shard.tokenizer.name] = (
                    finished.token_counts.get(shard.tokenizer.name, 0) + counts
                )
    return finished


def describe_shards(mixed: Mixed, cut: Cut, finished: Finished, sources: Mapping[str, Share], claim: Claim) -> None:
    """Adds the tokenizers, the counts of their tokens, the mix, and each output's index and card."""
    plan, top = mixed.cleaned.index.plan, Folder(claim, "", finished.files)
    for tokenizer in plan.tokenizers:
        top.write_bytes(
            f"{tokenizer.folder}/tokenizer.json", copied_tokenizer(scratch_of(claim.out), tokenizer).content
        )
        for name, text in tokenizer.files.items():
            top.write_text(f"{tokenizer.folder}/{name}", text)
    packed: dict[str, list[PackingCounts]] = {}
    for dataset, _ in cut.datasets:
        if dataset.fit and not dataset.tokenizer:
            packed.setdefault(dataset.folder, []).append(cut.packing[dataset.name])
    for name, shards in finished.shards.items():
        folder = Folder(claim, name, finished.files)
        if finish := FORMATS[shards[0].output.format].finish:
            finish(shards, folder, plan)
        write_card(plan, shards, folder, sources, packed.get(name, []))
    if "" not in finished.shards:
        write_top_card(plan, finished.shards, top, sources)
    Folder(claim, "").write_unlisted(MIX, mix_json(plan.mix, [one.folder for one in plan.tokenizers], claim.out))
    counts = {"format_version": FORMAT_VERSION, "counts": finished.token_counts}
    top.write_bytes(TOKEN_COUNTS, orjson.dumps(counts, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
