"""What a source that cannot fill its quota is told."""

from collections.abc import Mapping

from scholartok_assets.errors import InputError
from scholartok_assets.sampling.quotas import SLACK
from scholartok_assets.sampling.sample import Sample
from scholartok_assets.sampling.split import SPLITS, Split
from scholartok_assets.text import named_counts


def _too_little(name: str, split: Split, found: int, quota: int, sample: Sample) -> str:
    duplicates = sample.bytes[split] - found
    end = "stopped at `max_scanned_documents_per_source`" if sample.stopped == "limit" else "read every file"
    return (
        f"Source {name} cannot fill its {split} quota: found {found:,} of {quota:,} bytes"
        + (f" ({duplicates:,} more were duplicates)" if duplicates > 0 else "")
        + f". The scan {end}, {sample.scanned:,} rows; dropped: {named_counts(sample.drops)}."
    )


def _nothing(name: str, split: Split, sample: Sample) -> str:
    return (
        f"Source {name} has no text for its {split} quota: found 0 bytes in {sample.scanned:,} rows; dropped: "
        f"{named_counts(sample.drops)}. "
        "Documents are split by parent, and one parent in ten is held out, so a source needs a few dozen. "
        "Add documents, name a finer `parent_field`, or cut large text files into several: split -C 20k FILE part-"
    )


def no_text(split: Split, samples: Mapping[str, Sample]) -> InputError:
    return InputError("\n".join(_nothing(name, split, sample) for name, sample in samples.items()))


def shortfall(
    split: Split, found: Mapping[str, int], quotas: Mapping[str, int], samples: Mapping[str, Sample]
) -> InputError:
    """`found` has the bytes of each source that is short."""
    total = "training_utf8_bytes" if split == "train" else "validation_utf8_bytes"
    lines = [_too_little(name, split, count, quotas[name], samples[name]) for name, count in found.items()]
    lines += [_nothing(name, split, samples[name]) for name, count in found.items() if not count]
    ways_out = (
        f"Ways out: lower `{total}` or the source's `weight_percent`; add `files`; raise `max_chunks_per_document` or "
        "`max_scanned_documents_per_source`; or set `on_shortfall: shrink` to scale every quota down alike. "
        "Then materialize the source's sample again."
    )
    return InputError("\n".join([*lines, ways_out]))


def require_enough(name: str, sample: Sample, *, may_shrink: bool) -> None:
    """Refuse a sample that no mixture could use."""
    for split in SPLITS:
        found, quota = sample.bytes[split], sample.settings.quotas[split]
        if found < quota - SLACK and not may_shrink:
            raise shortfall(split, {name: found}, {name: quota}, {name: sample})
        if found < quota - SLACK and not found:
            raise no_text(split, {name: sample})
