import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from scholartok_assets.cli.common import (
    HomeOption,
)
from scholartok_assets.cli.options import chat, keys_among, option, reads_sources
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.machine import cores, limit_threads

if TYPE_CHECKING:
    from scholartok_assets.corpus.tokenizers import CorpusTokenizer
    from scholartok_assets.encoding.tokenizer_files import TokenizerFile
    from scholartok_assets.recipe.schema import MixFile

output = functools.partial(option, "The output")
mixing = functools.partial(option, "Budget, splits and order")
cleaning = functools.partial(option, "Cleaning")
_BESIDE_A_MIX = ("mix_file", "tokenizer", "out", "eos_token", "keep_parts", "workers", "cluster", "home")


def _refuse_beside_a_mix(context: typer.Context) -> None:
    for parameter in context.command.params:
        if parameter.name not in _BESIDE_A_MIX and context.params[parameter.name or ""] not in (
            parameter.default,
            None,
            (),
            [],
        ):
            given = "Inputs" if parameter.name == "inputs" else parameter.opts[0]
            raise InputError(f"{given} cannot be given with --mix, whose file says all that. Write it there.")


def _keys_and_values(written: Sequence[str]) -> dict[str, Any]:
    """Each is KEY=VALUE, or a record in JSON or YAML."""
    from scholartok_assets.recipe.syntax import parse_yaml

    options: dict[str, Any] = {}
    for setting in written:
        key, equals, value = setting.partition("=")
        try:
            options |= {key: value} if equals and key.isidentifier() else dict(parse_yaml(setting))
        except (ValueError, TypeError):
            raise InputError(f"--template-options {setting}: write KEY=VALUE, like reasoning_effort=high.") from None
    return options


def _warn_unless_frozen(files: "Mapping[str, TokenizerFile]", tokenizers: "list[CorpusTokenizer]") -> None:
    """A release in a home has the link `current` beside it."""
    from scholartok_assets.corpus.inspect.advice import of_tokenizers
    from scholartok_assets.release.links import follow

    for file, tokenizer in zip(files.values(), tokenizers, strict=True):
        for folder in file.path.resolve().parents:
            if f"{folder.parent.name}/{folder.name}" == tokenizer.release:
                link = folder.with_name("current")
                if warning := of_tokenizers([tokenizer], follow(link), str(link)):
                    logging.getLogger("scholartok").warning("Warning: %s", warning)


class _Options(NamedTuple):
    """What the options say beside the mix."""

    out: str | None
    eos_token: str | None
    workers: int | None
    cluster: bool
    home: Path | None
    mix_file: Path | None


def _make(mix: "MixFile", title: str, options: _Options) -> None:
    from scholartok_assets.cli.corpus_summary import show_corpus
    from scholartok_assets.cli.inputs import is_one_file, outside, pin_all
    from scholartok_assets.cli.mixes import find_tokenizers
    from scholartok_assets.corpus.clean.benchmarks import about_benchmark
    from scholartok_assets.corpus.manifest import write_statistics
    from scholartok_assets.corpus.ownership import require_usable
    from scholartok_assets.corpus.plan import plan_corpus, require_apart, require_budget
    from scholartok_assets.corpus.run import make_corpus, workers_for
    from scholartok_assets.corpus.scratch import scratch_of
    from scholartok_assets.corpus.tokenizers import ChatSettings, describe_tokenizer, require_fit
    from scholartok_assets.recipe.addresses import output_place
    from scholartok_assets.recipe.known import read_options
    from scholartok_assets.storage.home import Home
    from scholartok_assets.storage.store import Hints

    if not options.out:
        raise InputError("Name a new folder, or one to resume, with --out.")
    out, sources = output_place(options.out, Path), mix.sources
    require_apart({"an --out": options.out, "a --keep-parts": mix.keep_parts}, [*sources, *mix.benchmarks], Path)
    require_usable(out)
    require_budget(mix)
    files, readings = find_tokenizers(mix.tokenizers, Home.find(options.home)), list(set(map(read_options, sources)))
    chat = ChatSettings.of(mix, lambda path: Path(path).expanduser())
    tokenizers = [describe_tokenizer(name, file, readings, chat, options.eos_token) for name, file in files.items()]
    for tokenizer in tokenizers:  # before the inputs are hashed
        require_fit(mix.outputs, tokenizer, readings)
    _warn_unless_frozen(files, tokenizers)
    hints = Hints(scratch_of(out) / "store")
    pins = outside(out, pin_all(sources, hints), options.mix_file)
    if not any(pin.files for pin in pins.values()):
        raise InputError(f"Every input file is inside {out}. Choose an --out elsewhere.")
    for benchmark in mix.benchmarks:
        with about_benchmark(benchmark.name):
            pins |= outside(out, pin_all([benchmark], hints))
    loose = [source.name for source in sources if mix.flat and is_one_file(source, pins[source.name])]
    plan = plan_corpus(mix, title, pins, tokenizers, hints, loose)
    manifest, reused = make_corpus(out, plan, files, workers_for(plan, options.workers, on_cluster=options.cluster))
    if reused:
        write_statistics(out, manifest)
    show_corpus(out, manifest)


@reads_sources
def tokenize(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Files, folders, URLs such as s3://..., or hf://datasets/OWNER/NAME."
        ),
    ] = None,
    mix_file: Annotated[
        Path | None, typer.Option("--mix", help="A file with the keys of a recipe's `corpus`, in place of inputs.")
    ] = None,
    tokenizer: Annotated[
        list[str] | None, typer.Option(help="ID/current, a file, its folder or a Hub model. Repeat it for more.")
    ] = None,
    out: Annotated[str | None, typer.Option(help="A new folder, or one to resume, or a URL such as s3://...")] = None,
    output_format: Annotated[
        str, output("parquet, arrow, nanogpt, llmc, megatron, nanotron or mds.", "--format")
    ] = "parquet",
    pack: Annotated[int | None, output("Rows of this many tokens, with EOS after each document.")] = None,
    packing: Annotated[
        str | None, output("best_fit keeps documents whole within rows. Default: concat, which cuts them.")
    ] = None,
    long_conversations: Annotated[
        str | None, output("truncate or drop, for those that are longer than a row. Default: drop a few.")
    ] = None,
    rows_per_chunk: Annotated[int | None, output("Packed rows in each train_chunk_N split. Default: 200,000.")] = None,
    dtype: Annotated[str | None, output("uint16, uint32, int32 or int64, for parquet and arrow.")] = None,
    add_bos: Annotated[
        bool | None,
        output("Begin each document with BOS. Default: where they are joined, as the tokenizer does."),
    ] = None,
    add_eos: Annotated[bool, output("End each unpacked row with EOS.", "--add-eos")] = False,
    column: Annotated[str | None, output("The ids' column in mds. LLM Foundry needs: tokens.")] = None,
    tokenizer_name: Annotated[
        str | None, output("For nanotron: the tokenizer's name or path, as in its config.")
    ] = None,
    provenance: Annotated[bool, output("Add the columns source and document.", "--provenance")] = False,
    by_source: Annotated[bool, output("Write a folder for each input.", "--by-source")] = False,
    token_budget: Annotated[
        str | None, mixing("Training tokens to make, or max. Inputs give equal shares, as far as they can.")
    ] = None,
    on_shortfall: Annotated[
        str | None, mixing("shrink makes a smaller corpus if there is too little text. Default: error.")
    ] = None,
    scan: Annotated[str | None, mixing("Under a budget: spread over each file, or heads.")] = None,
    dedup: Annotated[str | None, cleaning("exact or near keeps one of all such copies. Default: none.")] = None,
    min_similarity: Annotated[
        str | None, cleaning("From which similarity a text is a near copy. Default: 0.8.")
    ] = None,
    decontaminate: Annotated[
        list[str] | None, cleaning("Text that training must not hold: held_out, or a benchmark's files.")
    ] = None,
    benchmark_field: Annotated[
        str | None, cleaning("The field of those benchmarks that holds their text, such as question.")
    ] = None,
    keep_parts: Annotated[str | None, mixing("A folder that keeps what is encoded, for other mixes.")] = None,
    test_percent: Annotated[str | None, mixing("Like --validation-percent, for a test split.")] = None,
    validation_percent: Annotated[
        str | None, mixing("Hold out this share of the parents, up to 10. Default: none.")
    ] = None,
    validation_tokens: Annotated[
        str | None, mixing("Hold out so many tokens of each input, the same under any budget.")
    ] = None,
    eos_token: Annotated[str | None, output("The token that ends a document, if it is not found.")] = None,
    shuffle: Annotated[str | None, mixing("full is one uniform permutation; true mixes locally.")] = None,
    shuffle_seed: Annotated[int | None, mixing("Shuffle the documents. Default: input order.", min=0)] = None,
    shard_tokens: Annotated[str | None, output("Tokens in each output file. Default: 50M.")] = None,
    chat_template: Annotated[str | None, chat("chatml or a Jinja file, in place of the tokenizer's own.")] = None,
    template_options: Annotated[
        list[str] | None, chat("A value for the template. Repeat it for more.", metavar="KEY=VALUE")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    cluster: Annotated[bool, typer.Option("--cluster", help="Use the cluster that SCHOLARTOK_CLUSTER names.")] = False,
    home: HomeOption = None,
) -> None:
    """Tokenize files with any tokenizer. After a kill, the same command goes on where it stopped.

    \b
    A row for each document, in Parquet:
      scholartok tokenize notes --tokenizer ID/current --out tokens
    Rows for pretraining, cleaned, shuffled and with a validation split:
      scholartok tokenize notes --tokenizer ID/current --out packed \\
          --pack 2048 --dedup near --shuffle full --validation-tokens 1M
    Conversations, with labels that leave out the prompts:
      scholartok tokenize chats.jsonl --messages-field messages \\
          --tokenizer ID/current --out sft
    Sources with weights, from a file:
      scholartok tokenize --mix mix.yaml --tokenizer ID/current --out week-1
    """
    limit_threads(workers or cores())  # before polars is loaded
    from scholartok_assets.cli.inputs import sources_from
    from scholartok_assets.cli.mixes import read_mix
    from scholartok_assets.recipe.load import validate_corpus
    from scholartok_assets.recipe.schema import SEED, MixFile, Output, Source, as_mix_source

    if cluster:
        from scholartok_assets.corpus.cluster import require_cluster

        if workers:
            raise InputError(
                "--workers is for this machine's cores. Leave it out, and give each worker a --concurrency."
            )
        require_cluster()
    options = _Options(out, eos_token, workers, cluster, home, mix_file)
    if mix_file:
        _refuse_beside_a_mix(context)
        stated = read_mix(mix_file)
        given = {"tokenizers": tuple(tokenizer or stated.tokenizers), "keep_parts": keep_parts or stated.keep_parts}
        options = options._replace(out=out or stated.out)
        return _make(stated.model_copy(update=given), mix_file.stem, options)
    if not inputs:
        raise InputError("Name the files or folders to tokenize, or a mix with --mix.")
    written, reading = keys_among(context, Output) | {"format": output_format}, keys_among(context, Source)
    mix = validate_corpus(
        {
            "outputs": written,
            "tokenizers": tokenizer,
            "token_budget": token_budget,
            "on_shortfall": on_shortfall,
            "scan": scan,
            "dedup": dedup,
            "min_similarity": min_similarity,
            "decontaminate": decontaminate,
            "chat_template": chat_template,
            "template_options": _keys_and_values(template_options or []),
            "keep_parts": keep_parts,
            "shuffle": shuffle or shuffle_seed is not None,
            "shard_tokens": shard_tokens,
            "validation_percent": validation_percent or (None if validation_tokens else 0),
            "validation_tokens": validation_tokens,
            "test_percent": test_percent or 0,
        },
        reading,
    ).model_copy(update={"tokenizers": tuple(tokenizer or ())})
    if reading["parent_field"] and not (mix.validation_percent or mix.test_percent):
        raise InputError("--parent-field says what is held out together. Give --validation-percent too.")
    if benchmark_field:
        if not mix.benchmarks:
            raise InputError("--benchmark-field names a benchmark's field. Give its files with --decontaminate too.")
        protected = tuple(source.model_copy(update={"text_field": benchmark_field}) for source in mix.decontaminate)
        mix = mix.model_copy(update={"decontaminate": protected})
    sources = sources_from(inputs, **reading)
    if taken := {source.name for source in sources}.intersection(source.name for source in mix.benchmarks):
        raise InputError(f"An input and a benchmark are both called {min(taken)}. Rename one, or name them in a --mix.")
    title = ", ".join(source.name for source in sources[:3]) + (" and more" if len(sources) > 3 else "")
    seed = SEED if shuffle_seed is None else shuffle_seed
    return _make(MixFile.of(mix, sources=tuple(map(as_mix_source, sources)), seed=seed, flat=True), title, options)
