"""The stages of a corpus, in their order. Each passes over the work that is committed."""

from collections.abc import Callable

from scholartok_assets.corpus.clean.stage import clean
from scholartok_assets.corpus.encode.held_out import hold_out
from scholartok_assets.corpus.encode.index import build_index
from scholartok_assets.corpus.encode.stage import SourceEncoder, first_demands
from scholartok_assets.corpus.inspect.advice import warn_of_misfits, warn_of_unusable_files
from scholartok_assets.corpus.inspect.usage import usages_of
from scholartok_assets.corpus.manifest import CorpusManifest
from scholartok_assets.corpus.mix.requirements import require_documents
from scholartok_assets.corpus.mix.shares import shares
from scholartok_assets.corpus.mix.stage import choose, mix
from scholartok_assets.corpus.order.stage import order
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.report.page import write_report
from scholartok_assets.corpus.scratch import Claim
from scholartok_assets.corpus.summary import Stages, cleaned_counts, describe, encoded_counts, split_counts
from scholartok_assets.corpus.tasks import Runner
from scholartok_assets.corpus.write.stage import cut_shards, describe_shards, write_shards


def build(
    plan: Plan,
    encoder: SourceEncoder,
    runner: Runner,
    begin_writing: Callable[[], Claim],
    done: Callable[[Stages], None],
) -> CorpusManifest:
    """`done` is told of the stages before the last, once their counts are final."""
    demands, held_out = first_demands(plan), hold_out(plan, encoder, runner)
    while True:  # until no source is short that has more to give
        encoded = encoder.encode(demands).with_parts(held_out)
        require_documents(plan, encoded)
        if not plan.budget:
            done(encoded_counts(plan, encoded))
        cleaned = clean(build_index(plan, encoded, runner), runner)
        chosen = choose(cleaned, runner)
        if not chosen.record.still_wanted:
            break
        demands |= chosen.record.still_wanted
    warn_of_unusable_files(plan, encoded)
    stages = encoded_counts(plan, encoded) | cleaned_counts(cleaned)
    done(stages)

    mixed = mix(cleaned, chosen, runner)
    streams = order(mixed, runner)
    cut = cut_shards(mixed, streams, runner)

    claim, sources = begin_writing(), shares(mixed)
    finished = write_shards(cut, claim, runner)
    describe_shards(mixed, cut, finished, sources, claim)
    warn_of_misfits(plan, finished.shards.values())
    usages = usages_of(plan.tokenizers, finished.token_counts, runner.scratch)
    manifest = describe(mixed, cut, finished, sources, stages | split_counts(mixed), usages)
    write_report(plan, manifest, cleaned.found, usages, claim)
    return manifest
