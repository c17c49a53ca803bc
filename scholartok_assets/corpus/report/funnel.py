"""How a source goes from the rows that were read to the tokens that are trained on."""

from typing import NamedTuple

from scholartok_assets.corpus.clean.causes import COPY, HELD, NEAR_COPY, PARENT, held_text
from scholartok_assets.corpus.manifest import CorpusManifest
from scholartok_assets.recipe.schema import HELD_OUT
from scholartok_assets.sources.drops import Drop

_WORDS = {
    Drop.FILTERED: "Removed by the condition",
    Drop.LICENSE: "Licence not allowed",
    Drop.BAD_ROW: "Cannot be parsed",
    HELD: "Held out",
    PARENT: "Of a held-out parent",
    COPY: "Exact copies",
    NEAR_COPY: "Near copies",
}


class Step(NamedTuple):
    """A loss is negative."""

    words: str
    cause: str
    rows: int
    tokens: int | None  # None for rows that were never encoded


def in_words(cause: str) -> str:
    if protected := held_text(cause):
        return "Hold held-out text" if protected == HELD_OUT else f"Hold text of {protected}"
    return _WORDS.get(cause) or cause.replace("_", " ").capitalize()


def packing_loses(manifest: CorpusManifest) -> bool:
    """What packing leaves out is known for each output, and not by source."""
    return any(packed.tokens_left_out for packed in manifest.packing.values())


def funnel(manifest: CorpusManifest, source: str) -> list[Step]:
    """The rows of all steps but the last add up to the last one's, and so do the tokens."""
    share, tokens = manifest.sources[source], manifest.sources[source].dropped_tokens
    held_out = [tally for name, tally in share.splits.items() if name != "train"]
    held = Step("Held out", "", -sum(one.num_samples for one in held_out), -sum(one.num_tokens for one in held_out))
    encoded = manifest.stages[f"encoded/{source}"].tokens
    if manifest.validation_tokens:  # those splits come from a scan of their own
        encoded, held = encoded + (held.tokens or 0), held._replace(rows=0, tokens=0)
    causes = sorted(share.dropped, key=lambda cause: cause in tokens)
    steps = [
        Step("Rows read", "", share.rows or 0, encoded),
        *(Step(in_words(one), one, -share.dropped[one], -tokens[one] if one in tokens else None) for one in causes),
        held,
    ]
    left = sum(step.rows for step in steps), sum(step.tokens or 0 for step in steps)
    once, trained = share.first_epoch or (0, 0), share.splits["train"].num_samples if "train" in share.splits else 0
    steps += [
        Step("Beyond the budget", "", once[0] - left[0], once[1] - left[1]),
        Step("Repeated in later epochs", "", trained - once[0], share.tokens - once[1]),
    ]
    last = Step("Before packing" if packing_loses(manifest) else "Trained on", "", trained, share.tokens)
    return [steps[0], *(step for step in steps[1:] if step.rows), last]
