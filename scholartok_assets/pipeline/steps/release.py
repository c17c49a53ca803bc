"""The release. Its files come from its inputs, and its `recipe.json` and manifest from how those were made."""

from collections.abc import Iterable
from typing import Any

from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.evaluation.drift import Drift, measure_drift
from scholartok_assets.evaluation.metrics import Evaluation, ratio
from scholartok_assets.pipeline.graph import Artifacts, Check, Node, Run, effect
from scholartok_assets.pipeline.steps.base import fetch_base
from scholartok_assets.pipeline.steps.baselines import fetch_baseline
from scholartok_assets.pipeline.steps.chat import fetch_template
from scholartok_assets.pipeline.steps.evidence import evidence
from scholartok_assets.pipeline.steps.leakage import leakage
from scholartok_assets.pipeline.steps.metrics import measurement
from scholartok_assets.pipeline.steps.mixture import mixture
from scholartok_assets.pipeline.steps.provenance import recipe_used
from scholartok_assets.pipeline.steps.selection import selection
from scholartok_assets.pipeline.steps.sources import observe
from scholartok_assets.pipeline.steps.splits import validation
from scholartok_assets.pipeline.steps.vocabularies import vocabulary
from scholartok_assets.recipe.addresses import is_commit
from scholartok_assets.recipe.portable import portable
from scholartok_assets.recipe.schema import BASE, Recipe
from scholartok_assets.release.checksums import released_file
from scholartok_assets.release.exports import Companions
from scholartok_assets.release.freeze import freeze, require_passed
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow
from scholartok_assets.release.promote import standing
from scholartok_assets.report.page import Findings
from scholartok_assets.storage.store import Content
from scholartok_assets.util.errors import InputError

CHECKS = (
    Check(
        "frozen_still_good",
        "Warns if this release would beat `current`, the frozen tokenizer, or only the limit on one source stops it.",
        lambda made: not (made.drift and made.drift.is_warning),
        blocking=False,
        explain=lambda made: made.drift.verdict,
    ),
    Check(
        "pins_up_to_date",
        "Warns if a refresh has read newer files than the revisions in the recipe.",
        lambda made: not made.ledger.newer_pins,
        blocking=False,
        explain=standing,
    ),
)


def _companions(recipe: Recipe, graph: Artifacts) -> Companions:
    template = graph.one(fetch_template).source if recipe.chat_template else None
    return Companions.of(recipe, graph.one(fetch_base) if recipe.base else None, template)


def drift_from_current(run: Run, graph: Artifacts) -> Drift | None:
    if not (current := follow(run.home.releases(run.recipe.id) / "current")):
        return None
    decided = graph.one(selection)
    new, measured = graph.of(vocabulary)[decided.selected], graph.of(measurement)[decided.selected]
    frozen, held_out = TokenizerFile(released_file(current, "tokenizer.json")), graph.one(validation).held_out
    shipped = (path for path in current.iterdir() if path.suffix == ".jinja" or path.name == "tokenizer_config.json")
    files = _companions(recipe_used(run.recipe, graph), graph).files(new)
    same = {path.name: path.read_bytes() for path in shipped} == {
        name: text.encode() for name, text in files.items() if "/" not in name
    }
    return measure_drift(
        frozen, current.name, new.file, measured.encoded.tokens, held_out, decided.rule, same_settings=same
    )


def as_released(recipe: Recipe, graph: Artifacts) -> tuple[Recipe, dict[str, str]]:
    """The portable recipe, pinned to the sources and tokenizers that the graph holds, and where its paths are."""
    revisions = {name: pin.revision for name, pin in graph.of(observe).items()}
    pinned = {name: baseline.pinned for name, baseline in graph.of(fetch_baseline).items()}
    for base in graph.of(fetch_base).values():
        pinned[BASE] = base.pinned
    return portable(recipe, revisions, pinned)


def _findings(recipe: Recipe, resolved: Recipe, graph: Artifacts, drift: Drift | None) -> Findings:
    mixed, measured, decided = graph.one(mixture), graph.of(measurement), graph.one(selection)
    synthetic = sum(mixed.sources[source.name].train.bytes for source in recipe.sources if source.synthetic)
    return Findings(
        title=recipe.id,
        evaluation=Evaluation(
            candidates={name: own.measures for name, own in measured.items() if not own.is_baseline},
            baselines={name: own.measures for name, own in measured.items() if own.is_baseline},
        ),
        evidence=graph.one(evidence),
        comparisons=decided.others,
        selection=decided,
        leakage=graph.one(leakage).found if recipe.leakage.enabled else None,
        counts=mixed.sources,
        synthetic_percent=ratio(synthetic, mixed.bytes("train"), 100),
        drift=drift,
        origins=dict(zip(recipe.baseline_names, resolved.baselines, strict=True)),
    )


@effect(version=1, load=StoredRelease)
def release(run: Run, _: object, graph: Artifacts) -> Content:
    recipe, mixed, pins = recipe_used(run.recipe, graph), graph.one(mixture), graph.of(observe)
    for name, asked in run.revisions.items():
        if is_commit(asked) and name in pins and pins[name].revision != asked:
            raise InputError(
                f"This run is for revision {asked[:8]} of {name}, but the graph now shows {pins[name].revision[:8]}. "
                "Launch the whole run again."
            )
    measured = {name: own.measures.checks for name, own in graph.of(measurement).items() if not own.is_baseline}
    require_passed({"mixture": mixed.checks} | measured)
    resolved, origins = as_released(recipe, graph)
    findings = _findings(recipe, resolved, graph, drift_from_current(run, graph) if run.purpose == "refresh" else None)
    base = graph.one(fetch_base) if recipe.base else None
    frozen = freeze(run.home, resolved, pins, mixed, graph.of(vocabulary), base, _companions(recipe, graph), findings)
    stored, needs = StoredRelease(frozen.folder), {made.content.folder.name for made in graph.values()}
    stored.record(origins=origins, needs=needs, drift=findings.drift or stored.ledger.drift)
    return frozen


def release_node(recipe: Recipe, inputs: Iterable[Node[Any]]) -> Node[StoredRelease]:
    notes = recipe.model_dump(include={"library", "split_policy", "tokenizer", "model_target", "sampling_weight_unit"})
    sources = [(source.revision, source.synthetic, source.source_url) for source in recipe.sources]
    return Node(
        "release",
        release,
        (notes, sources, recipe.keeps_bases_context),
        {node.key: node for node in inputs},
        group="release",
        description="The selected tokenizer, frozen with its recipe, its evaluation, its report and a manifest.",
        reads_lineage=True,
        checks=CHECKS,
    )
