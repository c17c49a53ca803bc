"""The end of a run: the release, its links, and how it compares with the frozen one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scholartok_assets.encoding import load_tokenizer
from scholartok_assets.evaluation.drift import Drift, drift
from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.metrics import ratio
from scholartok_assets.pipeline.build import Build, baseline_names
from scholartok_assets.pipeline.evidence import gather_evidence
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.release.freeze import freeze, require_passed
from scholartok_assets.release.links import adopt_first, current_of, point
from scholartok_assets.report.page import Findings
from scholartok_assets.sources.tokenizer_files import TokenizerFile
from scholartok_assets.store import FORMAT_VERSION, read_json, write_json

Purpose = Literal["run", "refresh", "sweep"]


@dataclass(frozen=True)
class Published:
    folder: Path
    findings: Findings
    drift: Drift | None  # None if this release is `current`, or there is none


def resolve(build: Build) -> tuple[Recipe, dict[str, str]]:
    """The recipe with commits for branches and no path of this machine, and where its paths are on this machine."""
    recipe = build.recipe
    origins: dict[str, str] = {}

    def portable(written: str) -> str:
        path, place = Path(written), str(recipe.locate(written))
        short = Path(*path.parts[-2 if path.name == "tokenizer.json" else -1 :]).as_posix().lstrip("/")
        name = short if path.is_absolute() or written.startswith("~") else written
        name = name if origins.get(name, place) == place else f"{len(origins)}/{name}"
        origins[name] = place
        return name

    sources = tuple(
        source.model_copy(
            update={"revision": pin.revision if source.repo else None, "path": source.path and portable(source.path)}
        )
        for source, pin in zip(recipe.sources, build.data.pins.values(), strict=True)
    )
    baselines = tuple(
        build.baselines[name].pinned or portable(written) for name, written in baseline_names(recipe).items()
    )
    corpus = recipe.corpus
    if corpus:
        own = {"selected", *recipe.candidates}
        named = tuple(
            name if name in own or not recipe.locate(name).exists() else portable(name) for name in corpus.tokenizers
        )
        corpus = corpus.model_copy(update={"tokenizers": named})
    return recipe.model_copy(update={"sources": sources, "baselines": baselines, "corpus": corpus}), origins


def _drift(build: Build, current: Path) -> Drift:
    selected = build.selection.selected
    frozen, new = TokenizerFile(current / "tokenizer.json"), build.tokenizer(selected)
    old_words, new_words = (load_tokenizer(file.read(), str(file.path)).get_vocab().keys() for file in (frozen, new))
    counts = {
        "frozen": build.encode(frozen, len(old_words)).tokens.lengths,
        "new": build.encoded(selected).tokens.lengths,
    }
    bootstrap = Bootstrap.of(build.held_out.chunks, counts, build.recipe.seed, resamples=1)
    return drift(bootstrap, old_words, new_words, current.name, build.recipe.selection)


def publish(build: Build, purpose: Purpose = "run") -> Published:
    """A refresh never moves `current`, and a sweep moves neither link."""
    recipe, mixture = build.recipe, build.data.mixture
    require_passed({"mixture": mixture.checks} | {name: m.checks for name, m in build.evaluation.candidates.items()})
    synthetic = sum(mixture.sources[source.name].train.bytes for source in recipe.sources if source.synthetic)
    findings = Findings(
        title=recipe.id,
        evaluation=build.evaluation,
        evidence=gather_evidence(build),
        comparisons=build.selection.others,
        selection=build.selection,
        leakage=build.leakage if recipe.leakage.enabled else None,
        counts=mixture.sources,
        synthetic_percent=ratio(synthetic, mixture.bytes("train"), 100),
    )
    resolved, origins = resolve(build)
    folder = freeze(
        build.home, resolved, build.data.pins, build.data.mixed.folder, build.candidates, build.selection, findings
    )

    ledger = build.home.ledger(recipe.id, folder.name)
    ledger.parent.mkdir(parents=True, exist_ok=True)
    needs = build.store.used.union(read_json(ledger)["needs"] if ledger.exists() else ())
    write_json(ledger, {"format_version": FORMAT_VERSION, "origins": origins, "needs": sorted(needs)})
    if purpose == "run":
        adopt_first(folder)
    if purpose != "sweep":
        point("latest", folder)
    current = current_of(folder)
    return Published(folder, findings, _drift(build, current) if current and current != folder.resolve() else None)
