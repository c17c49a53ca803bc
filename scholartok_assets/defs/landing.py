"""What a new user sees first: the main job's page, whose description gives the flow and the decision."""

import os
from contextlib import suppress
from urllib.parse import quote, urlencode

import yaml

from scholartok_assets.defs.names import Names
from scholartok_assets.pipeline.refresh import newer_pins
from scholartok_assets.recipe.schema import CURRENT
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow
from scholartok_assets.release.promote import standing
from scholartok_assets.storage.home import Home
from scholartok_assets.util.text import markdown, size

LOCATION = "scholartok"
# Set by `scholartok ui`, which reloads the definitions when a link moves. Anywhere else a decision would go stale.
LIVE = "SCHOLARTOK_LIVE_DESCRIPTIONS"


def landing_url(names: Names, home: Home) -> str:
    job = names.of("corpus" if names.recipe.corpus else "release")
    return f"{home.address('dagster')}/locations/{LOCATION}/jobs/{job}"


def _flow(names: Names, *, with_corpus: bool) -> str:
    recipe = names.recipe
    frozen = recipe.corpus and CURRENT in recipe.corpus.tokenizers
    stages = [
        f"**Sources** ({len(recipe.sources)})",
        "a **sample** of each",
        f"**splits** ({size(recipe.training_utf8_bytes)} to train on, {size(recipe.validation_utf8_bytes)} held out)",
        f"**tokenizers** ({markdown(', '.join(recipe.candidates))})",
        "their **metrics** on the held-out text",
        f"a **release** of the one that {'the recipe chooses' if recipe.selection.choose else 'the rule selects'}",
        *([f"the **corpus**, tokenized with {'the frozen one' if frozen else 'it'}"] if with_corpus else []),
    ]
    return f"The flow: {' → '.join(stages)}. [See the whole graph](/asset-groups)"


def _decision(names: Names, home: Home) -> list[str]:
    if not (latest := follow(home.releases(names.recipe.id) / "latest")):
        return ["### The decision", "There is none yet. Click **Materialize all**, and reload this page after the run."]
    release, jobs = StoredRelease(latest), f"/locations/{LOCATION}/jobs"
    config = {"ops": {names.of("adopt"): {"config": {"version": release.version}}}}
    query = urlencode({"config": yaml.safe_dump(config)}, quote_via=quote)
    links = {
        "Read the report": release.report_url,
        "See the asset": f"/assets/{names.prefix}/release",
        "Promote a release": not release.ledger.newer_pins and f"{jobs}/{names.of('promote')}/playground/setup?{query}",
    }
    told = standing(release, adopt_with="promote it.").replace("`", "")
    if newer_pins(home, names.recipe, {}) and not release.ledger.newer_pins:
        told += " The recipe's pins are behind it: until you update them, Materialize all makes an older release."
    return [
        f"### Use {markdown(release.selection.selected)}",
        markdown(release.selection.reason),
        " · ".join(f"[{words}]({url})" for words, url in links.items() if url),
        markdown(f"The latest release is {latest.name}. {told} {release.drift.verdict if release.drift else ''}"),
    ]


def describe_job(names: Names, home: Home, *, with_corpus: bool) -> str:
    """Short, since Dagster folds away the end of a long description."""
    decision = []
    with suppress(OSError, ValueError):  # a damaged release must not keep the definitions from loading
        decision = _decision(names, home) if os.environ.get(LIVE) else []
    return "\n\n".join([_flow(names, with_corpus=with_corpus), *decision])
