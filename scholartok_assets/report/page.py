"""`report.html`: one file, with no script and no request."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Template

from scholartok_assets.evaluation.audit import RARE
from scholartok_assets.evaluation.drift import Drift
from scholartok_assets.evaluation.evidence import Evidence
from scholartok_assets.evaluation.intervals import Comparison, Saving
from scholartok_assets.evaluation.leakage import Leakage
from scholartok_assets.evaluation.metrics import Evaluation
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.recipe.addresses import is_commit
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.report import plots
from scholartok_assets.report.environment import report_environment
from scholartok_assets.sampling.mixture import SourceCounts
from scholartok_assets.training.patterns import Pattern
from scholartok_assets.util.text import numbered_runs, size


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
    origins: Mapping[str, str] = field(default_factory=dict)  # of outside tokenizers: OWNER/NAME@COMMIT, or a path


@dataclass(frozen=True)
class Identity:
    """Which release a report is of, and what it was made of."""

    version: str
    recipe: Recipe
    revisions: Mapping[str, str]
    pattern: str | None  # None where it is the base's

    @property
    def pattern_name(self) -> str | None:
        return named.written if self.pattern and (named := Pattern.of(self.pattern)).is_named else None


def saving_text(saving: Saving) -> str:
    interval = saving.saving_interval_percent
    return f"{saving.saving_percent:.2f}%" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def _shortened(tokens: Sequence[str]) -> list[str]:
    return [run for _, run in numbered_runs(dict(enumerate(tokens)))]


@functools.cache
def _template() -> Template:
    environment = report_environment(__package__)
    environment.filters |= {"saving": saving_text, "shortened": _shortened}
    environment.tests["pinned"] = lambda origin: is_commit(origin.partition("@")[2])
    return environment.get_template("report.html.jinja")


def signed(page: bytes) -> bytes:
    """With a last line by which we know that the file is ours, and that nobody has edited it."""
    return page + b"\n<!-- %s -->\n" % hashlib.sha256(page).hexdigest().encode()


def is_signed(content: bytes) -> bool:
    return content == signed(content.rpartition(b"\n<!-- ")[0])


def render(findings: Findings, release: Identity | None = None) -> str:
    helpers = {"plots": plots, "rare": RARE, "count": "{:,}".format, "size": size}
    return _template().render(vars(findings), release=release, **helpers)
