"""What `check --sources` says of a mix."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

from tokenizers import Tokenizer

from scholartok_assets.cli.common import say, table
from scholartok_assets.corpus.inspect.forecast import BYTES_PER_TOKEN, forecast
from scholartok_assets.corpus.mix.requirements import ways_out
from scholartok_assets.recipe.known import read_options
from scholartok_assets.recipe.schema import Corpus, Source
from scholartok_assets.sampling.estimate import Estimate, estimate
from scholartok_assets.sampling.sample import SampleSettings
from scholartok_assets.sources.condition_check import require_sound_condition
from scholartok_assets.sources.discovery.pin import pin
from scholartok_assets.sources.parallel import for_each_source
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.text import size

log = logging.getLogger("scholartok")
_NO_SAMPLE = SampleSettings({}, 0, 1, 1, 0, 1, spread=False)


def show_forecast(
    mix: Corpus,
    sources: Sequence[Source],
    weights: Mapping[str, Fraction],
    locate: Callable[[str], Path],
    tokenizer: Tokenizer | int,
    out: Place,
) -> None:
    """In place of a tokenizer that is not there yet, its size."""
    named = {source.name: source for source in (*sources, *mix.benchmarks)}

    def look(name: str) -> Estimate:
        pinned = pin(named[name], None, locate)
        require_sound_condition(pinned.files, pinned.reading)
        return estimate(pinned, _NO_SAMPLE)

    loaded, entries = (None, tokenizer) if isinstance(tokenizer, int) else (tokenizer, tokenizer.get_vocab_size())
    labels, found = any(read_options(source).has_conversations for source in sources), for_each_source(named, look)
    ahead = forecast(
        mix, weights, {source.name: found[source.name] for source in sources}, loaded, entries, labels=labels
    )
    assumed = "" if loaded else f", at {BYTES_PER_TOKEN} bytes a token"
    say(f"An estimate of the corpus, before anything is dropped{assumed}:")
    rows = [
        (name, own.wanted or "all", own.one_pass, own.reached, f"{own.reached / max(own.one_pass, 1):.2f}")
        for name, own in ahead.sources.items()
    ]
    table(("Source", "Training tokens wanted", "In one pass", "Reached", "Epochs"), rows)
    for name, own in ahead.sources.items():
        if own.wanted and own.reached < own.wanted:
            told = f"source {name} probably cannot reach its share: about {own.reached:,} of {own.wanted:,} tokens"
            log.warning("Warning: %s. %s", told, ways_out(own.wanted / own.one_pass if own.one_pass else None))
    total = sum(own.wanted or 0 for own in ahead.sources.values())
    if isinstance(mix.token_budget, int) and total < mix.token_budget:
        log.warning("Warning: the sources probably give only about %s training tokens.", f"{total:,}")
    needed = ahead.output_bytes + ahead.scratch_bytes
    if not isinstance(out, Path):
        return say(f"Bucket: about {size(ahead.output_bytes)} for the corpus, and up to {size(needed)} meanwhile.")
    free = shutil.disk_usage(next(place for place in (out, *out.parents) if place.exists())).free
    say(
        f"Disk: about {size(ahead.output_bytes)} for the corpus, and up to {size(needed)} meanwhile; "
        f"{size(free)} is free."
    )
    if needed > free:
        log.warning("Warning: the disk of %s may not hold this corpus. Free some space, or name another `out`.", out)
