"""What is printed of a release or a comparison."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from scholartok_assets.cli.common import say, table
from scholartok_assets.evaluation.drift import Drift
from scholartok_assets.evaluation.intervals import Comparison
from scholartok_assets.evaluation.metrics import Evaluation, Measures
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.report.page import saving_text
from scholartok_assets.store import read_json


def read_results(release: Path) -> tuple[Evaluation, Selection]:
    return Evaluation.model_validate(read_json(release / "evaluation.json")), Selection.model_validate(
        read_json(release / "selection.json")
    )


def show_measures(
    measures: Mapping[str, Measures], comparisons: Sequence[Comparison], notes: Mapping[str, str]
) -> None:
    savings = {c.challenger: f"{saving_text(c)} against {c.incumbent}" for c in comparisons}
    rows = [
        (name, notes.get(name, ""), m.vocab_size, m.tokens, f"{m.bytes_per_token:.3f}", savings.get(name, ""))
        if m.checks["roundtrip"]
        else (name, "loses text", m.vocab_size, m.tokens, "", "")
        for name, m in measures.items()
    ]
    table(("Tokenizer", "", "Entries", "Tokens", "Bytes/token", "Saves (95% interval)"), rows, left=2)


def show_release(release: Path, mlflow_url: str, drift: Drift | None) -> None:
    evaluation, selection = read_results(release)
    say(f"\n{selection.reason}")
    notes = dict.fromkeys(evaluation.baselines, "baseline") | {selection.selected: "selected"}
    show_measures(evaluation.candidates | evaluation.baselines, selection.comparisons + selection.others, notes)
    for warning in selection.warnings:
        say(f"Warning: {warning}")
    if (release / "leakage.json").exists() and (leakage := read_json(release / "leakage.json"))["leaked_bytes"]:
        without = leakage["selected_without_leaks"] or "nothing"
        say(
            f"{leakage['leaked_percent']:.2f}% of held-out bytes are near copies of training text; without them, "
            f"{without} is selected."
        )
    say(f"Release  {release}")
    if (release / "report.html").exists():
        say(f"Report   {release / 'report.html'}")
    say(f"MLflow   {mlflow_url} (while `scholartok ui` runs)")
    if drift:
        say(f"\n{drift.verdict}")
        rows = [(name, c.frozen_tokens, c.new_tokens, f"{c.saving_percent:.2f}%") for name, c in drift.sources.items()]
        table(("Source", "Frozen tokens", "New tokens", "New saves"), rows)
        say(
            f"`current` is still {drift.frozen_version}. To adopt this release: "
            f"scholartok promote {shlex.quote(str(release))}"
        )
    elif release.with_name("current").resolve() == release:
        say(f"Frozen   {release.with_name('current')}")
