"""What is printed of a corpus."""

from scholartok_assets.cli.common import say, table
from scholartok_assets.corpus.inspect.advice import warnings_of
from scholartok_assets.corpus.manifest import RARE, REPORT, CorpusManifest
from scholartok_assets.corpus.mix.histogram import lengths_table
from scholartok_assets.corpus.mix.shares import shares_table, unused_table
from scholartok_assets.sources.drops import total_drops
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.text import named_counts, some_of


def show_corpus(folder: Place, manifest: CorpusManifest) -> None:
    table(
        ("Split", "Documents", "Tokens"),
        [(name, tally.num_samples, tally.num_tokens) for name, tally in manifest.splits.items()],
    )
    if len(manifest.sources) > 1 or any(share.budget for share in manifest.sources.values()):
        table(*shares_table(manifest.sources))
    shared_out = sum(share.budget or 0 for share in manifest.sources.values())
    if manifest.token_budget and shared_out < manifest.token_budget:
        say(f"The budget was shrunk from {manifest.token_budget:,} to {shared_out:,} tokens, for lack of text.")
    if heads := [name for name, share in manifest.sources.items() if share.from_beginning]:
        say(
            f"Remote files of {some_of(heads)} cannot be entered in the middle, so only their beginnings were read. "
            "For a sample of all their text, download them."
        )
    if manifest.packing or manifest.learned_percent:
        table(*lengths_table(manifest.lengths), left=0)
    header, unused = unused_table(manifest.sources)
    if unused:
        table(header, unused, left=2)
    if forgotten := sum(share.forgotten_thoughts for share in manifest.sources.values()):
        say(f"The chat template forgets {forgotten:,} thoughts of earlier turns, as it does when the model is served.")
    if manifest.learned_percent:
        say(f"Learned: {manifest.learned_percent:.1f}% of the tokens")
    for name, packed in manifest.packing.items():
        cut = (
            f"; {packed.too_long - packed.dropped:,} conversations were truncated"
            if packed.too_long > packed.dropped
            else ""
        )
        lost = f"; {packed.tokens_left_out:,} tokens are left out" if packed.tokens_left_out else ""
        say(f"Packed {name}: {packed.rows:,} rows, {packed.fill_percent:.2f}% full{cut}{lost}")
    if dropped := total_drops(subset.dropped for subset in manifest.subsets.values()):
        say(f"Dropped rows: {named_counts(dropped)}")
    for name, count in manifest.leftover_tokens.items():
        say(f"Left after the last row of {name}: {count:,} tokens")
    for tokenizer in manifest.tokenizers:
        ending = "no EOS" if tokenizer.eos is None else f"EOS is {tokenizer.eos} ({tokenizer.roles['eos']})"
        origin = f" of {tokenizer.release}" if tokenizer.release else ""
        say(
            f"Tokenizer {tokenizer.name}{origin}: {tokenizer.size:,} entries, {ending}, "
            f"encoded by {manifest.encoders[tokenizer.name]}"
        )
        if (rare := manifest.rare_tokens.get(tokenizer.name)) and (rare.never or rare.hardly):
            say(f"Of those, {rare.never:,} are never trained on, and {rare.hardly:,} more under {RARE} times")
    for warning in warnings_of(manifest):
        say(f"Warning: {warning}")
    if (folder / REPORT).exists():
        say(f"Report   {folder / REPORT}")
    say(f"Corpus   {folder}")
