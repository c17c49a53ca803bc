"""Sources, samples, the mixture and the splits."""

import dagster as dg

from scholartok_assets.defs import show
from scholartok_assets.defs.names import Names
from scholartok_assets.defs.session import Events, Session, step
from scholartok_assets.recipe.known import read_options
from scholartok_assets.sampling.sample import read_scan
from scholartok_assets.sampling.split import SPLITS
from scholartok_assets.sources.documents import Drop
from scholartok_assets.store import digest
from scholartok_assets.text import markdown


def source_specs(names: Names) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            names.key("source", names.sources[source.name]),
            group_name=names.of("sources"),
            description=markdown(source.repo or source.path or f"The {source.installed} of the installed packages"),
            kinds={"huggingface" if source.repo else "file"},
            metadata={
                "pinned revision": source.revision or "none",
                "text": read_options(source).describe_text(),
                "parent": read_options(source).describe_parent(),
                "synthetic": source.synthetic,
            },
        )
        for source in names.recipe.sources
    ]


def samples(names: Names) -> dg.AssetsDefinition:
    specs = {
        name: names.spec(
            "sample", slug, group="samples", deps=[names.key("source", slug)],
            description=f"Chunks of {markdown(name)}, for {float(100 * names.recipe.weights[name]):g}% of the bytes.",
        )
        for name, slug in names.sources.items()
    }  # fmt: skip

    @step(names, "samples", list(specs.values()))
    def assets(session: Session, context: dg.AssetExecutionContext) -> Events:
        data = session.build.data
        for name, sample in data.samples(
            name for name, spec in specs.items() if spec.key in context.selected_asset_keys
        ):
            scan, pin, source = read_scan(sample.folder), data.pin(name), names.key("source", names.sources[name])
            # Dagster takes an external asset's version from its materializations, not from observations.
            observed: dict[str, str | int] = {"revision": pin.revision, "files": len(pin.files)}
            context.log_event(
                dg.AssetMaterialization(source, metadata=observed, tags={"dagster/data_version": pin.revision})
            )
            metadata = {
                "revision": pin.revision,
                "rows scanned": scan.scanned,
                "training bytes": scan.bytes["train"],
                "held-out bytes": scan.bytes["validation"],
                "dropped": show.table(("Reason", "Rows"), scan.drops.items()),
                "parents from": ", ".join(scan.parents_from),
                **show.first_rows(sample.folder / "train.parquet", passages=data.recipe.report.passages),
                "reused": sample.reused,
            }
            # Dagster read the source's version before this step recorded it.
            lineage = {f"dagster/input_data_version/{source.to_user_string()}": pin.revision}
            yield show.result(specs[name].key, sample.key, metadata, lineage)

    return assets


def mixture(names: Names) -> dg.AssetsDefinition:
    key, every_sample = names.key("mixture"), [names.key("sample", slug) for slug in names.sources.values()]
    buckets = {
        "train": "Parents in buckets 2 to 9. Tokenizers are fitted to this text.",
        "validation": "Parents in bucket 0. Tokenizers are measured on this text, which ignores the training size.",
        "excluded": "Parents in bucket 1. They are only counted, and are the corpus's test split.",
    }
    specs = [
        names.spec(
            "mixture",
            group="splits",
            deps=every_sample,
            description="Every sample cut to its quota, without duplicates.",
        ),
        *(names.spec("split", name, group="splits", deps=[key], description=words) for name, words in buckets.items()),
    ]
    checks = {
        "quotas": "Every quota is met within three bytes.",
        "disjoint": "No parent and no chunk is in both splits.",
    }

    @step(
        names,
        "mixture",
        specs,
        [dg.AssetCheckSpec(name, asset=key, blocking=True, description=words) for name, words in checks.items()],
    )
    def assets(session: Session, _: dg.AssetExecutionContext) -> Events:
        data = session.build.data
        accounts = data.mixture.sources
        rows = [(name, a.scanned, a.used, a.train.bytes, a.validation.bytes) for name, a in accounts.items()]
        table = show.table(("Source", "Rows scanned", "Rows used", "Training bytes", "Held-out bytes"), rows)
        yield show.result(
            key,
            data.mixed.key,
            {"sources": table, "notices": " ".join(data.notices) or "none", "reused": data.mixed.reused},
        )
        yield from (
            dg.AssetCheckResult(asset_key=key, check_name=name, passed=passed)
            for name, passed in data.mixture.checks.items()
        )
        for split in SPLITS:
            parts = {name: account.of(split) for name, account in accounts.items()}
            metadata = {
                "dagster/row_count": sum(part.chunks for part in parts.values()),
                "bytes": data.mixture.bytes(split),
                "sources": show.table(
                    ("Source", "Quota", "Bytes", "Chunks", "Parents"),
                    [(n, p.quota, p.bytes, p.chunks, p.parents) for n, p in parts.items()],
                ),
                **show.first_rows(data.split(split), passages=data.recipe.report.passages),
                "path": dg.MetadataValue.path(data.split(split)),
            }
            yield show.result(names.key("split", split), data.mixture.digest(split), metadata)
        excluded = {name: account.drops.get(Drop.EXCLUDED, 0) for name, account in accounts.items()}
        counts = {"documents": sum(excluded.values()), "sources": show.table(("Source", "Documents"), excluded.items())}
        yield show.result(names.key("split", "excluded"), digest(excluded), counts)

    return assets
