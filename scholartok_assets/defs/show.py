"""Results as Dagster shows them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from scholartok_assets.sampling.chunks import read_groups
from scholartok_assets.text import markdown_table


def result(
    key: dg.AssetKey, version: str, metadata: Mapping[str, Any], tags: Mapping[str, str] | None = None
) -> dg.MaterializeResult[None]:
    return dg.MaterializeResult(asset_key=key, data_version=dg.DataVersion(version[:20]), metadata=metadata, tags=tags)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(
        markdown_table(header, ([f"{c:,}" if isinstance(c, int) else c for c in row] for row in rows))
    )


def plots(*images: str) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(
        "\n\n".join(f"![plot](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})" for svg in images)
    )


def first_rows(path: Path, *, passages: bool) -> dict[str, dg.MarkdownMetadataValue]:
    group = next(read_groups(path, columns=["parent", "text"]), None) if passages else None
    rows = group.slice(0, 5).to_pylist() if group else []
    return (
        {"first chunks": table(("Parent", "Begins"), [(row["parent"][:80], row["text"][:120]) for row in rows])}
        if rows
        else {}
    )
