"""The selection, the evidence around it, and the release."""

import shlex
from typing import Any

import dagster as dg

from scholartok_assets.defs import show
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.session import Events, Session, is_wanted, step
from scholartok_assets.evaluation.metrics import METRICS
from scholartok_assets.pipeline.build import baseline_names
from scholartok_assets.pipeline.evidence import gather_evidence
from scholartok_assets.pipeline.refresh import remember_sources
from scholartok_assets.report.page import saving_text
from scholartok_assets.report.plots import curve_plot, savings_plot
from scholartok_assets.store import digest
from scholartok_assets.tracking.records import log_release


def _selection(session: Session, names: Names) -> Events:
    selection = session.build.selection
    metadata = {
        "selected": selection.selected,
        "reason": selection.reason,
        "decision holds, % of resamples": selection.decision_holds_percent,
        "savings": show.table(
            ("Tokenizer", "Against", "Saves (95% interval)"),
            [(c.challenger, c.incumbent, saving_text(c)) for c in selection.comparisons + selection.others],
        ),
        "plot": show.plots(*(savings_plot(comparison, selection.rule) for comparison in selection.comparisons)),
        "warnings": " ".join(selection.warnings) or "none",
        "compare in MLflow": dg.MetadataValue.url(session.runs.comparison_url(session.home)),
    }
    yield show.result(names.key("selection"), digest(selection), metadata | session.link())


def _evidence(session: Session, names: Names) -> Events:
    evidence = gather_evidence(session.build)
    costs = [
        (name, cost.embedding_share_percent, cost.flops_per_byte, cost.break_even_saving_percent)
        for name, cost in evidence.cost.items()
    ]
    metadata = {
        "cost": show.table(("Tokenizer", "Embeddings, % of the model", "FLOPs per byte", "Breaks even at, %"), costs)
    }
    if evidence.audit:
        audits = [
            (name, a.unreachable.count, a.rare.count, a.one_parent.count, a.broken_utf8.count)
            for name, a in evidence.audit.items()
        ]
        metadata["audit"] = show.table(
            ("Tokenizer", "Cannot be produced", "Rare", "One parent", "Broken UTF-8"), audits
        )
        metadata["curve"] = show.plots(
            curve_plot({"": evidence.by_vocab_size}, "vocabulary size", "{:,}".format, session.build.recipe.vocab_sizes)
        )
    yield show.result(names.key("evidence"), digest(evidence), {**metadata, **session.link()})


def _leakage(session: Session, names: Names) -> Events:
    build, key = session.build, names.key("leakage")
    leakage = build.leakage
    pairs = [(p.held_out_source, p.training_source, p.leaked_bytes, p.leaked_percent) for p in leakage.pairs]
    figures: dict[str, Any] = {
        "leaked, % of held-out bytes": leakage.leaked_percent,
        "selected without leaks": leakage.selected_without_leaks or "nothing is left",
    }
    table = show.table(("Held out", "Found in", "Bytes", "% of the source"), pairs)
    yield show.result(key, digest(leakage), {**figures, "pairs": table, **session.link()})
    passed = (
        leakage.leaked_percent <= build.recipe.leakage.warn_percent
        and leakage.selected_without_leaks == build.selection.selected
    )
    yield dg.AssetCheckResult(
        asset_key=key, check_name="little_leakage", passed=passed, severity=dg.AssetCheckSeverity.WARN, metadata=figures
    )


def decision(names: Names) -> dg.AssetsDefinition:
    recipe, train = names.recipe, names.key("split", "train")
    counts = [names.metric(name, "tokens") for name in recipe.candidates]
    baselines = [names.key("baseline", names.tokenizers[name]) for name in baseline_names(recipe)]
    evidence = "Cost to the model, the vocabulary audit and curves. They inform and never decide."
    bodies = [
        (
            names.spec("selection", group="release", deps=counts + baselines, description=str(recipe.selection)),
            _selection,
        ),
        (names.spec("evidence", group="release", deps=[*counts, train], description=evidence), _evidence),
    ]
    checks = []
    if recipe.leakage.enabled:
        deps = [train, names.key("split", "validation"), names.key("selection")]
        words = "Held-out chunks that are near copies of training text, and the decision without them."
        bodies.append((names.spec("leakage", group="release", deps=deps, description=words), _leakage))
        words = (
            f"At most {recipe.leakage.warn_percent:g}% of held-out bytes leak, "
            "and the decision does not depend on them."
        )
        checks.append(dg.AssetCheckSpec("little_leakage", asset=names.key("leakage"), description=words))

    @step(names, "decision", [spec for spec, _ in bodies], checks)
    def assets(session: Session, context: dg.AssetExecutionContext) -> Events:
        for spec, body in bodies:
            if is_wanted(context, spec.key):
                yield from body(session, names)

    return assets


def release(names: Names) -> dg.AssetsDefinition:
    recipe = names.recipe
    deps = [names.key(name) for name in ("selection", "evidence", *(["leakage"] if recipe.leakage.enabled else []))]
    deps += [names.metric(name, metric) for name in recipe.candidates for metric in METRICS]
    words = "The selected tokenizer, frozen with its recipe, its evaluation, its report and a manifest."

    @step(names, "freeze", [names.spec("release", group="release", deps=deps, description=words)])
    def assets(session: Session, _: dg.AssetExecutionContext) -> Events:
        build, published = session.build, session.published
        log_release(session.tracker, session.runs, build, published, session.run_id)
        if session.purpose != "sweep":
            remember_sources(session.home, build.recipe, build.data.pins, refreshed=session.purpose == "refresh")
        metadata: dict[str, Any] = {
            "version": published.folder.name,
            "selected": build.selection.selected,
            **session.link(),
        }
        metadata["path"] = dg.MetadataValue.path(published.folder)
        if build.recipe.report.enabled:
            metadata["report"] = dg.MetadataValue.url(f"{session.runs.url(session.home)}/artifacts/report.html")
        if drift := published.drift:
            rows = [(name, c.frozen_tokens, c.new_tokens, c.saving_percent) for name, c in drift.sources.items()]
            metadata["current"] = (
                f"Still {drift.frozen_version}. To adopt this release: "
                f"scholartok promote {shlex.quote(str(published.folder))}"
            )
            metadata["still good?"] = drift.verdict
            metadata["frozen against new"] = show.table(("Source", "Frozen tokens", "New tokens", "Saving, %"), rows)
            metadata["drift"] = dg.MetadataValue.json(drift.model_dump())
        yield show.result(names.key("release"), published.folder.name, metadata)

    return assets
