"""What a new user sees first: the main job's page, whose description gives the flow and the decision."""

import os
import textwrap
from contextlib import suppress

from scholartok_assets.defs.names import Names
from scholartok_assets.defs.show import report_url
from scholartok_assets.home import Home
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow
from scholartok_assets.release.promote import standing
from scholartok_assets.text import markdown, size

LOCATION = "scholartok"
# Set by `scholartok ui`, which reloads the definitions when a link moves. Anywhere else a decision would go stale.
LIVE = "SCHOLARTOK_LIVE_DESCRIPTIONS"


def landing_url(names: Names, home: Home) -> str:
    job = names.of("corpus" if names.recipe.corpus else "release")
    return f"{home.address('dagster')}/locations/{LOCATION}/jobs/{job}"


def _flow(names: Names, *, with_corpus: bool) -> list[str]:
    recipe = names.recipe
    sources = textwrap.shorten(", ".join(recipe.weights), 200, placeholder=" and more")
    stages = [
        f"**Sources**: look up the files of {markdown(sources)}.",
        "**Samples**: read as much of each source as its weight asks for.",
        f"**Splits**: {size(recipe.training_utf8_bytes)} to train on, {size(recipe.validation_utf8_bytes)} held out.",
        f"**Tokenizers**: train the candidates {markdown(', '.join(recipe.candidates))}.",
        "**Metrics**: measure each on the held-out text.",
        "**Release**: select one by the recipe's rule, and freeze it with a report.",
        *["**Corpus**: tokenize the whole sources with it."] * with_corpus,
    ]
    listed = "\n".join(f"{number}. {words}" for number, words in enumerate(stages, 1))
    return ["### The flow", listed, "[See the whole graph](/asset-groups)"]


def _decision(names: Names, home: Home) -> list[str]:
    if not (latest := follow(home.releases(names.recipe.id) / "latest")):
        return ["### The decision", "There is none yet. Click **Materialize all**, and reload this page after the run."]
    release, jobs = StoredRelease(latest), f"/locations/{LOCATION}/jobs"
    lines = [f"### Use {markdown(release.selection.selected)}", markdown(release.selection.reason)]
    lines += [markdown(release.drift.verdict)] if release.drift else []
    told = standing(release, adopt_with="promote it.").replace("`", "")
    lines.append(f"The latest release is {latest.name}. {markdown(told)}")
    links = {
        "Read the report": report_url(release),
        "See the release": f"/assets/{names.prefix}/release",
        "Promote a release": not release.ledger.newer_pins and f"{jobs}/{names.of('promote')}/playground",
    }
    return [*lines, " · ".join(f"[{words}]({url})" for words, url in links.items() if url)]


def describe_job(names: Names, home: Home, *, with_corpus: bool) -> str:
    aim = "From the sources to a release" + (", and on to the corpus." if with_corpus else ".")
    decision = []
    with suppress(OSError, ValueError):  # a damaged release must not keep the definitions from loading
        decision = _decision(names, home) if os.environ.get(LIVE) else []
    return "\n\n".join([aim, *decision, *_flow(names, with_corpus=with_corpus)])
