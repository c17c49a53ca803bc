"""Artifacts as Dagster shows them. Nothing reads this back."""

import base64
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

import dagster as dg

from scholartok_assets.corpus.folders import place_of, report_url
from scholartok_assets.corpus.inspect.advice import of_tokenizers
from scholartok_assets.corpus.manifest import CorpusManifest, StageCounts
from scholartok_assets.corpus.mix.histogram import lengths_table
from scholartok_assets.corpus.mix.shares import shares_table
from scholartok_assets.defs.names import named
from scholartok_assets.evaluation.evidence import Evidence
from scholartok_assets.evaluation.metrics import METRICS
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.pipeline.graph import Artifact, Artifacts, Run
from scholartok_assets.pipeline.steps.baselines import Baseline
from scholartok_assets.pipeline.steps.chat import Template
from scholartok_assets.pipeline.steps.corpus import release_used
from scholartok_assets.pipeline.steps.curves import CurveFit
from scholartok_assets.pipeline.steps.leakage import LeakageAudit
from scholartok_assets.pipeline.steps.metrics import Measured
from scholartok_assets.pipeline.steps.splits import Excluded, SplitText
from scholartok_assets.recipe.schema import CURRENT
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow
from scholartok_assets.release.promote import standing
from scholartok_assets.report.page import saving_text
from scholartok_assets.report.plots import curve_plot, savings_plot, shares_plot
from scholartok_assets.sampling.chunks import read_groups
from scholartok_assets.sampling.mixture import Mixture
from scholartok_assets.sampling.sample import Sample
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.tracking.tracker import Runs
from scholartok_assets.training.base import Base
from scholartok_assets.training.fit import Candidate, Fit
from scholartok_assets.util.text import markdown, markdown_table, printable

Metadata = dict[str, Any]
STANDING = ("still good?", "current", "frozen against new")
LINE = 54  # characters that Dagster shows of a value in a window 1440 pixels wide


def sentence(words: str) -> dg.MarkdownMetadataValue:
    """In short lines, broken between clauses where possible: Dagster's table is as wide as its longest link, and
    hides whatever is past the page's edge."""
    lines: list[str] = []
    for clause in re.split("(?<=[.,:;]) ", words):
        if lines and len(lines[-1]) + len(clause) < LINE:
            lines[-1] += f" {clause}"
        else:
            lines += textwrap.wrap(clause, LINE, break_on_hyphens=False)
    return dg.MetadataValue.md("  \n".join(map(markdown, lines)))


def plainly(words: str | None) -> str | None:
    return markdown(words.replace("`", "")) if words else None


def _rounded(value: object) -> Any:
    return round(value, 3 if abs(value) < 10 else 2) if isinstance(value, float) else value


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MarkdownMetadataValue:
    cells = ([f"{_rounded(cell):,}" if isinstance(cell, int | float) else cell for cell in row] for row in rows)
    return dg.MetadataValue.md(markdown_table(header, cells))


def _plots(*images: str) -> dg.MarkdownMetadataValue:
    encoded = (base64.b64encode(svg.encode()).decode() for svg in images)
    return dg.MetadataValue.md("\n\n".join(f"![plot](data:image/svg+xml;base64,{svg})" for svg in encoded))


def _first_chunks(path: Path, run: Run) -> Metadata:
    group = next(read_groups(path, columns=["parent", "text"]), None) if run.recipe.report.passages else None
    rows = [(row["parent"][:80], row["text"][:120]) for row in group.slice(0, 5).to_pylist()] if group else []
    return {"first chunks": _table(("Parent", "Begins"), rows)} if rows else {}


@singledispatch
def _describe(value: object, key: str, run: Run) -> Metadata:
    raise NotImplementedError(type(value))


@_describe.register
def _(pin: Pin, *_: Any) -> Metadata:
    return {"revision": pin.revision, "files": len(pin.files)}


@_describe.register
def _(sample: Sample, _: str, run: Run) -> Metadata:
    return {
        "rows scanned": sample.scanned,
        "files that took part": f"{sample.files_read:,} of {sample.files:,}",
        "training bytes": sample.bytes["train"],
        "held-out bytes": sample.bytes["validation"],
        "dropped": _table(("Reason", "Rows"), sample.drops.items()),
        "parents from": ", ".join(sample.parents_from),
        **_first_chunks(sample.path("train"), run),
    }


@_describe.register
def _(mixture: Mixture, *_: Any) -> Metadata:
    rows = [(name, c.scanned, c.used, c.train.bytes, c.validation.bytes) for name, c in mixture.sources.items()]
    return {
        "sources": _table(("Source", "Rows scanned", "Rows used", "Training bytes", "Held-out bytes"), rows),
        "notices": sentence(" ".join(mixture.notices) or "none"),
        "sources with few parents": sentence(", ".join(mixture.lopsided) or "none"),
    }


@_describe.register
def _(split: SplitText, _: str, run: Run) -> Metadata:
    rows = [(name, c.quota, c.bytes, c.chunks, c.parents) for name, c in split.sources.items()]
    return {
        "dagster/row_count": sum(counts.chunks for counts in split.sources.values()),
        "bytes": sum(counts.bytes for counts in split.sources.values()),
        "sources": _table(("Source", "Quota", "Bytes", "Chunks", "Parents"), rows),
        **_first_chunks(split.path, run),
        "path": dg.MetadataValue.path(split.path),
    }


@_describe.register
def _(split: Excluded, *_: Any) -> Metadata:
    return {
        "documents": sum(split.documents.values()),
        "sources": _table(("Source", "Documents"), split.documents.items()),
    }


@_describe.register
def _(fit: Fit, *_: Any) -> Metadata:
    return {"merges": len(fit.merges), "engine": fit.engine, "pattern": fit.pattern or "the base's"}


@_describe.register
def _(template: Template, *_: Any) -> Metadata:
    return {"template": dg.MetadataValue.md(textwrap.indent(printable(template.source.replace("\r", "")), "    "))}


@_describe.register
def _(tokenizer: Candidate | Baseline | Base, *_: Any) -> Metadata:
    own = tokenizer.model_dump(include={"engine", "pinned"}, exclude_none=True)
    entries = {} if isinstance(tokenizer, Baseline) else {"entries": tokenizer.size}
    return {**entries, **own, "sha256": tokenizer.file.digest, "path": dg.MetadataValue.path(tokenizer.file.path)}


@_describe.register
def _(measured: Measured, key: str, _: Run) -> Metadata:
    figures, metric = measured.measures, key.rpartition("/")[2]
    if measured.is_baseline:
        overall = figures.model_dump(include=set(METRICS))
        return {"loses text": not measured.is_credible, "entries": figures.vocab_size, **overall}
    rows = [(source, own.weight_percent, getattr(own, metric)) for source, own in figures.sources.items()]
    is_share = metric == "token_share_percent"
    overall = {"plot": _plots(shares_plot(figures.sources))} if is_share else {metric: getattr(figures, metric)}
    return {**overall, "sources": _table(("Source", "Weight, %", metric), rows)}


@_describe.register
def _(fit: CurveFit, *_: Any) -> Metadata:
    return {"held-out tokens": _table(("Entries", "Tokens"), [(point.at, point.tokens) for point in fit.by_size])}


def _decision(selection: Selection) -> Metadata:
    rule = {"the rule selects": selection.rule_selected} if selection.rule.choose else {}
    return {"selected": selection.selected, **rule, "reason": sentence(selection.reason)}


@_describe.register
def _(selection: Selection, *_: Any) -> Metadata:
    savings = [(c.challenger, c.incumbent, saving_text(c)) for c in selection.comparisons + selection.others]
    return {
        **_decision(selection),
        "decision holds, % of resamples": selection.decision_holds_percent,
        "savings": _table(("Tokenizer", "Against", "Saves (95% interval)"), savings),
        "plot": _plots(*(savings_plot(comparison, selection.rule) for comparison in selection.comparisons)),
        "warnings": sentence(" ".join(selection.warnings) or "none"),
    }


@_describe.register
def _(evidence: Evidence, _: str, run: Run) -> Metadata:
    costs = [
        (n, c.embedding_share_percent, c.flops_per_byte, c.break_even_saving_percent) for n, c in evidence.cost.items()
    ]
    shown = {"cost": _table(("Tokenizer", "Embeddings, % of the model", "FLOPs per byte", "Breaks even at, %"), costs)}
    if evidence.audit:
        rows = [
            (n, a.unreachable.count, a.rare.count, a.one_parent.count, a.broken_utf8.count)
            for n, a in evidence.audit.items()
        ]
        curve = curve_plot({"": evidence.by_vocab_size}, "vocabulary size", "{:,}".format, run.recipe.vocab_sizes)
        shown["audit"] = _table(("Tokenizer", "Cannot be produced", "Rare", "One parent", "Broken UTF-8"), rows)
        shown["curve"] = _plots(curve)
    return shown


@_describe.register
def _(audit: LeakageAudit, *_: Any) -> Metadata:
    pairs = [(p.held_out_source, p.training_source, p.leaked_bytes, p.leaked_percent) for p in audit.found.pairs]
    return {
        "leaked, % of held-out bytes": audit.found.leaked_percent,
        "selected without leaks": audit.found.selected_without_leaks or "nothing is left",
        "pairs": _table(("Held out", "Found in", "Bytes", "% of the source"), pairs),
    }


def frozen(release: StoredRelease) -> Metadata:
    return {
        **_decision(release.selection),
        **({"report": dg.MetadataValue.url(url)} if (url := release.report_url) else {}),
        "version": release.version,
        "path": dg.MetadataValue.path(release.folder),
    }


def release_standing(release: StoredRelease) -> Metadata:
    """What a promotion changes."""
    how = f"launch {named(release.folder.parent.name, 'promote')} with the version {release.version}."
    shown = {"current": sentence(standing(release, adopt_with=how).replace("`", ""))}
    if drift := release.drift:
        rows = [(name, c.frozen_tokens, c.new_tokens, c.saving_percent) for name, c in drift.sources.items()]
        table = _table(("Source", "Frozen tokens", "New tokens", "Saving, %"), rows)
        return {"still good?": sentence(drift.verdict), **shown, "frozen against new": table}
    return shown


@_describe.register
def _(release: StoredRelease, *_: Any) -> Metadata:
    return frozen(release) | release_standing(release)


@_describe.register
def _(corpus: CorpusManifest, _: str, run: Run) -> Metadata:
    splits = [(name, tally.num_samples, tally.num_tokens) for name, tally in corpus.splits.items()]
    packed = [(name, own.rows, own.fill_percent, own.too_long) for name, own in corpus.packing.items()]
    other = of_tokenizers(corpus.tokenizers, follow(run.home.releases(run.recipe.id) / CURRENT))
    return {
        **({"warning": sentence(f"When it was made: {other}".replace("`", ""))} if other else {}),
        "documents": sum(tally.num_samples for tally in corpus.splits.values()),
        "tokens": sum(tally.num_tokens for tally in corpus.splits.values()),
        "dropped": sum(sum(share.dropped.values()) for share in corpus.sources.values()),
        "splits": _table(("Split", "Documents", "Tokens"), splits),
        "training shares": _table(*shares_table(corpus.sources)),
        **({"learned_percent": corpus.learned_percent} if corpus.learned_percent else {}),
        **({"packing": _table(("Rows of", "Rows", "Percent full", "Too long"), packed)} if packed else {}),
        "lengths": _table(*lengths_table(corpus.lengths)),
        "encoders": ", ".join(f"{name}: {encoder}" for name, encoder in corpus.encoders.items()),
    }


def stage_counts(counts: StageCounts) -> Metadata:
    causes = {"dropped, by cause": _table(("Cause", "Rows"), list(counts.dropped.items()))} if counts.dropped else {}
    return {"documents": counts.documents, "tokens": counts.tokens, "dropped": sum(counts.dropped.values()), **causes}


def metadata(artifact: Artifact[Any], run: Run, runs: Runs | None, inputs: Artifacts | None = None) -> Metadata:
    node, shown = artifact.node, _describe(artifact.value, artifact.node.key, run)
    if node.key == "corpus" and inputs:
        folder = artifact.content.folder
        shown = ({"report": dg.MetadataValue.url(url)} if (url := report_url(run.home, folder)) else {}) | shown
        shown |= {"release": release.version} if (release := release_used(inputs)) else {}
        shown |= {"path": dg.MetadataValue.path(str(place_of(folder)))}
    for parent in inputs.values() if inputs and node.source else ():
        shown = {"revision": parent.content.version} | shown
    if runs and (node.tokenizer or node.group in ("release", "corpus")):
        shown["MLflow run"] = dg.MetadataValue.url(runs.url(node.tokenizer))
    if runs and node.key == "selection":
        shown["compare in MLflow"] = dg.MetadataValue.url(runs.comparison_url)
    return {name: _rounded(value) for name, value in shown.items()} | {"reused": artifact.content.reused}


def figures_behind(judged: Artifact[Any], run: Run) -> Metadata:
    """What is shown with the result of a check."""
    return metadata(judged, run, None) if isinstance(judged.value, LeakageAudit) else {}
