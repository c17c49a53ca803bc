"""`report.html`: one file, with no script and no request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined

from scholartok_assets.evaluation.audit import RARE
from scholartok_assets.evaluation.drift import Drift
from scholartok_assets.evaluation.evidence import Evidence
from scholartok_assets.evaluation.intervals import Comparison, Saving
from scholartok_assets.evaluation.leakage import Leakage
from scholartok_assets.evaluation.metrics import Evaluation
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.report import plots
from scholartok_assets.sampling.mixture import SourceCounts
from scholartok_assets.text import printable, size


@dataclass(frozen=True)
class Findings:
    """Everything that a report shows. A comparison of outside tokenizers has no selection, and no sources' counts."""

    title: str
    evaluation: Evaluation
    evidence: Evidence
    comparisons: Sequence[Comparison]
    selection: Selection | None = None
    leakage: Leakage | None = None
    counts: Mapping[str, SourceCounts] = field(default_factory=dict)
    synthetic_percent: float = 0.0
    drift: Drift | None = None


@dataclass(frozen=True)
class Identity:
    """Which release a report is of, and what it was made of."""

    version: str
    recipe: Recipe
    revisions: Mapping[str, str]
    pattern: str


def saving_text(saving: Saving) -> str:
    interval = saving.saving_interval_percent
    return f"{saving.saving_percent:.2f}%" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def render(findings: Findings, release: Identity | None = None) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.2f}%".format, "size": size, "saving": saving_text}
    template = environment.get_template("report.html.jinja")
    return template.render(vars(findings), release=release, plots=plots, rare=RARE, count="{:,}".format, size=size)
