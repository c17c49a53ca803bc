"""What a build and its release are, in MLflow's terms."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from scholartok_assets.evaluation.intervals import Comparison
from scholartok_assets.pipeline.build import Build
from scholartok_assets.pipeline.publish import Published, resolve
from scholartok_assets.recipe.overrides import describe_overrides
from scholartok_assets.store import digest
from scholartok_assets.text import markdown, slugs
from scholartok_assets.tracking.tracker import Runs, Tracker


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


def _metrics(values: Mapping[str, object]) -> list[tuple[str, float, int]]:
    return [
        (name, float(v), 0)
        for name, v in _leaves(values)
        if isinstance(v, int | float) and not name.endswith("format_version")
    ]


def _params(values: Mapping[str, object]) -> dict[str, str]:
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in _leaves(values) if v not in (None, [], ())}


def _by_pair(comparisons: list[Comparison]) -> dict[str, Comparison]:
    return {f"{comparison.challenger}_vs_{comparison.incumbent}": comparison for comparison in comparisons}


def _dagster_url(build: Build, dagster_run: str) -> str:
    return f"{build.home.address('dagster')}/runs/{dagster_run}"


def open_runs(tracker: Tracker, build: Build, overrides: Mapping[str, Any], dagster_run: str) -> Runs:
    key = digest(resolve(build)[0], [pin.fingerprint for pin in build.data.pins.values()])[:20]
    variant = describe_overrides(overrides)[:120] or key[:6]
    children = {
        name: (digest(key, name)[:20], f"{name} ({variant})") for name in [*build.recipe.candidates, *build.baselines]
    }
    url = _dagster_url(build, dagster_run)
    tags = {
        "dagster.run_id": dagster_run,
        "dagster.run_url": url,
        "mlflow.note.content": f"[Open the Dagster run]({url})",
    }
    return Runs(
        **tracker.call(
            "open",
            experiment=build.recipe.id,
            key=key,
            name=f"{build.recipe.id} {variant}",
            tags=tags,
            children=children,
        )
    )


def log_release(tracker: Tracker, runs: Runs, build: Build, published: Published, dagster_run: str) -> None:
    findings, selection, folder = published.findings, build.selection, published.folder
    evidence, leakage = findings.evidence, findings.leakage
    settings = resolve(build)[0].as_data()
    settings["sources"] = {
        s.pop("name"): s | {"revision": pin.revision}
        for s, pin in zip(settings["sources"], build.data.pins.values(), strict=True)
    }
    params = _params(settings)
    url = _dagster_url(build, dagster_run)
    tags = {
        "release": folder.name,
        "mlflow.note.content": f"{markdown(selection.reason)}\n\n[Open the Dagster run]({url})",
    }
    measures = findings.evaluation.candidates | findings.evaluation.baselines
    for name, measured in measures.items():
        saving = next((c for c in (*selection.comparisons, *selection.others) if c.challenger == name), None)
        figures = {
            **dict(measured),
            "cost": evidence.cost.get(name),
            "audit": evidence.audit.get(name),
            "comparison": saving,
        }
        role = "candidate" if name in build.recipe.candidates else "baseline"
        tracker.call(
            "log",
            run=runs.children[name],
            key=folder.name,
            params=params | {"tokenizer_name": name, "vocab_size": str(measured.vocab_size)},
            metrics=_metrics(figures),
            tags=tags | {"role": role, "selected": str(name == selection.selected).lower()},
            files=[str(build.tokenizer(name).path)],
        )
    overall = {
        "selected": dict(measures[selection.selected], sources=None, checks=None),
        "decision_holds_percent": selection.decision_holds_percent,
        "comparisons": _by_pair([*selection.comparisons, *selection.others]),
        "synthetic_percent": findings.synthetic_percent,
        "sources": findings.counts,
        "drift": published.drift,
        "leakage": leakage and {
            **dict(leakage),
            "pairs": {f"{pair.held_out_source}_in_{pair.training_source}": pair for pair in leakage.pairs},
            "comparisons_without_leaks": _by_pair(leakage.comparisons_without_leaks),
        },
    }  # fmt: skip
    curves = {"vocab_size": evidence.by_vocab_size}
    curves |= {f"training_bytes.{name}": line for name, line in evidence.by_training_bytes.items()}
    curves |= {f"seed.{name}": line for name, line in evidence.by_seed.items()}
    steps = [
        (f"tokens_by_{name}", float(point.tokens), point.at % 2**63) for name, line in curves.items() for point in line
    ]
    tracker.call(
        "log",
        run=runs.parent,
        key=digest(folder.name, published.drift),
        params=params,
        metrics=_metrics(overall) + steps,
        tags=tags | {"selected": selection.selected} | ({"drift": published.drift.verdict} if published.drift else {}),
        files=[str(path) for path in sorted(folder.iterdir()) if path.is_file()],
    )
