import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from scholartok_assets.cli.common import (
    HomeOption,
    say,
    table,
)
from scholartok_assets.cli.options import keys_among, reads_sources
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError, refuse_url


def _require_free(report: Path | None) -> None:
    from scholartok_assets.report.page import is_signed

    if report and report.is_file() and (content := report.read_bytes()) and not is_signed(content):
        raise InputError(
            f"{report} is there already, and is not a report as `compare` wrote it. Name another --report."
        )


@reads_sources
def compare(
    context: typer.Context,
    tokenizers: Annotated[
        list[str], typer.Argument(metavar="TOKENIZER...", help="Releases as ID/current, files, folders or Hub models.")
    ],
    text: Annotated[
        list[str], typer.Option(metavar="INPUT...", help="Files, folders, URLs or hf://datasets/...; each is a source.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures in the shape of evaluation.json.")] = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where to write the report. Default: comparisons/ in the home.")
    ] = None,
    max_bytes: Annotated[str, typer.Option(help="The most text to read from each input.")] = "32 MiB",
    passages: Annotated[bool, typer.Option(help="Show short passages in the report.")] = True,
    home: HomeOption = None,
) -> None:
    """Measure any tokenizers on any text, against the first. Unless you name a --split, all are read."""
    from scholartok_assets.cli.inputs import pin_all, sources_from
    from scholartok_assets.cli.summary import show_measures
    from scholartok_assets.encoding.tokenizer_files import find_tokenizer
    from scholartok_assets.pipeline.compare import compare as compare_on
    from scholartok_assets.recipe.schema import ALL_SPLITS, Source
    from scholartok_assets.recipe.tokenizer_names import short_names
    from scholartok_assets.recipe.values import byte_count
    from scholartok_assets.release.links import locate
    from scholartok_assets.report.page import render, signed
    from scholartok_assets.util.records import digest

    refuse_url(report, "Give --report a local file")
    _require_free(report)
    try:
        limit = max(byte_count(max_bytes), 1)
    except ValueError as error:
        raise InputError(f"--max-bytes: {error}.") from None
    files = {
        name: find_tokenizer(written, locate(written, Home.find(home)))
        for name, written in short_names(tokenizers, set()).items()
    }
    reading = keys_among(context, Source)
    reading["split"] = reading["split"] or ALL_SPLITS
    sources = sources_from(text, **reading)
    pins = pin_all(sources, None)
    findings = compare_on(files, pins, limit, with_passages=passages)
    measures = findings.evaluation.candidates
    if report or not as_json:
        report = report or Home.find(home).root / "comparisons" / f"{digest(findings.evaluation)[:12]}.html"
        _require_free(report)
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_bytes(signed(render(findings).encode()))
    if as_json:
        savings = [comparison.model_dump() for comparison in findings.comparisons]
        json.dump(findings.evaluation.model_dump() | {"comparisons": savings}, sys.stdout, indent=2)
        return say()
    show_measures(measures, findings.comparisons, {})
    if len(pins) > 1:
        lossless = {name: m for name, m in measures.items() if m.checks["roundtrip"]}
        rows = [(source, *(f"{m.sources[source].bytes_per_token:.3f}" for m in lossless.values())) for source in pins]
        table(("Bytes per token", *lossless), rows)
    return say(f"Report   {report}")
