"""The fit, each vocabulary with its checks, and each metric."""

import logging

import dagster as dg

from scholartok_assets.defs import show
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.session import Events, Session, is_wanted, step
from scholartok_assets.evaluation.metrics import METRICS
from scholartok_assets.pipeline.build import baseline_names
from scholartok_assets.report.plots import shares_plot
from scholartok_assets.store import digest
from scholartok_assets.text import markdown

log = logging.getLogger("scholartok")

CHECKS = {
    "roundtrip": "Every held-out chunk and every probe decodes to itself.",
    "byte_coverage": "All 256 bytes are tokens, and no text gives a special token's id.",
    "vocabulary_size": "The vocabulary has exactly the size asked for.",
}


def fit(names: Names) -> dg.AssetsDefinition:
    words = "One list of merges, to the largest size. Each smaller vocabulary is its beginning."

    @step(names, "fit", [names.spec("fit", group="tokenizers", deps=[names.key("split", "train")], description=words)])
    def assets(session: Session, _: dg.AssetExecutionContext) -> Events:
        fitted = session.build.fit
        log.info("%s %s merges", "Reused" if fitted.result.reused else "Fitted", f"{len(fitted.merges):,}")
        metadata = {
            "merges": len(fitted.merges),
            "engine": fitted.engine,
            "pattern": fitted.pattern,
            "reused": fitted.result.reused,
        }
        yield show.result(names.key("fit"), fitted.result.key, metadata)

    return assets


def vocabularies(names: Names) -> dg.AssetsDefinition:
    recipe = names.recipe
    kinds = {challenger.label: challenger.kind for challenger in recipe.challengers}
    specs = [
        names.spec(
            "vocab", names.tokenizers[name], group="tokenizers",
            deps=[names.key("fit"), *([names.key("split", "train")] if name in kinds else [])],
            description=f"A {kinds.get(name, 'plain')} byte-level BPE with {size:,} entries.",
        )
        for name, size in recipe.candidates.items()
    ]  # fmt: skip
    held_out = [names.key("split", "validation")]
    checks = [
        dg.AssetCheckSpec(check, asset=spec.key, additional_deps=held_out, blocking=True, description=words)
        for spec in specs
        for check, words in CHECKS.items()
    ]

    @step(names, "vocabularies", specs, checks)
    def assets(session: Session, context: dg.AssetExecutionContext) -> Events:
        build = session.build
        wanted = [name for name in recipe.candidates if is_wanted(context, names.vocab(name))]
        # All are measured before any is reported, because reporting waits for MLflow to have loaded.
        for name, measured in [(name, build.measures(name)) for name in wanted]:
            candidate = build.candidate(name)
            log.info("%s: %s held-out tokens", name, f"{measured.tokens:,}")
            metadata = {
                "entries": candidate.size,
                "engine": candidate.fit.engine,
                "sha256": candidate.file.digest,
                "path": dg.MetadataValue.path(candidate.file.path),
            }
            yield show.result(names.vocab(name), candidate.result.key, metadata | session.link(name))
            for check, passed in measured.checks.items():
                yield dg.AssetCheckResult(asset_key=names.vocab(name), check_name=check, passed=passed)

    return assets


def metrics(names: Names) -> dg.AssetsDefinition:
    held_out, baselines = names.key("split", "validation"), baseline_names(names.recipe)
    specs = [
        names.spec(
            "metric",
            names.tokenizers[name],
            metric,
            group="metrics",
            deps=[names.vocab(name), held_out],
            description=words,
        )
        for name in names.recipe.candidates
        for metric, words in METRICS.items()
    ] + [
        names.spec(
            "baseline",
            names.tokenizers[name],
            group="metrics",
            deps=[held_out],
            description=f"{markdown(written)}, measured and never selected.",
        )
        for name, written in baselines.items()
    ]

    @step(names, "metrics", specs)
    def assets(session: Session, context: dg.AssetExecutionContext) -> Events:
        for name in names.recipe.candidates:
            for metric in (metric for metric in METRICS if names.metric(name, metric) in context.selected_asset_keys):
                measured = session.build.measures(name)
                rows = [
                    (source, figures.weight_percent, getattr(figures, metric))
                    for source, figures in measured.sources.items()
                ]
                overall = (
                    {"plot": show.plots(shares_plot(measured.sources))}
                    if metric == "token_share_percent"
                    else {metric: getattr(measured, metric)}
                )
                metadata = {
                    **overall,
                    "sources": show.table(("Source", "Weight, %", metric), rows),
                    **session.link(name),
                }
                yield show.result(names.metric(name, metric), digest(rows, getattr(measured, metric)), metadata)
        for name in baselines:
            measured = session.build.measures(name)
            figures = {
                "loses text": not measured.checks["roundtrip"],
                "entries": measured.vocab_size,
                **measured.model_dump(include=set(METRICS)),
            }
            yield show.result(
                names.key("baseline", names.tokenizers[name]), digest(measured), figures | session.link(name)
            )

    return assets
