"""One file, with no script and no request."""

import functools
import itertools
from collections.abc import Mapping

from jinja2 import Template

from scholartok_assets.corpus.clean.causes import COPY, HELD, NEAR_COPY
from scholartok_assets.corpus.clean.stage import Cleaning
from scholartok_assets.corpus.formats.folder import Folder
from scholartok_assets.corpus.inspect.advice import warnings_of
from scholartok_assets.corpus.inspect.usage import Token, Usage
from scholartok_assets.corpus.manifest import RARE, REPORT, CorpusManifest
from scholartok_assets.corpus.mix.histogram import lengths_table
from scholartok_assets.corpus.origins import MOST_LISTED, origins_table
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.report.funnel import funnel, in_words, packing_loses
from scholartok_assets.corpus.scratch import Claim
from scholartok_assets.corpus.write.stage import TOKEN_COUNTS
from scholartok_assets.report.environment import report_environment
from scholartok_assets.util.text import numbered_runs

TOKENS_IN_VIEW, MOST_TOKENS = 100, 2000  # of one list


def _shortened(tokens: list[Token]) -> list[str]:
    return [run for _, run in numbered_runs({token.id: token.spelling for token in sorted(tokens)})]


@functools.cache
def _template() -> Template:
    environment = report_environment(__package__)
    environment.filters |= {"in_words": in_words, "shortened": _shortened}
    environment.globals |= {"rare": RARE, "in_view": TOKENS_IN_VIEW, "most": MOST_TOKENS, "counts_file": TOKEN_COUNTS}
    return environment.get_template("corpus.html.jinja")


def write_report(
    plan: Plan, manifest: CorpusManifest, cleaning: Cleaning, usages: Mapping[str, Usage], claim: Claim
) -> None:
    sources = dict(itertools.islice(manifest.sources.items(), MOST_LISTED))
    page = _template().render(
        title=plan.title,
        plan=plan,
        corpus=manifest,
        sources=sources,
        funnels={source: funnel(manifest, source) for source in sources},
        packing_loses=packing_loses(manifest),
        cleaned_out=sum(n for cause, n in manifest.stages["cleaned"].dropped.items() if cause != HELD),
        warnings=warnings_of(manifest),
        cleaning=cleaning,
        copy_causes=(COPY, NEAR_COPY),
        usages=usages,
        lengths=lengths_table(manifest.lengths),
        origins=origins_table(manifest.origins),
    )
    Folder(claim, "").write_unlisted(REPORT, page.encode())
