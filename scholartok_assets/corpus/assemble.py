"""Phase two: write every shard that has no receipt yet, and delete each part when no such shard needs it."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from scholartok_assets.corpus.layout import Table, part_path, streams
from scholartok_assets.corpus.progress import Meter, in_tokens
from scholartok_assets.corpus.scratch import Scratch, total_drops
from scholartok_assets.corpus.shards import Shard, cut_shards
from scholartok_assets.corpus.writers import WRITERS
from scholartok_assets.corpus.writers.folder import Folder
from scholartok_assets.errors import InputError
from scholartok_assets.store import digest, read_json, write_json
from scholartok_assets.text import named_counts


@dataclass(frozen=True)
class Assembled:
    shards: dict[str, list[Shard]]  # by output folder
    leftover_tokens: dict[str, int]  # by packed output, vocabulary and split
    checksums: dict[str, str]


def _cut(scratch: Scratch, table: Table) -> Assembled:
    plan, splits, cut = scratch.plan, streams(scratch, table), Assembled({}, {}, {})
    for name, output in plan.outputs.items():
        cut.shards[name] = []
        for vocabulary in plan.vocabularies:
            for stream in splits:
                shards, leftover = cut_shards(stream, output, vocabulary)
                cut.shards[name] += shards
                if output.pack:
                    cut.leftover_tokens[f"{output.label}/{vocabulary.name}/{stream.split}"] = leftover
        if not cut.shards[name]:
            drops = total_drops(part.drops for parts in scratch.all_parts() for part in parts)
            scratch.discard()
            wanted = f"one row of {output.pack:,} tokens" if output.pack and splits else "one document"
            raise InputError(
                f"The input does not give {wanted} (rows dropped: {named_counts(drops)}). Add text, "
                "or check the settings."
            )
    return cut


def assemble(scratch: Scratch, table: Table, workers: int) -> Assembled:
    assembled = _cut(scratch, table)
    # By their place in the stream, so that all outputs move through the parts together.
    tasks = sorted(
        ((name, shard) for name, shards in assembled.shards.items() for shard in shards),
        key=lambda task: task[1].windows.start / len(task[1].stream.bounds),
    )
    needed = Counter(part for _, shard in tasks for part in shard.stream.parts(shard.windows))
    meter = Meter("Writing", sum(len(shard.tokens) for _, shard in tasks), in_tokens)

    def write(task: tuple[str, Shard]) -> tuple[dict[str, str], bool]:
        name, shard = task
        receipt = scratch.root / f"receipt-{digest(name, shard.vocabulary, shard.split, shard.number)[:20]}"
        if receipt.exists():
            written = read_json(receipt)
            if not (missing := [file for file in written if not (scratch.out / file).exists()]):
                return written, False
            if not all(part_path(scratch, *part).exists() for part in shard.stream.parts(shard.windows)):
                raise InputError(
                    f"{scratch.out / missing[0]} was finished, and is no longer there. "
                    f"Put it back, or delete {scratch.out} and start again."
                )
        folder = Folder(scratch, name)
        WRITERS[shard.output.format].write(shard, folder)
        write_json(receipt, folder.checksums)
        return folder.checksums, True

    with ThreadPoolExecutor(workers) as pool:
        for (_, shard), (checksums, fresh) in zip(tasks, pool.map(write, tasks), strict=True):
            assembled.checksums.update(checksums)
            meter.add(len(shard.tokens), len(shard.tokens), fresh=fresh)
            for part in shard.stream.parts(shard.windows):
                needed[part] -= 1
                if not needed[part]:
                    part_path(scratch, *part).unlink(missing_ok=True)
    for name, shards in assembled.shards.items():
        if finish := WRITERS[shards[0].output.format].finish:
            finish(shards, Folder(scratch, name, assembled.checksums))
    return assembled
