"""What a run's artifacts are, in MLflow's terms."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from scholartok_assets.corpus.folders import report_url
from scholartok_assets.corpus.inspect.advice import warnings_of
from scholartok_assets.corpus.manifest import REPORT
from scholartok_assets.corpus.mix_file import MIX
from scholartok_assets.evaluation.drift import Change
from scholartok_assets.evaluation.intervals import Comparison
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.pipeline.graph import Artifacts, Node, Run
from scholartok_assets.pipeline.steps.base import base_nodes, fetch_base
from scholartok_assets.pipeline.steps.baselines import Baseline, baseline_file_nodes, fetch_baseline
from scholartok_assets.pipeline.steps.chat import fetch_template, template_nodes
from scholartok_assets.pipeline.steps.metrics import measurement
from scholartok_assets.pipeline.steps.mixture import mixture
from scholartok_assets.pipeline.steps.provenance import recipe_used
from scholartok_assets.pipeline.steps.release import as_released
from scholartok_assets.pipeline.steps.sources import observe
from scholartok_assets.pipeline.steps.vocabularies import vocabulary
from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.recipe.portable import NOT_IN_A_RELEASE
from scholartok_assets.recipe.schema import Recipe, Source, mix_sources
from scholartok_assets.release.checksums import read_manifest
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.tracking.entries import Dataset, Entry, Purpose, RunEntry
from scholartok_assets.tracking.tracker import Runs, Tracker
from scholartok_assets.training.base import Base
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest
from scholartok_assets.util.text import markdown, slugs

log = logging.getLogger("scholartok")


def experiment_name(recipe: Recipe) -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or recipe.id


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Nested values by dotted names, in the few symbols that MLflow takes."""
    value = value.model_dump() if isinstance(value, BaseModel) else value
    if isinstance(value, Mapping):
        for key, name in slugs(value).items():
            yield from _leaves(value[key], f"{path}.{name}" if path else name)
    elif path.endswith("interval_percent") and isinstance(value, tuple):
        yield from zip((f"{path}.low", f"{path}.high"), value, strict=True)
    else:
        yield path[:250], value


def as_metrics(values: Mapping[str, object]) -> dict[str, float]:
    return {name: v for name, v in _leaves(values) if isinstance(v, int | float) and "format_version" not in name}


def as_params(settings: Mapping[str, object]) -> dict[str, str]:
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in _leaves(settings) if v not in (None, [])}


def _params(recipe: Recipe, pins: Mapping[str, Pin]) -> dict[str, str]:
    settings = recipe.as_data(without=NOT_IN_A_RELEASE)
    settings["sources"] = {
        s["name"]: s | {"name": None, "revision": pins[s["name"]].revision} for s in settings["sources"]
    }
    return as_params(settings)


def _dataset(source: Source, pin: Pin) -> Dataset:
    local = {"uri": source.path or f"installed {source.installed}"}
    place = {"path": source.repo, "revision": pin.revision} if source.repo else local
    kind = "hugging_face" if source.repo else urlsplit(local["uri"]).scheme if is_url(local["uri"]) else "local"
    return Dataset(name=source.name, digest=pin.revision[:12], source_type=kind, source=json.dumps(place))


def _by_pair(comparisons: list[Comparison]) -> dict[str, Comparison]:
    return {f"{comparison.challenger}_vs_{comparison.incumbent}": comparison for comparison in comparisons}


def _value(graph: Artifacts, key: str) -> Any:
    return graph[key].value if key in graph else None


def _parent(graph: Artifacts, common: RunEntry) -> RunEntry:
    selection, evidence, audit, release = (
        _value(graph, key) for key in ("selection", "evidence", "leakage", "release")
    )
    figures: dict[str, object] = {"sources": graph.one(mixture).sources}
    tags, lines, files = dict[str, str](), {}, []
    if selection:
        tags |= {"selected": selection.selected, "rule_selected": selection.rule_selected}
        tags |= {"because": selection.rule.because} if selection.rule.because else {}
        figures["selected"] = dict(graph.of(measurement)[selection.selected].measures, sources=None, checks=None)
        figures["decision_holds_percent"] = selection.decision_holds_percent
        figures["comparisons"] = _by_pair([*selection.comparisons, *selection.others])
    if evidence:
        lines["vocab_size"] = evidence.by_vocab_size
        lines |= {f"training_bytes.{name}": line for name, line in evidence.by_training_bytes.items()}
        lines |= {f"seed.{name}": line for name, line in evidence.by_seed.items()}
    if audit:
        figures["leakage"] = dict(
            audit.found,
            pairs={f"{pair.held_out_source}_in_{pair.training_source}": pair for pair in audit.found.pairs},
            comparisons_without_leaks=_by_pair(audit.found.comparisons_without_leaks),
        )
    if release:
        files = [str(release.folder)]
        figures["synthetic_percent"] = read_manifest(release.folder)["synthetic_percent"]
        if drift := release.drift:
            figures["drift"], tags["drift"] = {drift.frozen_version: drift}, drift.verdict
    curves = {f"tokens_by_{name}": [(point.at % 2**63, point.tokens) for point in line] for name, line in lines.items()}
    own = {"metrics": as_metrics(figures), "curves": curves, "tags": common.tags | tags, "files": files}
    return RunEntry.model_validate(dict(common, **own, files_key=f"{release.version}/" if release else ""))


def _child(graph: Artifacts, common: RunEntry, name: str) -> RunEntry:
    selection, evidence, candidates = _value(graph, "selection"), _value(graph, "evidence"), graph.of(vocabulary)
    file = (candidates.get(name) or graph.of(fetch_baseline)[name]).file
    figures: dict[str, object] = {}
    params, tags = {"tokenizer_name": name}, {"role": "candidate" if name in candidates else "baseline"}
    if measured := graph.of(measurement).get(name):
        figures |= dict(measured.measures) if measured.is_credible else {"vocab_size": measured.measures.vocab_size}
        params["vocab_size"] = str(measured.measures.vocab_size)
    if selection:
        if measured and measured.is_credible:  # the rule's own comparisons are against different tokenizers
            first = graph.of(measurement)[selection.contenders[0]].measures
            saving = Change.between(first.tokens, measured.measures.tokens).saving_percent
            figures["against"] = {selection.contenders[0]: {"saving_percent": saving}}
        tags["selected"] = str(name == selection.selected).lower()
        tags["rule_selected"] = str(name == selection.rule_selected).lower()
    if evidence:
        figures |= {"cost": evidence.cost.get(name), "audit": evidence.audit.get(name)}
        figures["bytes_per_token_in"] = {
            script: own.bytes_per_token.get(name) for script, own in evidence.scripts.items()
        }
    return RunEntry(
        key=digest(common.key, name)[:20],
        params=common.params | params,
        metrics=as_metrics(figures),
        tags=common.tags | tags,
        note=common.note,
        files=[str(file.path)],
        files_key=file.digest,
    )


def _note(selection: Selection | None, release: StoredRelease | None) -> str:
    lines, drift = [markdown(selection.reason)] if selection else [], release.drift if release else None
    lines += [markdown(f"While {drift.frozen_version} was frozen: {drift.verdict}")] if drift else []
    lines += [f"[Read the report]({release.report_url})"] if release and release.report_url else []
    return "\n\n".join(lines)


def _in_run(
    run: Run, purpose: Purpose, datasets: list[Dataset], parent: RunEntry, children: dict[str, RunEntry]
) -> Entry:
    return Entry(
        experiment=experiment_name(run.recipe),
        recipe_id=run.recipe.id,
        purpose=purpose,
        overrides=describe_overrides(run.overrides)[:120],
        dagster_run=run.id,
        ran_at=datetime.now(UTC).isoformat(),
        datasets=datasets,
        parent=parent,
        children=children,
    )


def _entry(run: Run, graph: Artifacts) -> Entry:
    graph.require_agreement((made.node for made in graph.values()), "These results")
    pins, selection, release = graph.of(observe), _value(graph, "selection"), _value(graph, "release")
    outside: list[Baseline | Base] = [*graph.of(fetch_baseline).values(), *graph.of(fetch_base).values()]
    used = recipe_used(run.recipe, Artifacts(made for key, made in graph.items() if key != "release"))
    recipe, _ = as_released(used, graph)
    apart = sorted(own.file.digest for own in outside) + (["experiment"] if run.purpose == "experiment" else [])
    apart += [template.source for template in graph.of(fetch_template).values()]
    held_out = digest([counts.validation.digest for counts in graph.one(mixture).sources.values()])
    common = RunEntry(
        key=digest(recipe.choices, [pins[source.name].fingerprint for source in recipe.sources], *apart)[:20],
        params=_params(recipe, pins),
        metrics={},
        tags={"held_out": held_out[:12]} | ({"release": release.version} if release else {}),
        note=_note(selection, release),
    )
    datasets = [_dataset(source, pins[source.name]) for source in recipe.sources]
    children = {name: _child(graph, common, name) for name in (*graph.of(vocabulary), *graph.of(measurement))}
    return _in_run(run, run.purpose, datasets, _parent(graph, common), children)


def corpus_entry(run: Run, made: Artifacts) -> Entry:
    corpus, mix = made["corpus"], run.recipe.corpus
    manifest, pins, folder = corpus.value, made.of(observe), corpus.content.folder
    assert mix
    settings = mix.model_dump(mode="json", exclude_none=True, exclude={"out", "keep_parts"})
    settings["sources"] = {own["name"]: own | {"name": None} for own in settings.get("sources", ())}
    figures: dict[str, object] = {"splits": manifest.splits, "sources": manifest.sources, "copies": manifest.copies}
    figures |= {"packing": manifest.packing, "learned_percent": manifest.learned_percent, "rare": manifest.rare_tokens}
    releases = ", ".join(dict.fromkeys(filter(None, (own.release for own in manifest.tokenizers))))
    warnings = warnings_of(manifest)
    links = [f"[Read the report]({url})"] if (url := report_url(run.home, folder)) else []
    own = RunEntry(
        key=digest(manifest.settings_key, manifest.inputs_key)[:20],
        params=as_params({"corpus": settings, "seed": run.recipe.seed}),
        metrics=as_metrics(figures),
        tags={"role": "corpus", "corpus": folder.name, "made_with": releases or "outside tokenizers"}
        | ({"validation_set": manifest.validation_set} if manifest.validation_set else {}),
        note="\n\n".join([*(f"Warning: {markdown(one.replace('`', ''))}" for one in warnings), *links]),
        files=[str(folder / name) for name in ("manifest.json", MIX, REPORT) if (folder / name).exists()],
        files_key=corpus.digest,
    )
    datasets = [_dataset(source, pins[source.name]) for source in mix_sources(run.recipe, mix)]
    return _in_run(run, "corpus", datasets, own, {})


def is_tracked(made: Artifacts) -> bool:
    """Whether these hold a tokenizer, a measurement or a decision."""
    return any(one.node.step in (vocabulary, measurement) or one.node.group == "release" for one in made.values())


def track(tracker: Tracker, run: Run, made: Artifacts) -> Runs | None:
    """Record what was made, under the recipe that it was really made with. MLflow's faults fail no run."""
    # These files tell one MLflow run from another, whether or not this run has used them.
    files: list[Node[Any]] = [*baseline_file_nodes(run.recipe).values(), *base_nodes(run.recipe).values()]
    outside = filter(made.available, [*files, *template_nodes(run.recipe)])
    try:
        graph = made.lineage_of([*(one.node for one in made.values()), *outside])
        return tracker.record(_entry(run, graph)) if graph.of(mixture) else None  # a base alone has met no data
    except InputError as error:
        log.warning("Warning: nothing was recorded in MLflow. %s", error)
        return None
