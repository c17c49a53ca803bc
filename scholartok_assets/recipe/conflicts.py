"""Mistakes that span keys. They are found from whatever values are sound, so that all are reported at once."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from scholartok_assets.recipe.addresses import require_writable
from scholartok_assets.recipe.library import library_conflicts
from scholartok_assets.recipe.schema import (
    BASE,
    CURRENT,
    DIGITS,
    HELD_OUT,
    MIN_SIMILARITY,
    OF_A_BASE,
    PATTERN_NAMES,
    Challenger,
    Corpus,
    MixSource,
    Output,
    Recipe,
    Rule,
    Section,
    Source,
    Trainer,
    with_markers,
)

_PLACES = {"repo", "path", "installed"}
_WAYS_TO_READ = ("text_field", "text_template", "messages_field", "prompt_field")


def _sound(section: type[Section], data: dict[str, Any], key: str) -> Any:
    """One key's value or default, or None if it has a mistake of its own."""
    field = section.model_fields[key]
    if data.get(key) is None:
        return None if field.is_required() else field.default
    kind: Any = Annotated[field.annotation, field]
    with suppress(ValidationError):
        return TypeAdapter(kind).validate_python(data[key])
    return None


def _repeated(values: Iterable[object]) -> list[object]:
    return [value for value, count in Counter(values).items() if count > 1]


def _records(value: object) -> list[dict[str, Any]]:
    return value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else []


def _sources(sources: list[dict[str, Any]], key: str = "sources", known: Collection[str] = ()) -> Iterator[str]:
    """A name that is `known` needs no place."""
    for name in _repeated(str(source["name"]) for source in sources if "name" in source):
        yield f"{key}: the name {name!r} is used twice; give each source its own"
    for index, source in enumerate(sources):
        given = {key for key, value in source.items() if value not in (None, [])}
        where, places = f"{key}[{index}] ({source.get('name')})", given & _PLACES
        if known and not places and str(source.get("name")) in known:
            if others := sorted(given & Source.model_fields.keys() - {"name", "weight_percent"}):
                yield f"{where}: a name alone takes no `{others[0]}`; remove it, or give a `repo` or `path` too"
        elif known and not places:
            yield f"{where}: give a `repo` or a `path`, or one of the names {', '.join(known)}"
        elif len(places) != 1:
            yield f"{where}: give exactly one of `repo` (a Hub dataset), `path` (local files, or a URL) and `installed`"
        elif "revision" in given and "repo" not in given:
            yield f"{where}: `revision` belongs with `repo`; remove it"
        elif "installed" in given and given & {"config", "split"}:
            yield f"{where}: `config` and `split` belong with `repo` or `path`; remove them"
        if len(ways := [key for key in _WAYS_TO_READ if key in given]) > 1:
            yield f"{where}: give `{ways[0]}` or `{ways[1]}`, not both"
        if ("prompt_field" in given) != ("response_field" in given):
            yield f"{where}: `prompt_field` and `response_field` go together; give both"
        if (extras := sorted(given & {"system_field", "ignore_fields"})) and places and not has_conversations([source]):
            yield f"{where}: `{extras[0]}` is for conversations; name their fields too, or remove it"


def has_conversations(sources: Iterable[Mapping[str, Any]]) -> bool:
    return any(source.get("messages_field") or source.get("prompt_field") for source in sources)


def _weights(sources: list[dict[str, Any]]) -> Iterator[str]:
    unweighted = [str(source.get("name")) for source in sources if source.get("weight_percent") is None]
    if 0 < len(unweighted) < len(sources):
        yield f"sources: `weight_percent` is missing for {', '.join(unweighted)}; give it for all, or for none"
    weights = [_sound(Source, source, "weight_percent") for source in sources]
    # Three thirds may be written 33.3.
    if weights and None not in weights and abs(sum(weights) - 100) > 0.1001:
        yield f"sources: the `weight_percent` values sum to {sum(weights):g}; make them sum to 100"


def _tokens(specials: tuple[str, ...], added: tuple[str, ...]) -> Iterator[str]:
    for token in _repeated([*specials, *added]):
        keys = ", ".join(key for key, own in (("special_tokens", specials), ("added_tokens", added)) if token in own)
        yield f"{keys}: {token!r} is given twice; remove one"
    for token in specials:
        if len(token) == 1:
            yield f"special_tokens: {token!r} is one character, which ordinary text needs; write it like <|name|>"
    for token in added:
        if len(token) == 1 and token.isascii():
            yield f"added_tokens: {token!r} is one byte, which is a token already; remove it"


def _base(data: dict[str, Any], trainer: Trainer | None) -> Iterator[str]:
    for key in OF_A_BASE:
        if key in data:
            yield f"{key}: a `base` keeps its own, or its ids would change their meaning; remove `{key}`, or `base`"
    if data.get("challengers"):
        yield "challengers: they have patterns of their own, so they cannot extend a `base`; remove one of the two"
    if trainer and trainer.engine == "tokenizers":
        yield "trainer.engine: `tokenizers` cannot go on from a `base`; remove the key"


def _choice(rule: Rule, candidates: list[str] | None) -> Iterator[str]:
    if rule.choose and not (rule.because or "").strip():
        yield "selection.choose: give your reason in `selection.because`; the release keeps it beside the rule's answer"
    if rule.because and not rule.choose:
        yield "selection.because: it is the reason for `selection.choose`; name a candidate there, or remove it"
    if rule.choose and candidates and rule.choose not in candidates:
        yield f"selection.choose: {rule.choose!r} is not a candidate; write one of {', '.join(candidates)}"


def _vocabularies(
    sizes: tuple[int, ...], reserved: int, challengers: tuple[Challenger, ...], pattern: str
) -> Iterator[str]:
    least = 256 + reserved
    for key, size in [*(("vocab_sizes", s) for s in sizes), *(("challengers", c.vocab_size) for c in challengers)]:
        if size < least:
            yield f"{key}: {size} cannot hold 256 bytes and {reserved} special or added tokens; use at least {least}"
    for name in _repeated([*map(str, sizes), *(challenger.label for challenger in challengers)]):
        yield (
            f"vocab_sizes, challengers: the candidate {name} is given twice; remove one, or give a challenger a `name`"
        )
    own_keys = {"superword": {"switch"}, "digits": {"group", "from_right"}, "pattern": {"pattern"}}
    for challenger in challengers:
        changed = set(challenger.model_dump(exclude_defaults=True)) - {"kind", "vocab_size", "name"}
        for key in sorted(changed - own_keys[challenger.kind]):
            yield f"challengers ({challenger.label}): `{key}` has no effect on the kind {challenger.kind}; remove it"
        if challenger.kind == "pattern" and not challenger.pattern:
            yield f"challengers ({challenger.label}): give its `pattern`, a regular expression"
        if challenger.kind == "digits" and pattern not in PATTERN_NAMES and DIGITS not in pattern:
            yield f"challengers ({challenger.label}): `pattern` has no {DIGITS} to regroup; use the kind pattern"


def output_conflicts(output: Output, tokenizers: int) -> Iterator[str]:
    tabular = output.format in ("parquet", "arrow")
    has_rows = tabular or output.format == "mds"
    if output.pack and not has_rows:
        yield f"{output.format} holds one stream of tokens, which its reader cuts; `pack` is for parquet, arrow and mds"
    if output.add_eos and output.joins_documents:
        yield "`add_eos` is for unpacked parquet, arrow and mds; the others delimit documents themselves"
    if "rows_per_chunk" in output.model_dump(exclude_defaults=True) and not output.pack:
        yield "`rows_per_chunk` is for packed rows; give `pack` too"
    if output.packing == "best_fit" and not output.pack:
        yield "`packing` says how rows are filled; give their length with `pack`"
    if output.long_conversations == "truncate" and output.packing != "best_fit":
        yield "`long_conversations` is for packed conversations; give `packing: best_fit` too"
    if output.packing == "best_fit" and output.column == "seq_lengths":
        yield "`packing` needs the column seq_lengths; choose another `column`"
    if output.label == "tokenizers" or output.label.endswith((".json", ".md", ".html")):
        yield f"the corpus needs the name {output.label} for itself; choose another `name`"
    if output.dtype and not tabular:
        yield f"{output.format} fixes its own integer type; `dtype` is for parquet and arrow"
    if output.provenance and not has_rows:
        yield f"{output.format} has no columns; `provenance` is for parquet, arrow and mds, and `by_source` for all"
    if output.provenance and output.column in ("source", "document"):
        yield f"`provenance` needs the column {output.column}; choose another `column`"
    if output.column and output.format != "mds":
        yield f"{output.format} has no column to name; `column` is for mds"
    if output.tokenizer_name and output.format != "nanotron":
        yield f"{output.format} does not record it; `tokenizer_name` is for nanotron"
    if output.tokenizer_name and tokenizers > 1:
        yield "`tokenizer_name` names one tokenizer; make a corpus for each"


def _conversation_conflicts(output: Output, *, only: bool) -> Iterator[str]:
    if output.format not in ("parquet", "arrow", "mds"):
        yield f"{output.format} cannot hold a loss mask, so a model would learn the prompts; use parquet, arrow or mds"
    elif output.pack and output.packing == "concat":
        yield "`pack` alone would cut conversations at the ends of rows; give `packing: best_fit` too"
    if only and (output.add_bos or output.add_eos):
        yield "a conversation has its template's BOS and EOS, and no others; remove `add_bos` and `add_eos`"
    if output.column == "labels":
        yield "conversations need the column labels; choose another `column`"


def _sources_used(mix: dict[str, Any], others: list[dict[str, Any]]) -> list[dict[str, Any]]:
    named = {str(source.get("name")): source for source in others}
    own = _records(mix.get("sources"))
    return [one if one.keys() & _PLACES else named.get(str(one.get("name")), one) for one in own] or others


def mix_conflicts(data: dict[str, Any], others: Sequence[dict[str, Any]] = ()) -> Iterator[str]:
    """`others` are the recipe's sources, or the inputs of a command."""
    known, used = [str(one["name"]) for one in others if "name" in one], _sources_used(data, list(others))
    sources, protected = _records(data.get("sources")), _records(data.get("decontaminate"))
    yield from _sources(sources, known=known)
    yield from _weights(sources)
    yield from _sources(protected, "decontaminate", [HELD_OUT])
    names = [str(source.get("name")) for source in sources] or known
    for name in (str(source.get("name")) for source in protected if source.keys() - {"name"}):
        if name in (*names, HELD_OUT):
            yield f"decontaminate: the name {name!r} is taken; give this text another"
    if any(source.get("weight_percent") for source in protected):
        yield "decontaminate: this text is not trained on; remove `weight_percent`"
    held_out = [_sound(Corpus, data, key) for key in ("validation_percent", "test_percent")]
    if {"name": HELD_OUT} in protected and held_out == [0, 0]:
        yield f"decontaminate: nothing is held out; set `validation_percent`, or remove {HELD_OUT}"
    if data.get("validation_tokens") and held_out == [0, 0]:
        yield "`validation_tokens` are drawn from the parents that `validation_percent` sets aside; give it more than 0"
    if _sound(Corpus, data, "min_similarity") not in (MIN_SIMILARITY, None) and data.get("dedup") != "near":
        yield "`min_similarity` is for near copies; give `dedup: near` too"
    if not data.get("token_budget") and any(
        _sound(MixSource, source, "max_epochs") not in (1, None) for source in sources
    ):
        yield "sources: `max_epochs` repeats a source to reach its share of a budget; give a `token_budget`"
    if data.get("template_options") and not has_conversations(used):
        yield "`template_options` are for conversations, and no source has any; name their fields, or remove it"
    for key in ("out", "keep_parts"):
        try:
            require_writable(str(data.get(key)))
        except ValueError as error:
            yield f"{key}: {error}"
    outputs = _sound(Corpus, data, "outputs") or ()
    for label in _repeated(output.label for output in outputs):
        yield f"outputs: two would be written to {label}/; give each a `name`"
    for output in outputs:
        problems = [*output_conflicts(output, len(_sound(Corpus, data, "tokenizers") or ()))]
        if has_conversations(used):
            problems += _conversation_conflicts(output, only=all(has_conversations([one]) for one in used))
        yield from (f"outputs: {one}" for one in problems)


def conflicts(data: dict[str, Any]) -> Iterator[str]:
    def sound(key: str) -> Any:
        return _sound(Recipe, data, key)

    sources = _records(data.get("sources"))
    yield from _sources(sources)
    yield from _weights(sources)
    challengers, sizes = sound("challengers"), sound("vocab_sizes") or ()
    specials, added = sound("special_tokens") or (), sound("added_tokens") or ()
    yield from _tokens(specials, added)
    for marker in (one for one in with_markers((), sound("chat_template")) if one in added and one not in specials):
        yield f"added_tokens: {marker} is a marker of the chat template, which no text may give; remove it"
    specials = with_markers(specials, sound("chat_template"))
    yield from _vocabularies(sizes, len(specials) + len(added), challengers or (), sound("pattern") or DIGITS)
    if "base" in data:
        yield from _base(data, sound("trainer"))

    if rule := sound("selection"):
        names = [*[BASE] * ("base" in data), *map(str, sizes), *(one.label for one in challengers or ())]
        yield from _choice(rule, names if sizes and challengers is not None else None)
        for name in rule.challengers if challengers is not None else ():
            if name not in (labels := [challenger.label for challenger in challengers]):
                yield f"selection.challengers: {name!r} is not among `challengers` ({', '.join(labels) or 'none'})"
        numbers = [rule.min_total_saving_percent, rule.max_source_regression_percent]
        stated = [float(n) for n in re.findall(r"(\d+(?:\.\d+)?)\s*(?:%|per ?cent)", sound("selection_rule") or "")]
        if stated not in ([], numbers, numbers[:1], numbers[1:]):
            yield (
                f"selection_rule: the sentence says {' and '.join(f'{n:g}%' for n in stated)}, "
                "but the rule that runs is "
                f"`selection`: min_total_saving_percent {numbers[0]:g}, then max_source_regression_percent "
                f"{numbers[1]:g}; set `selection` to match, or remove the sentence"
            )
    if library := sound("library"):
        yield from library_conflicts(library)
    if isinstance(mix := data.get("corpus"), dict):
        yield from (f"corpus.{problem}" for problem in mix_conflicts(mix, sources))
        own = {"selected", CURRENT, BASE, *map(str, sizes), *(one.label for one in challengers or ())}
        needs_one = has_conversations(_sources_used(mix, sources)) and data.keys().isdisjoint({"chat_template", "base"})
        needs_one = needs_one and "chat_template" not in mix
        if needs_one and own.intersection(_sound(Corpus, mix, "tokenizers") or ()):
            yield "chat_template: the corpus has conversations, which need one; write `chat_template: chatml`"
