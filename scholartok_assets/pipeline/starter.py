"""A first recipe for some sources, with sizes and weights that their data can fill."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from scholartok_assets.encoding.pretrained import stated_templates
from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.evaluation.heldout import HeldOut
from scholartok_assets.evaluation.scripts import MANY_MARKS_PERCENT, cut_marks_percent
from scholartok_assets.pipeline.steps.base import find_base
from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.known import read_options
from scholartok_assets.recipe.load import validate
from scholartok_assets.recipe.schema import Recipe, Source, Trainer
from scholartok_assets.sampling.chunks import read_texts
from scholartok_assets.sampling.mixture import Mixture, MixtureSettings, mix_samples
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sampling.sample import Sample, SampleSettings, draw_sample
from scholartok_assets.sampling.split import SPLITS
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.guesses import guess_fields, lacking_fields
from scholartok_assets.sources.parallel import for_each_source
from scholartok_assets.training.base import context_in, start_from
from scholartok_assets.training.bytelevel import untrained
from scholartok_assets.training.patterns import Pattern
from scholartok_assets.training.preparation import AS_IT_IS
from scholartok_assets.training.reference import train_reference
from scholartok_assets.util.errors import InputError

ENOUGH = 8 << 20  # bytes of training text that give the default sizes without a trial
WHOLE_CORPUS = 256 << 20  # bytes of files that a first run tokenizes whole
MOST_NEW = 8192  # entries to add to a base
MARGIN = Fraction(9, 10)


def _quoted(value: object) -> str:
    """JSON is YAML too, apart from a few characters that YAML wants escaped."""
    return re.sub(
        r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False)
    )


def _bytes(count: int) -> str:
    count = int(count if count in (8 << 20, 64 << 20) else count * MARGIN)
    return (
        f"{count >> 20} MiB" if count >= 8 << 20 else f"{count >> 10} KiB" if count >= 8 << 10 else str(max(count, 1))
    )


def _sample(recipe: Recipe, pins: Mapping[str, Pin], folder: Path) -> dict[str, Sample]:
    def draw(name: str) -> Sample:
        settings = replace(SampleSettings.of(recipe, name), spare_percent=50)
        return draw_sample(pins[name], settings, Path(mkdtemp(dir=folder)))

    return for_each_source(pins, draw)


def _weights(samples: Mapping[str, Sample], total: int) -> dict[str, int]:
    """Equal shares, less for sources that cannot fill one; at least 1% each."""
    found = {name: min(sample.bytes["train"], total // len(samples)) for name, sample in samples.items()}
    return {
        name: 1 + share for name, share in quotas(100 - len(found), {n: size + 1 for n, size in found.items()}).items()
    }


def _pattern(held_out: Path) -> str:
    """With a margin, so that the run's own held-out text does not bring a warning."""
    cut = cut_marks_percent(HeldOut.read(held_out), untrained(Pattern("gpt4"), AS_IT_IS))
    return "o200k" if max(cut.values(), default=0) > MANY_MARKS_PERCENT / 2 else "gpt4"


def _too_little(size: int) -> InputError:
    return InputError(f"These sources give {size:,} bytes of training text, too little for a vocabulary. Add text.")


def _vocab_sizes(recipe: Recipe, train: Path, size: int, pattern: str) -> list[int]:
    wanted = max(recipe.vocab_sizes)
    if size < ENOUGH:
        trial = train_reference(
            read_texts(train), Pattern(pattern), AS_IT_IS, recipe.special_tokens, 2 * wanted, Trainer()
        )
        wanted = int(trial.get_vocab_size() * 0.7)
    if wanted < 300:
        raise _too_little(size)
    return [1 << power for power in range(9, 16) if 1 << power <= wanted][-2:] or [300]


def _extended_sizes(base: TokenizerFile, train: Path, size: int) -> list[int]:
    """Multiples of 64. A pattern that cuts at marks may leave few merges, however much text there is."""
    from scholartok_assets.training.extension import extend

    start = start_from(base, (), ())
    texts = (batch[:: -(-size // ENOUGH)] for batch in read_texts(train))
    room, taken = int(len(extend(start, texts, 2 * MOST_NEW, Trainer())) * 0.7), len(start.vocabulary)
    sizes = ((taken + (1 << power)) // 64 * 64 for power in range(7, MOST_NEW.bit_length()) if 1 << power <= room)
    if not (largest := list(sizes)[-2:]):
        raise _too_little(size)
    return largest


def _tokenizer_lines(trial: Recipe, mixture: Mixture, base: tuple[str, TokenizerFile] | None) -> list[str]:
    train, size = mixture.path("train"), mixture.bytes("train")
    if base:
        written, file = base
        context = context_in(file.settings("tokenizer_config.json")) or 2048
        return [
            f"base: {_quoted(file.pinned or str(Path(written).expanduser().absolute()))}",
            f"vocab_sizes: {_extended_sizes(file, train, size)}  # with the base's {file.tokenizer.get_vocab_size():,}",
            '# special_tokens: ["<|reserved_{0..63}|>"]  # new ones, after the base\'s last id',
            f"# model: {{parameters: 150M, width: 768, context: {context}}}  # yours, for the report",
        ]
    pattern = _pattern(mixture.path("validation"))
    why = "this text has combining marks, which gpt4 would cut off" if pattern == "o200k" else "or o200k, for marks"
    return [
        f"vocab_sizes: {_vocab_sizes(trial, train, size, pattern)}",
        f"pattern: {pattern}  # {why}",
        '# special_tokens: ["<|pad|>", "<|bos|>", "<|eos|>", "<|unk|>", "<|reserved_{0..63}|>"]  # to reserve 64 ids',
        "# baselines: [openai-community/gpt2]  # to measure a known tokenizer beside yours; it is downloaded",
    ]


def _with_keys(
    sources: Sequence[Source], pins: Mapping[str, Pin], keys: Mapping[str, Mapping[str, object]]
) -> tuple[list[Source], dict[str, Pin]]:
    changed = [source.model_copy(update=keys[source.name]) for source in sources]
    return changed, {source.name: replace(pins[source.name], reading=read_options(source)) for source in changed}


def starter_recipe(recipe_id: str, sources: Sequence[Source], pins: Mapping[str, Pin], base: str | None = None) -> str:
    """Tries the default sizes on the data, and writes down a little less than what it could fill."""
    if len(sources) > 100:
        raise InputError(
            f"{len(sources)} sources are too many for a starter recipe. Name the folders that hold these files."
        )
    # An option is for the inputs that have its field. If none has, it stays, and the error names the fields.
    lacking = {source.name: lacking_fields(source, pins[source.name]) for source in sources}
    meant = {name: dict.fromkeys(keys - set.intersection(*lacking.values())) for name, keys in lacking.items()}
    sources, pins = _with_keys(sources, pins, meant)
    guessed = for_each_source(pins, lambda name: guess_fields(pins[name]))
    sources, pins = _with_keys(sources, pins, guessed)
    data = {
        "id": recipe_id,
        "sources": [source.model_dump(exclude_defaults=True) for source in sources],
        "on_shortfall": "shrink",
        "scan": "spread",
    }
    trial = validate(data, recipe_id)
    found = (base, find_base(trial, base)[0]) if base else None
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        samples = _sample(trial, pins, folder)
        if small := any(sample.stopped == "exhausted" for sample in samples.values()):
            trial = trial.model_copy(update={"max_chunks_per_document": 64})
            samples = _sample(trial, pins, folder)
        weights = _weights(samples, trial.training_utf8_bytes)
        weighted = tuple(source.model_copy(update={"weight_percent": weights[source.name]}) for source in trial.sources)
        # The weights are not those that were sampled for, and what has been read is all that this trial is to use.
        samples = {name: sample.model_copy(update={"stopped": "exhausted"}) for name, sample in samples.items()}
        mixture = mix_samples(samples, pins, MixtureSettings.of(trial.model_copy(update={"sources": weighted})), folder)
        filled = {split: sum(counts.quota for counts in mixture.counts(split).values()) for split in SPLITS}
        tokenizer = _tokenizer_lines(trial, mixture, found)
    chat = any(pin.reading.has_conversations for pin in pins.values())
    has_template = found and stated_templates(found[1])
    is_small = sum(file.size for pin in pins.values() for file in pin.files) < WHOLE_CORPUS
    lines = [
        "# Save this in a file such as recipe.yaml, then: scholartok run recipe.yaml",
        f"id: {_quoted(recipe_id)}",
        f"training_utf8_bytes: {_bytes(filled['train'])}",
        f"validation_utf8_bytes: {_bytes(filled['validation'])}  # held out, to measure the candidates on",
        "scan: spread  # many of a source's files take part",
        *(["max_chunks_per_document: 64  # there is little text, so more of each document is used"] if small else []),
        "",
        *tokenizer,
        *(["chat_template: chatml  # or the path of a Jinja file"] if chat and not has_template else []),
        "",
        "# The larger size wins only if it saves this much, and costs no source more than that.",
        "selection: {min_total_saving_percent: 10, max_source_regression_percent: 2}",
        "",
        "# The corpus is made with the frozen tokenizer. To change its mix without a new fit, give it `sources`.",
        "corpus:",
        "  tokenizers: [current]",
        *(
            []
            if is_small
            else [
                "  token_budget: 100M  # a trial; without a budget, every source is read whole",
                "  on_shortfall: keep  # a small source gives all that it has. With shrink, the weights hold",
                "  validation_tokens: 500K  # of each source; the same documents whatever the budget and the weights",
            ]
        ),
        *([f"  validation_percent: {5 if small else 1}"] if is_small else []),
        "  test_percent: 0",
        *(["  # outputs: {pack: 8192, packing: best_fit}  # several conversations in a row"] if chat else []),
        "",
        "# These weights are shares of the bytes that the tokenizer is fitted to, and sum to 100.",
        "sources:",
    ]
    for source in sources:
        keys = source.model_dump(exclude_defaults=True, exclude={"name"})
        if source.repo:
            keys["revision"] = pins[source.name].revision
        elif not is_url(keys["path"]):
            keys["path"] = str(Path(keys["path"]).absolute())
        lines += [f"  - name: {_quoted(source.name)}", f"    weight_percent: {weights[source.name]}"]
        notes = dict.fromkeys(guessed[source.name], "  # found in its rows")
        lines += [f"    {key}: {_quoted(value)}{notes.get(key, '')}" for key, value in keys.items()]
    return "\n".join(lines) + "\n"
