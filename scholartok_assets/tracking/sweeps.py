"""A sweep in MLflow's terms: a parent run that names the winner, and a row for each variant on the common text."""

from collections.abc import Mapping, Sequence

from scholartok_assets.pipeline.sweep import Standings, Sweep
from scholartok_assets.recipe.variants import Variant
from scholartok_assets.tracking.entries import Entry, RunEntry
from scholartok_assets.tracking.records import as_metrics, as_params
from scholartok_assets.util.records import digest
from scholartok_assets.util.text import markdown, markdown_table

DECIDING = ["sweep.rank", "sweep.tokens", "sweep.vocab_size", "sweep.comparison.saving_percent"]


def _figures(standings: Standings, name: str) -> dict[str, object]:
    """Few, so that the deciding ones are in view."""
    own, saving = standings.measures[name], standings.comparisons[name].model_dump(exclude={"sources"})
    return {"tokens": own.tokens, "bytes_per_token": own.bytes_per_token, "comparison": saving}


def _row(sweep: Sweep, key: str, variant: Variant, entry: Entry) -> RunEntry:
    name, own, release = variant.name, sweep.selected.measures[variant.name], sweep.releases[variant.name]
    savings = sweep.selected.comparisons[name].sources
    figures = _figures(sweep.selected, name) | {f"at_{size}": _figures(one, name) for size, one in sweep.alike.items()}
    measures, winner = sweep.selected.measures, sweep.selected.verdict.winner
    ranking = sorted(measures, key=lambda other: (other != winner, measures[other].tokens))
    figures |= {"rank": ranking.index(name) + 1, "vocab_size": own.vocab_size}
    figures["sources"] = {
        source: {"bytes_per_token": one.bytes_per_token, "saving_percent": savings[source].saving_percent}
        for source, one in own.sources.items()
    }
    tags = {"held_out": sweep.digest, "against": sweep.first, "variant": name}
    links = [f"[Read its own report]({release.report_url})"] if release.report_url else []
    return RunEntry(
        key=digest(key, name)[:20],
        params=as_params({"set": variant.values, "selected": release.selection.selected}),
        metrics=as_metrics({"sweep": figures}),
        tags={"role": "variant", "release": release.version} | {f"sweep.{tag}": value for tag, value in tags.items()},
        note="\n\n".join([markdown(f"In this sweep, on {sweep.text}: {sweep.selected.verdict.reason}"), *links]),
        files=entry.parent.files,
        files_key=entry.parent.files_key,
        dagster_run=entry.dagster_run,
    )


def sweep_entry(sweep: Sweep, variants: Sequence[Variant], entries: Mapping[str, Entry]) -> Entry:
    """`entries` are by variant. Only the same sweep, with the same results, has the same key."""
    made = {name: release.version for name, release in sweep.releases.items()}
    key, first, winner = (
        digest(sweep.keys, list(made.items()), sweep.failed)[:20],
        entries[sweep.first],
        sweep.selected.verdict.winner,
    )
    parent = RunEntry(
        key=key,
        params=first.parent.params,
        metrics={},
        tags={"role": "sweep", "sweep.held_out": sweep.digest, "sweep.variants": "; ".join(made)}
        | {"sweep.winner": winner or "none"},
        note="\n\n".join(markdown(part) if isinstance(part, str) else markdown_table(*part) for part in sweep.told()),
    )
    rows = {
        one.name + ", winner" * (one.name == winner) + ", the recipe's" * (one is variants[0]): _row(
            sweep, key, one, entries[one.name]
        )
        for one in variants
        if one.name in made
    }
    return first.model_copy(
        update={
            "purpose": "sweep",
            "overrides": sweep.keys[:120],
            "parent": parent,
            "children": rows,
            "columns": DECIDING,
        }
    )
