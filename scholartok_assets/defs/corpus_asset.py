"""The corpus: a step to begin, two rounds with a step for each group of input files, and a step to assemble."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from scholartok_assets.corpus.run import begin, finish, still_due
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.workers import encode_files
from scholartok_assets.defs import show
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.session import working
from scholartok_assets.pipeline.corpus import plan_corpus
from scholartok_assets.recipe.schema import Corpus
from scholartok_assets.store import cores, digest, locked

FAN_OUT = "scholartok/fan_out"  # a run with this tag makes a step of every input file


def _groups(context: dg.OpExecutionContext, due: dict[int, float]) -> Iterator[dg.DynamicOutput[Any]]:
    """In one process, steps run one after another, so all files go to a single step that can use every core.

    There is always a group, since Dagster skips whatever follows none.
    """
    fan_out = due and FAN_OUT in context.run.tags
    groups = {str(index): {index: limit} for index, limit in due.items()} if fan_out else {"all": due}
    return (dg.DynamicOutput(limits, key, "limits") for key, limits in groups.items())


def corpus(names: Names, settings: Corpus) -> dg.AssetsDefinition:
    resources, passing = {names.of("run")}, names.of("steps")
    outs = {
        "folder": dg.Out(str, io_manager_key=passing, is_required=False),
        "limits": dg.DynamicOut(dict, io_manager_key=passing, is_required=False),
    }

    @dg.op(name=names.of("begin"), required_resource_keys=resources, out=outs, ins={"release": dg.In(dg.Nothing)})
    def start(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(context, names) as session:
            if session.purpose != "run":
                context.log.info("Sweeps and refreshes end at the release.")
                return
            release = session.published.folder
            out = session.home.corpus(names.recipe.id, release.name)
            plan, tokenizers = plan_corpus(session.build, settings, release)
            with locked(Scratch(out).lock):
                due = begin(out, plan, tokenizers, relatives=sorted(out.parent.iterdir()))
        yield dg.Output(str(out), "folder")
        yield from _groups(context, due)

    @dg.op(name=names.of("encode"), required_resource_keys=resources, out=dg.Out(bool, io_manager_key=passing))
    def encode(context: dg.OpExecutionContext, folder: str, limits: dict) -> bool:  # type: ignore[type-arg]
        with working(context, names):
            if limits and not (scratch := Scratch(Path(folder))).finished:
                encode_files(scratch, limits, cores())
        return True

    @dg.op(name=names.of("review"), required_resource_keys=resources, out={"limits": outs["limits"]})
    def review(context: dg.OpExecutionContext, folder: str, encoded: list[bool]) -> Iterator[Any]:
        """A budget may need more text, and a fast encoder that failed a sample leaves its files to be done again."""
        with working(context, names):
            due = still_due(Path(folder))
        yield from _groups(context, due)

    @dg.op(name=names.of("assemble"), required_resource_keys=resources, out=dg.Out(dg.Nothing, is_required=False))
    def assemble(context: dg.OpExecutionContext, folder: str, encoded: list[bool]) -> Iterator[Any]:
        with working(context, names), locked(Scratch(Path(folder)).lock):
            manifest = finish(Path(folder), cores())
        shares = [
            (name, share.tokens, share.share_percent, share.weight_percent) for name, share in manifest.sources.items()
        ]
        metadata: dict[str, Any] = {
            "path": dg.MetadataValue.path(folder),
            "tokens": sum(tally.num_tokens for tally in manifest.splits.values()),
            "splits": show.table(
                ("Split", "Documents", "Tokens"), [(n, t.num_samples, t.num_tokens) for n, t in manifest.splits.items()]
            ),
            "training shares": show.table(("Source", "Tokens", "Share, %", "Weight, %"), shares),
            "encoders": ", ".join(f"{name}: {encoder}" for name, encoder in manifest.encoders.items()),
        }
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            output = dg.Output(None, metadata=metadata, data_version=dg.DataVersion(digest(manifest.files)[:20]))
        yield output

    @dg.graph_asset(
        key=names.key("corpus"),
        ins={"release": dg.AssetIn(names.key("release"), dagster_type=dg.Nothing)},
        group_name=names.of("corpus"),
        code_version="1",
        description="The recipe's sources, whole, split by parent and tokenized with the release.",
    )
    def asset(release):  # type: ignore[no-untyped-def]  # Dagster would take annotations for types to check
        folder, limits = start(release=release)
        first = limits.map(lambda own: encode(folder, own)).collect()
        second = review(folder, first).map(lambda own: encode.alias(names.of("encode_more"))(folder, own)).collect()
        return assemble(folder, second)

    return asset
