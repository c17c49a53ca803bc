"""What is printed of a corpus."""

from pathlib import Path

from scholartok_assets.cli.common import say, table
from scholartok_assets.corpus.manifest import CorpusManifest
from scholartok_assets.corpus.scratch import total_drops
from scholartok_assets.text import named_counts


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
    if dropped := total_drops(subset.dropped for subset in manifest.subsets.values()):
        say(f"Dropped rows: {named_counts(dropped)}")
    for name, count in manifest.leftover_tokens.items():
        say(f"Left after the last row of {name}: {count:,} tokens")
    for vocabulary in manifest.tokenizers:
        ending = "no EOS" if vocabulary.eos is None else f"EOS is {vocabulary.eos} ({vocabulary.roles['eos']})"
        say(
            f"Tokenizer {vocabulary.name}: {vocabulary.size:,} entries, {ending}, "
            f"encoded by {manifest.encoders[vocabulary.name]}"
        )
    say(f"Corpus   {folder}")
