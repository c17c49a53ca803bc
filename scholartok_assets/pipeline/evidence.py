"""Gathering what the report shows beyond the counts."""

from collections.abc import Iterable

from scholartok_assets.encoding import load_tokenizer
from scholartok_assets.evaluation.audit import Audit, Usage, audit, prompt_mismatch, training_usage
from scholartok_assets.evaluation.cost import costs
from scholartok_assets.evaluation.curves import Point, size_curve
from scholartok_assets.evaluation.evidence import Evidence
from scholartok_assets.evaluation.passages import passages
from scholartok_assets.pipeline.build import Build
from scholartok_assets.pipeline.data import Data
from scholartok_assets.store import Step
from scholartok_assets.training.fit import cut_to_size

EVIDENCE = Step("evidence", 1)


def _by_size(build: Build, data: Data) -> list[Point]:
    """Held-out tokens at each size, for a fit to this data."""
    sizes, specials, fitted = build.recipe.vocab_sizes, build.recipe.special_tokens, build.fit_on(data)
    largest = cut_to_size(build.store, fitted, "", max(sizes), specials)
    encoded = build.encode(largest.file, largest.size)
    return size_curve(encoded.tokens.ids, fitted.merges, len(specials), sizes)


def _by_setting(build: Build, key: str, values: Iterable[int]) -> dict[str, list[Point]]:
    """Each size's tokens on this run's held-out text, when the training text is drawn under other values of one key."""
    lines: dict[str, list[Point]] = {}
    for value in sorted({*values, getattr(build.recipe, key)}) if values else ():
        data = Data(build.recipe.model_copy(update={key: value}), build.store, {}, dict(build.data.pins))
        for point in _by_size(build, data):
            if point.at in build.recipe.vocab_sizes:
                lines.setdefault(str(point.at), []).append(Point(at=value, tokens=point.tokens))
    return lines


def _audits(build: Build) -> dict[str, Audit]:
    """The training text is encoded once for each fit, with its largest candidate."""
    usage: dict[str, Usage] = {}
    audits = {}
    for candidate in sorted(build.candidates.values(), key=lambda candidate: -candidate.size):
        content, fitted = build.tokenizer(candidate.name).read(), candidate.fit
        if fitted.result.key not in usage:
            usage[fitted.result.key] = training_usage(
                content, fitted.merges, len(build.recipe.special_tokens), build.data.split("train")
            )
        mismatch = prompt_mismatch(build.held_out.texts, build.encoded(candidate.name))
        audits[candidate.name] = audit(load_tokenizer(content), fitted.merges, usage[fitted.result.key], mismatch)
    return {name: audits[name] for name in build.recipe.candidates}


def gather_evidence(build: Build) -> Evidence:
    recipe, evaluation = build.recipe, build.evaluation
    lossless = {name: (evaluation.candidates | evaluation.baselines)[name] for name in build.lossless}
    priced = Evidence(model=recipe.model, cost=costs(recipe.model, lossless))
    if not recipe.report.enabled:
        return priced

    def gather() -> Evidence:
        shown = {name: load_tokenizer(build.tokenizer(name).read()) for name in lossless if recipe.report.passages}
        return Evidence(
            model=recipe.model,
            cost={},
            audit=_audits(build),
            by_vocab_size=_by_size(build, build.data),
            by_training_bytes=_by_setting(build, "training_utf8_bytes", recipe.curves.training_bytes),
            by_seed=_by_setting(build, "seed", recipe.curves.seeds),
            passages=passages(build.held_out, shown) if shown else [],
        )

    inputs = (
        build.data.mixed.key,
        [(n, build.tokenizer(n).digest) for n in lossless],
        recipe.curves,
        recipe.report,
        recipe.trainer,
    )
    return build.store.record(EVIDENCE, inputs, Evidence, gather).model_copy(
        update={"model": priced.model, "cost": priced.cost}
    )
