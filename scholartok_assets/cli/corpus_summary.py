"""What is printed of a corpus."""

from collections import Counter
from pathlib import Path

from scholartok_assets.cli.common import say, table
from scholartok_assets.corpus.manifest import CorpusManifest


def show_corpus(folder: Path, manifest: CorpusManifest) -> None:
    table(
        ("Split", "Documents", "Tokens"),
        [(name, tally.num_samples, tally.num_tokens) for name, tally in manifest.splits.items()],
    )
    if any(share.weight_percent for share in manifest.sources.values()):
        rows = [
            (n, s.tokens, s.budget or "all", f"{s.share_percent:.2f}%", f"{s.weight_percent:g}%")
            for n, s in manifest.sources.items()
        ]
        table(("Source", "Training tokens", "Budget", "Share", "Weight"), rows)
    dropped = sum((Counter(subset.dropped) for subset in manifest.subsets.values()), Counter[str]())
    if dropped:
        say("Dropped rows: " + ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()))
    for name, count in manifest.leftover_tokens.items():
        say(f"Left after the last row of {name}: {count:,} tokens")
    say(f"Corpus   {folder}")
