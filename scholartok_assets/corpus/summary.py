"""What the stages have done, as the counts of the manifest and of Dagster's assets."""

from collections import Counter
from collections.abc import Mapping

from scholartok_assets.corpus.budget import UNBOUNDED
from scholartok_assets.corpus.clean.stage import Cleaned
from scholartok_assets.corpus.encode.stage import Encoded, sum_by_source
from scholartok_assets.corpus.formats import FORMATS
from scholartok_assets.corpus.inspect.usage import Usage
from scholartok_assets.corpus.manifest import DESCRIPTIONS, CorpusManifest, ShardFile, StageCounts, SubsetTally
from scholartok_assets.corpus.mix.shares import Share, tallies, tally_of
from scholartok_assets.corpus.mix.stage import Mixed, drops_by_file
from scholartok_assets.corpus.plan import SPLITS, Plan
from scholartok_assets.corpus.write.stage import Cut, Finished
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sources.drops import by_cause, total_drops

Stages = dict[str, StageCounts]


def split_names(validation_percent: float, test_percent: float) -> list[str]:
    return [name for name, share in zip(SPLITS, (100, validation_percent, test_percent), strict=True) if share]


def encoded_counts(plan: Plan, encoded: Encoded) -> Stages:
    documents, drops = Counter[str](), sum_by_source(plan, encoded.drops)
    for placed in encoded.parts:
        for batch in placed.part.batches:
            documents[placed.origins[batch.file].source] += batch.documents
    return {
        f"encoded/{source}": StageCounts(
            documents=documents[source],
            tokens=sum(encoded.tokens.get(source, {}).values()),
            dropped=by_cause(drops[source]),
        )
        for source in plan.sources
    }


def cleaned_counts(cleaned: Cleaned) -> Stages:
    left, dropped = cleaned.found.left.values(), total_drops(cleaned.found.drops.values())
    documents, tokens = sum(source.documents for source in left), sum(source.tokens for source in left)
    return {"cleaned": StageCounts(documents=documents, tokens=tokens, dropped=dropped)}


def split_counts(mixed: Mixed) -> Stages:
    """All that is dropped after cleaning is what the budget leaves out."""
    counts, stages = tallies(mixed), {}
    for name in split_names(*(mixed.cleaned.index.plan.held_out or (0, 0))):
        documents, tokens = (counts[name].num_samples, counts[name].num_tokens) if name in counts else (0, 0)
        dropped = {"beyond_the_budget": mixed.found.left_out} if name == "train" and mixed.found.left_out else {}
        stages[f"corpus_split/{name}"] = StageCounts(documents=documents, tokens=tokens, dropped=dropped)
    return stages


def _subsets(plan: Plan, mixed: Mixed, finished: Finished) -> dict[str, SubsetTally]:
    """Shards mix the input files, so their bytes, and packed rows, are shared out among the files by tokens."""
    sums = dict.fromkeys(range(len(plan.files)), dict.fromkeys(mixed.files.columns, 0))
    sums |= {row["file"]: row for row in mixed.files.iter_rows(named=True)}
    tokens, rows = ({number: row[name] for number, row in sums.items()} for name in ("tokens", "documents"))
    output, drops = next(iter(plan.outputs.values())), drops_by_file(mixed.cleaned)
    if output.pack:
        shards = (shard for some in finished.shards.values() for shard in some if shard.output is output)
        rows = quotas(sum(shard.rows for shard in shards if shard.tokenizer is plan.tokenizers[0]), tokens)
    sizes = quotas(sum(file.size for name, file in finished.files.items() if not name.endswith(DESCRIPTIONS)), tokens)
    return {
        input_file.name: SubsetTally(
            **tally_of(sums[number]),
            output_samples=rows[number],
            output_size=sizes[number],
            dropped=by_cause(drops[number]) if number in drops else {},
        )
        for number, input_file in enumerate(plan.files)
    }


def _shard_files(finished: Finished) -> list[ShardFile]:
    found, rows = {}, Counter[str]()
    for folder, shards in finished.shards.items():
        for shard in shards:
            path, split = str(folder / FORMATS[shard.output.format].name_of(shard)), shard.split.partition("_")[0]
            place = {"output": shard.output.label, "tokenizer": shard.tokenizer.name, "source": shard.source}
            rows[path] += shard.rows
            found[path] = ShardFile.model_validate({"path": path, "split": split, "rows": rows[path], **place})
    return list(found.values())


def describe(
    mixed: Mixed, cut: Cut, finished: Finished, sources: dict[str, Share], stages: Stages, usages: Mapping[str, Usage]
) -> CorpusManifest:
    plan, fast = mixed.cleaned.index.plan, mixed.cleaned.index.encoded.parts[0].part.fast
    return CorpusManifest(
        settings_key=plan.settings_key,
        inputs_key=plan.inputs_key,
        tokenizers=[tokenizer.model_copy(update={"files": {}}) for tokenizer in plan.tokenizers],
        encoders={one.name: "fastokens" if fast[n] else "tokenizers" for n, one in enumerate(plan.tokenizers)},
        outputs=list(plan.outputs.values()),
        token_budget=plan.budget.tokens if plan.budget and plan.budget.tokens != UNBOUNDED else None,
        splits=tallies(mixed),
        sources=sources,
        subsets=_subsets(plan, mixed, finished),
        copies=mixed.found.copies,
        leftover_tokens=cut.leftover_tokens,
        packing=cut.packing,
        lengths=mixed.found.lengths,
        stages=stages,
        shards=_shard_files(finished),
        files={name: written.sha256 for name, written in sorted(finished.files.items())},
        origins=plan.origins,
        validation_tokens=plan.validation_tokens,
        validation_set=mixed.found.validation_set,
        rare_tokens={name: usage.rare for name, usage in usages.items()},
    )
