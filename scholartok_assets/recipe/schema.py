"""Every key of a recipe, with its default. `conflicts.py` holds the rules that span keys."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, WrapValidator

from scholartok_assets.recipe.addresses import require_plain
from scholartok_assets.recipe.conditions import parse_condition
from scholartok_assets.recipe.patterns import expand_numbers, require_sound
from scholartok_assets.recipe.tokenizer_names import short_names
from scholartok_assets.recipe.values import (
    Bytes,
    Cron,
    Encoding,
    Name,
    OneOrMore,
    Percent,
    Positive,
    Template,
    Text,
    TokenBudget,
    TokenCount,
    Whole,
)
from scholartok_assets.util.text import slugs, without_passwords

Format = Literal["parquet", "arrow", "json", "csv", "tsv", "text"]
Quoting = Literal["standard", "none", "backslash"]
OutputFormat = Literal["parquet", "arrow", "nanogpt", "llmc", "megatron", "nanotron", "mds"]
Adapter = Literal["codeparrot", "fineweb", "finemath", "common_pile", "pressbooks", "libretexts", "doab"]
Scan = Literal["heads", "spread"]
OnShortfall = Literal["error", "shrink", "keep"]

BASE = "base"  # the candidate that is a recipe's `base`, with no merge added
CURRENT = "current"  # among a corpus's tokenizers, the frozen release
HELD_OUT = "held_out"  # in `decontaminate`, the corpus's own validation and test splits
ALL_SPLITS, ALL_BUT_TRAIN = "all", "all but train"  # as a source's `split`; a benchmark has the second by default
CHATML, CHATML_MARKERS = "chatml", ("<|im_start|>", "<|im_end|>")
TEMPLATE_FILE = "chat_template.jinja"  # beside a tokenizer, where transformers looks for it
OF_A_BASE = ("pattern", "normalization")  # keys that a recipe with a `base` does not have
PATTERN_NAMES = ("gpt4", "o200k")
DIGITS = r"\p{N}{1,3}"  # how those cut numbers
BUCKET_PERCENT = 10
HeldOut = Annotated[Percent, Field(le=BUCKET_PERCENT)]  # of the parents: a whole bucket of the split, or a part of it
LARGEST_VOCABULARY = 1 << 22
SEED = 20261016
MOST_EPOCHS = 100
MAX_DROPPED_PERCENT = 5.0
MIN_SIMILARITY = 0.8
MOST_ALIKE = 256  # sizes, challengers, points of a curve, or variants in a sweep
VocabSize = Annotated[Positive, Field(le=LARGEST_VOCABULARY)]


def _format(value: object) -> object:
    """`json.gz` and `jsonl` are both JSON: compression and layout are told from the content."""
    first = str(value).lower().strip(".").partition(".")[0]
    return {"jsonl": "json", "ndjson": "json", "txt": "text", "md": "text", "markdown": "text"}.get(first, first)


def _pattern(value: str) -> str:
    if value.startswith("/") or ".." in value.split("/"):
        raise ValueError(f"{value!r} leaves the source; write it relative to the repository or to `path`")
    require_sound(value)
    return value


def _no_run_of_tokens(value: object) -> object:
    if isinstance(value, str) and re.search(r"[,;\s]|[>\]][<\[]", value):
        raise ValueError(f'{value!r} may be one token or several; write a list, like ["<s>", "</s>"]')
    return value


def _expression(value: str) -> str:
    if value not in PATTERN_NAMES and re.fullmatch(r"[\w -]+", value):
        raise ValueError(f"no pattern is called {value!r}; write {', '.join(PATTERN_NAMES)} or a regular expression")
    return value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _shuffle(value: object, handler: Callable[[object], object]) -> object:
    try:
        return handler(_lower(value))
    except ValueError:
        raise ValueError(f"write true, false or full, not {value!r}") from None


def _one_or_several(value: object, handler: Callable[[object], object]) -> object:
    try:
        return handler(value[0] if isinstance(value, list | tuple) and len(value) == 1 else value) or None
    except ValueError:
        raise ValueError(f"write a field's name, or a list of names, not {value!r:.60}") from None


def _at_commas(value: object) -> object:
    listed = value if isinstance(value, list | tuple) else [value]
    return [name.strip() for written in listed for name in str(written).split(",")]


def _typed(value: object) -> object:
    """YAML and the command line give every scalar as text, and a template would take "false" for true."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str) and re.fullmatch(r"(?i)true|false|-?(0|[1-9]\d*)(\.\d+)?", value):
        return json.loads(value.lower())
    return value


def _note(value: object) -> object:
    if isinstance(value, dict):
        meant = dict.fromkeys(filter(None, map(_key_meant, value)))
        keys = ", ".join(f"`{key}`" for key in meant or ("vocab_sizes", "pattern", "special_tokens", "base"))
        raise ValueError(f"this key is only a note, and sets nothing; write {keys} at the top level of the recipe")
    return value


def _key_meant(written: object) -> str | None:
    words = {
        "size": "vocab_sizes", "special|eos|bos|pad|unk": "special_tokens", "added": "added_tokens",
        "pattern|regex|split|pre_?tok": "pattern", "normal": "normalization", "freq": "trainer.min_frequency",
        "token_len": "trainer.max_token_length", "max_len|context": "model.context",
        "base|name|path|repo|pretrained|from|extend": "base", "chat": "chat_template",
    }  # fmt: skip
    return next((key for spellings, key in words.items() if re.search(spellings, str(written).lower())), None)


def _column(value: str) -> str:
    if not re.fullmatch(r"\w+", value, re.ASCII) or value in ("id", "len"):
        raise ValueError(f"{value!r} cannot name the ids' column; use letters, digits and _, but not id or len")
    return value


def _tokenizer_name(value: str) -> str:
    require_plain(value)
    if "|" in value or not value.isprintable() or value != value.strip():
        raise ValueError(f"nanotron could not read {value!r} back; leave out `|`, line breaks and outer spaces")
    return value


def _address(value: str) -> str:
    require_plain(value)
    return value


def _condition(value: str) -> str:
    parse_condition(value)
    return value


Address = Annotated[Text, AfterValidator(_address)]
Expression = Annotated[Text, AfterValidator(_expression)]
Tokens = Annotated[tuple[Text, ...], OneOrMore, BeforeValidator(_no_run_of_tokens), AfterValidator(expand_numbers)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Source(Section):
    name: Name
    weight_percent: Annotated[Percent, Field(gt=0)] | None = None
    repo: Text | None = None
    revision: Text | None = None
    track: Text = "main"
    path: Text | None = None
    installed: Literal["code", "docstrings"] | None = None
    files: Annotated[tuple[Annotated[Text, AfterValidator(_pattern)], ...], OneOrMore] = ()
    format: Annotated[Format, BeforeValidator(_format)] | None = None
    config: Text | None = None
    split: Text | None = None
    encoding: Encoding | None = None
    quoting: Quoting | None = None
    max_bad_rows: Whole = 0
    max_dropped_percent: Percent = MAX_DROPPED_PERCENT
    where: Annotated[Text, AfterValidator(_condition)] | None = None
    adapter: Adapter | None = None
    text_field: Text | None = None
    text_template: Template | None = None
    messages_field: Text | None = None
    prompt_field: Annotated[Text | tuple[Text, ...], WrapValidator(_one_or_several)] | None = None
    response_field: Text | None = None
    system_field: Text | None = None
    ignore_fields: Annotated[tuple[Text, ...], BeforeValidator(_at_commas)] = ()
    parent_field: Text | None = None
    license_field: Text | None = None
    allowed_spdx_licenses: Annotated[tuple[Text, ...], OneOrMore] = ()
    synthetic: bool = False
    source_url: Annotated[str, AfterValidator(without_passwords)] | None = None

    @property
    def has_place(self) -> bool:
        return bool(self.repo or self.path or self.installed)


class MixSource(Source):
    """One without a place stands for the recipe's source of that name."""

    max_epochs: Annotated[float, Field(ge=1, le=MOST_EPOCHS)] = 1


class Trainer(Section):
    max_token_length: Positive = 32
    min_frequency: Whole = 2
    engine: Literal["compiled", "tokenizers"] = "compiled"


class Rule(Section):
    min_total_saving_percent: Percent = 10.0
    max_source_regression_percent: Percent = 2.0
    challengers: Annotated[tuple[Text, ...], OneOrMore] = ()
    choose: Text | None = None
    because: str | None = None

    def __str__(self) -> str:
        return (
            "Start at the smallest candidate. "
            f"The next one takes its place if that saves at least {self.min_total_saving_percent:g}% "
            f"of the held-out tokens and no source needs over {self.max_source_regression_percent:g}% more."
        )


class Challenger(Section):
    kind: Literal["superword", "digits", "pattern"]
    vocab_size: VocabSize
    name: Name | None = None
    switch: Annotated[float, Field(gt=0, lt=1)] = 0.9
    group: Annotated[Positive, Field(le=3)] = 3
    from_right: bool = False
    pattern: Expression | None = None

    @property
    def label(self) -> str:
        detail = f"{self.group}{'r' if self.from_right else ''}" if self.kind == "digits" else ""
        return self.name or f"{self.kind}{detail}-{self.vocab_size}"


class Model(Section):
    parameters: Positive = 150_000_000
    width: Positive = 768
    tied: bool = True
    context: Positive = 2048


class Curves(Section):
    training_bytes: Annotated[tuple[Bytes, ...], OneOrMore, Field(max_length=MOST_ALIKE)] = ()
    seeds: Annotated[tuple[Whole, ...], OneOrMore, Field(max_length=MOST_ALIKE)] = ()


class Report(Section):
    enabled: bool = True
    passages: bool = True


class LeakageSettings(Section):
    enabled: bool = True
    drop: bool = False
    warn_percent: Percent = 5.0


class Refresh(Section):
    cron: Cron = "0 3 * * *"


class Output(Section):
    format: OutputFormat = "parquet"
    name: Name | None = None
    pack: Annotated[Positive, Field(le=100_000_000)] | None = None
    rows_per_chunk: Positive = 200_000
    dtype: Literal["uint16", "uint32", "int32", "int64"] | None = None
    add_bos: bool | None = None
    add_eos: bool = False
    column: Annotated[str, AfterValidator(_column)] | None = None
    tokenizer_name: Annotated[Text, AfterValidator(_tokenizer_name)] | None = None
    provenance: bool = False
    by_source: bool = False
    packing: Literal["concat", "best_fit"] = "concat"
    long_conversations: Literal["drop", "truncate"] | None = None

    @property
    def joins_documents(self) -> bool:
        return bool(self.pack) or self.format not in ("parquet", "arrow", "mds")

    @property
    def label(self) -> str:
        return self.name or ("packed" if self.pack and self.format == "parquet" else self.format)


def _as_benchmark(source: Source) -> Source:
    """A benchmark's defaults: its held-out splits, and no row left unprotected."""
    split = source.split or (ALL_SPLITS if source.files else ALL_BUT_TRAIN)
    limit = source.max_dropped_percent if "max_dropped_percent" in source.model_fields_set else 0.0
    return source.model_copy(update={"split": split, "max_dropped_percent": limit})


class Corpus(Section):
    """A mix: what a corpus is made of and how. It comes from a recipe's `corpus`, from a file, or from options."""

    sources: Annotated[tuple[MixSource, ...], OneOrMore] = ()
    outputs: Annotated[tuple[Output, ...], OneOrMore, Field(min_length=1)] = (Output(),)
    tokenizers: Annotated[tuple[Address, ...], OneOrMore, Field(min_length=1)] = (CURRENT,)
    token_budget: TokenBudget | None = None
    on_shortfall: OnShortfall = "error"
    validation_percent: HeldOut = BUCKET_PERCENT
    test_percent: HeldOut = BUCKET_PERCENT
    validation_tokens: TokenCount | None = None
    shuffle: Annotated[bool | Literal["full"], WrapValidator(_shuffle)] = True
    scan: Scan = "spread"
    dedup: Literal["none", "exact", "near"] = "none"
    min_similarity: Annotated[float, Field(ge=0.5, le=1)] = MIN_SIMILARITY
    decontaminate: Annotated[tuple[Source, ...], OneOrMore] = ()
    chat_template: Address | None = None
    template_options: Annotated[dict[str, Any], BeforeValidator(_typed)] = {}
    keep_parts: Text | None = None
    out: Text | None = None
    shard_tokens: Annotated[TokenCount, Field(le=500_000_000)] = 50_000_000

    @property
    def benchmarks(self) -> list[Source]:
        return [_as_benchmark(source) for source in self.decontaminate if source.has_place]


class CorpusReport(Section):
    passages: bool = True


class MixFile(Corpus):
    format_version: Annotated[Positive, Field(le=1)] = 1
    tokenizers: Annotated[tuple[Address, ...], OneOrMore] = ()
    seed: Whole = SEED
    report: CorpusReport = CorpusReport()
    flat: bool = False  # as `tokenize` writes its inputs: the one output has no folder of its own

    @classmethod
    def of(cls, mix: Corpus, **own: Any) -> "MixFile":
        return cls.model_construct(**dict(mix) | own)


def with_markers(special_tokens: tuple[str, ...], chat_template: str | None) -> tuple[str, ...]:
    """The special tokens, and then those markers of a built-in template that are not among them."""
    return tuple(dict.fromkeys([*special_tokens, *CHATML_MARKERS])) if chat_template == CHATML else special_tokens


def shares_of(sources: Iterable[Source]) -> dict[str, Fraction]:
    """Each source's exact share; equal shares where no weight is given."""
    asked = {source.name: Fraction(str(source.weight_percent or 1)) for source in sources}
    whole = sum(asked.values())
    return {name: weight / whole for name, weight in asked.items()}


class Recipe(Section):
    format_version: Annotated[Positive, Field(le=1)] = 1
    id: Name
    sources: Annotated[tuple[Source, ...], Field(min_length=1)]
    seed: Whole = SEED
    training_utf8_bytes: Bytes = 64 << 20
    validation_utf8_bytes: Bytes = 8 << 20
    vocab_sizes: Annotated[
        tuple[VocabSize, ...],
        OneOrMore,
        Field(min_length=1, max_length=MOST_ALIKE),
        AfterValidator(lambda sizes: tuple(sorted(sizes))),
    ] = (16384, 32768)
    base: Address | None = None
    pattern: Expression = "gpt4"
    normalization: Annotated[Literal["none", "nfc"], BeforeValidator(_lower)] = "none"
    special_tokens: Tokens = ("<|pad|>", "<|bos|>", "<|eos|>", "<|unk|>")
    added_tokens: Tokens = ()
    chat_template: Address | None = None
    scan: Scan = "heads"
    max_chunk_characters: Positive = 4096
    max_chunks_per_document: Positive = 4
    max_document_characters: Positive = 4_000_000
    max_scanned_documents_per_source: Positive = 100_000
    on_shortfall: Literal["error", "shrink"] = "error"
    trainer: Trainer = Trainer()
    selection: Rule = Rule()
    challengers: Annotated[tuple[Challenger, ...], OneOrMore, Field(max_length=MOST_ALIKE)] = ()
    baselines: Annotated[tuple[Address, ...], OneOrMore] = ()
    model: Model = Model()
    curves: Curves = Curves()
    report: Report = Report()
    leakage: LeakageSettings = LeakageSettings()
    refresh: Refresh = Refresh()
    corpus: Corpus | None = None
    library: str | None = None
    selection_rule: str | None = None
    split_policy: str | None = None
    tokenizer: Annotated[str | None, BeforeValidator(_note)] = None
    model_target: str | None = None
    sampling_weight_unit: str | None = None

    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _origins: dict[str, str] = PrivateAttr(default_factory=dict)

    def locate(self, path: str) -> Path:
        """Where a path written in the recipe is on this machine."""
        return (self._folder / Path(self._origins.get(path, path)).expanduser()).resolve()

    def source(self, name: str) -> Source:
        return next(source for source in self.sources if source.name == name)

    @property
    def specials(self) -> tuple[str, ...]:
        return with_markers(self.special_tokens, self.chat_template)

    @property
    def weights(self) -> dict[str, Fraction]:
        """Each source's share of the bytes."""
        return shares_of(self.sources)

    @property
    def candidates(self) -> dict[str, int]:
        """Every candidate's name and vocabulary size. Only its file tells the size of the base, which is 0 here."""
        plain = ({BASE: 0} if self.base else {}) | {str(size): size for size in self.vocab_sizes}
        return plain | {challenger.label: challenger.vocab_size for challenger in self.challengers}

    @property
    def baseline_names(self) -> dict[str, str]:
        """Each baseline as it is written, by its short name."""
        return short_names(list(self.baselines), set(self.candidates))

    @property
    def tokenizer_slugs(self) -> dict[str, str]:
        return slugs([*self.candidates, *self.baseline_names])

    @property
    def contenders(self) -> list[str]:
        """The candidates that the rule chooses among, in the order in which it meets them."""
        sizes = self.candidates
        names = dict.fromkeys([*[BASE] * bool(self.base), *map(str, self.vocab_sizes), *self.selection.challengers])
        return sorted((name for name in names if name in sizes), key=sizes.__getitem__)

    @property
    def keeps_bases_context(self) -> bool:
        return bool(self.base) and "context" not in self.model.model_fields_set

    def as_data(self, *, without: Collection[str] = ()) -> dict[str, Any]:
        """With every default filled in, except those that a base has of its own."""
        left_out: dict[str, Any] = dict.fromkeys([*without, *(OF_A_BASE if self.base else ())], True)
        if self.keeps_bases_context:
            left_out["model"] = {"context"}
        return self.model_dump(mode="json", exclude_none=True, exclude=left_out)

    @property
    def choices(self) -> dict[str, Any]:
        """What differs from the defaults. A hash of this outlives the addition of a key."""
        return self.model_dump(mode="json", exclude_defaults=True)


def mix_sources(recipe: Recipe, mix: Corpus) -> list[Source]:
    """With the recipe's source wherever the mix has only its name."""
    return [one if one.has_place else recipe.source(one.name) for one in mix.sources] or list(recipe.sources)


def as_mix_source(source: Source, **changes: Any) -> MixSource:
    return MixSource.model_construct(**dict(source) | changes)


def stated_weights(sources: Sequence[Source]) -> dict[str, Fraction]:
    """Empty if these sources have none."""
    return shares_of(sources) if any(source.weight_percent for source in sources) else {}


def mix_weights(recipe: Recipe, mix: Corpus) -> dict[str, Fraction]:
    """A mix that only names some of the recipe's sources keeps their proportions."""
    has_its_own = any(one.has_place or one.weight_percent for one in mix.sources)
    return stated_weights(mix.sources if has_its_own else mix_sources(recipe, mix))
