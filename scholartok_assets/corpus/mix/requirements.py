"""The corpus is the one that was asked for, or there is none. Most faults show only once the sources are encoded."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scholartok_assets.corpus.budget import Budget
from scholartok_assets.corpus.encode.stage import Encoded, sum_by_source
from scholartok_assets.corpus.inputs import InputFile
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.recipe.schema import MOST_EPOCHS
from scholartok_assets.sources.condition_check import keeps_nothing, require_sound_condition
from scholartok_assets.sources.drops import Drop, advice_on, commonest, total_drops
from scholartok_assets.sources.files import format_by_name
from scholartok_assets.sources.losses import large_loss, unusable
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import named_counts, some_of

LEAST_SHARE = 0.9  # of its share, that a source must reach with whole documents
MOST_TOLD = 5  # sources in one message


class UnmetError(InputError):
    """The next command may have other settings, and builds on what has been encoded."""


class Yield(NamedTuple):
    """What became of the rows that were read of one source."""

    held_out: int  # documents
    dropped: dict[str, int]
    training_tokens: int  # after cleaning, in one pass


def refuse(problems: Iterable[str]) -> None:
    told = list(problems)
    if told:
        more = [f"So it is with {len(told) - MOST_TOLD:,} more."] if len(told) > MOST_TOLD else []
        raise UnmetError("\n".join([*told[:MOST_TOLD], *more, "What is encoded is kept for the corrected command."]))


def require_sound_conditions(plan: Plan) -> None:
    """Loose files are judged together."""
    loose, by_source = set(plan.loose_files), dict[str, list[InputFile]]()
    for one in (one for one in (*plan.files, *plan.benchmarks) if one.reading.where):
        by_source.setdefault("The input" if one.source in loose else f"Source {one.source}", []).append(one)
    for subject, files in by_source.items():
        try:
            require_sound_condition([one.file for one in files], files[0].reading)
        except InputError as error:
            raise InputError(f"{subject}: {error}") from None


def require_usable_rows(plan: Plan, encoded: Encoded, more: Mapping[int, Mapping[str, int]] = {}) -> None:
    """`more` has further drops, by input file."""
    files = encoded.files
    drops = {number: total_drops([files[number].drops, more.get(number, {})]) for number in files}
    lost = {number: sum(unusable(dropped).values()) for number, dropped in drops.items() if dropped}
    if not any(lost.values()):
        return
    worst_first, by_source = sorted(files, key=lambda number: -lost.get(number, 0)), dict[str, list[int]]()
    for number in worst_first:
        by_source.setdefault(plan.files[number].source, []).append(number)

    def loss_of(numbers: list[int]) -> str | None:
        rows, inputs = sum(files[number].rows for number in numbers), [plan.files[number] for number in numbers]
        dropped = total_drops(drops[number] for number in numbers)
        return large_loss(dropped, rows, [input_file.file for input_file in inputs], inputs[0].reading)

    refuse(f"Source {source}: {loss}" for source, numbers in by_source.items() if (loss := loss_of(numbers)))
    loose = set(plan.loose_files)  # each of them may be too small to count
    together = [number for number in worst_first if plan.files[number].source in loose]
    if together and (loss := loss_of(together)):
        refuse([f"Among the input files, {loss}"])


def _datasets(plan: Plan, yields: Mapping[str, Yield]) -> list[list[str]]:
    """The sources, with loose files of one format together. Those with no document, such as markers, are none."""
    loose, by_format = set(plan.loose_files), dict[object, list[str]]()
    for input_file in plan.files:
        found = yields[input_file.source]
        if input_file.source in loose and (found.held_out or found.training_tokens):
            by_format.setdefault(format_by_name(input_file.file.name), []).append(input_file.source)
    return [*([source] for source in plan.sources if source not in loose), *by_format.values()] or [plan.sources]


def _why_no_text(found: list[Yield], files: list[InputFile]) -> str:
    held_out, drops = sum(one.held_out for one in found), commonest(total_drops(one.dropped for one in found))
    if any(one.training_tokens for one in found):
        return "its documents are longer than its share of the budget. Raise `token_budget`, or split them."
    if held_out:
        return (
            f"it has {held_out:,} held-out documents and no others (rows dropped: {named_counts(drops)}). Documents "
            "are held out by parent, and a text file is one parent. Cut it into several, as with "
            "`split -C 20k FILE part-`; name a finer `parent_field`; or set `validation_percent` and "
            "`test_percent` to 0."
        )
    if drops.keys() == {Drop.FILTERED}:
        return keeps_nothing([one.file for one in files], files[0].reading)
    return (
        f"no row is left (rows dropped: {named_counts(drops)}). Check its settings, or leave it out.{advice_on(drops)}"
    )


def require_training_text(plan: Plan, yields: Mapping[str, Yield], tokens: Mapping[str, int]) -> None:
    """`tokens` has the training tokens of each source that can give no more."""
    refuse(
        f"Source {some_of(sources)} gives no text to train on: "
        + _why_no_text([yields[source] for source in sources], [one for one in plan.files if one.source in sources])
        for sources in _datasets(plan, yields)
        if all(tokens.get(source) == 0 for source in sources)
    )


def ways_out(epochs: float | None) -> str:
    """For a source that would need so many epochs to reach its share."""
    enough = math.ceil(10 * epochs) / 10 if epochs else math.inf
    repeat = f", or set its `max_epochs` to {enough:g} in the mix's `sources`" if enough <= MOST_EPOCHS else ""
    return f"Give it more files, lower its `weight_percent` or `token_budget`{repeat}."


def require_supply(budget: Budget, shares: Mapping[str, int], one_pass: Mapping[str, int]) -> None:
    if budget.on_shortfall != "error":
        return
    if not budget.weights and sum(shares.values()) < budget.tokens:
        given = f"The sources give {sum(shares.values()):,} of the {budget.tokens:,} training tokens wanted."
        refuse([f"{given} Add text, lower `token_budget`, or take all that there is with `token_budget: max`."])
    refuse(
        f"Source {source} gives {supply:,} of the {shares[source]:,} training tokens wanted of it. "
        f"{ways_out(shares[source] / one_pass[source])} Otherwise `on_shortfall: shrink` makes a smaller corpus with "
        f"the same weights, of up to {budget.largest(one_pass):,} tokens, and `on_shortfall: keep` one with "
        "other weights."
        for source, supply in budget.supply(one_pass).items()
        if supply < shares[source]
    )


def too_long_for(source: str, tokens: int, share: int) -> str:
    return (
        f"Source {source} gives {tokens:,} of the {share:,} training tokens wanted of it, since its documents are too "
        "long for so few."
    )


def require_weights(
    budget: Budget, shares: Mapping[str, int], tokens: Mapping[str, int], one_pass: Mapping[str, int]
) -> None:
    if not budget.weights or budget.on_shortfall == "keep":
        return
    fix = "Raise `token_budget` or its `weight_percent`, or split them."
    if budget.largest(one_pass) < budget.tokens:
        supply = budget.supply(one_pass)
        scarce = min(supply, key=lambda source: supply[source] / budget.weights[source])
        fix = (
            f"The corpus can have only {budget.largest(one_pass):,}, since {scarce} has so little: give {scarce} more "
            "files, more `max_epochs` or a lower `weight_percent`."
        )
    refuse(
        f"{too_long_for(source, tokens[source], share)} {fix} A number as `token_budget`, with `on_shortfall: keep`, "
        "accepts other weights."
        for source, share in shares.items()
        if tokens[source] < LEAST_SHARE * share
    )


def require_documents(plan: Plan, encoded: Encoded) -> None:
    """What can be told before anything is cleaned."""
    require_usable_rows(plan, encoded)
    if not encoded.tokens:
        yields = {source: Yield(0, drops, 0) for source, drops in sum_by_source(plan, encoded.drops).items()}
        require_training_text(plan, yields, dict.fromkeys(plan.sources, 0))
