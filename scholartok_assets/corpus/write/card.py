"""The cards: each output's, which tells what its trainer needs, and the corpus's. They hold no path of this machine."""

import glob
import itertools
import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from urllib.parse import quote

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from scholartok_assets.corpus.formats.folder import Folder
from scholartok_assets.corpus.formats.parquet import Config, configs_of
from scholartok_assets.corpus.formats.shard import Shard, by_tokenizer_and_split
from scholartok_assets.corpus.mix.shares import Share, shares_table, unused_table
from scholartok_assets.corpus.origins import MOST_LISTED, origins_table
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.tokenizers import delimiters
from scholartok_assets.corpus.write.packing import PackingCounts
from scholartok_assets.util.text import markdown, markdown_table, slugs

_LABELS = (
    " `labels` has the ids, with -100 wherever the model is not to learn. Of a conversation it learns the assistant's "
    "words, and the token that ends each of its turns."
)


@cache
def _templates() -> Environment:
    loader = PackageLoader(__package__, "cards")
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)


def _rows_are(shard: Shard) -> str:
    before, after = delimiters(shard.output, shard.tokenizer)
    around = "is followed by EOS" if before is None else "begins with BOS and ends with EOS"
    if shard.output.packing == "best_fit":
        kept = "truncated" if shard.output.long_conversations == "truncate" else "left out"
        chat = f" A conversation gets no EOS, and is {kept} if it is longer." if shard.tokenizer.chat_templates else ""
        return (
            f"Each row has up to {shard.output.pack:,} tokens, and `seq_lengths` has the lengths of its documents. "
            f"Plain text {around}, and is cut only if it is longer than a row.{chat}"
        )
    if shard.output.pack:
        return f"Each row is {shard.output.pack:,} tokens of a stream in which every document {around}."
    if shard.output.format not in ("parquet", "arrow", "mds"):
        return "EOS comes before every document." if after is None else f"Every document {around}."
    marks = " and ".join(name for name, mark in (("BOS", before), ("EOS", after)) if mark is not None)
    uid = "" if shard.output.format == "mds" else " A `uid` is the same document in every config."
    whom = " unless it is a conversation" if marks and shard.tokenizer.chat_templates else ""
    return f"Each row is one document, with {marks or 'no BOS or EOS'} added{whom}.{uid}"


def _left_out(counts: Sequence[PackingCounts]) -> list[str]:
    too_long, dropped = sum(split.too_long for split in counts), sum(split.dropped for split in counts)
    told = (
        f"These figures are from before packing. Of {too_long:,} conversations that are longer than a row, {dropped:,} "
        f"were dropped and {too_long - dropped:,} truncated, which leaves out "
        f"{sum(split.tokens_left_out for split in counts):,} tokens."
    )
    return [told] if too_long else []


def _sizes(shards: Sequence[Shard]) -> str:
    rows = [
        (
            name,
            f"{members[0].tokenizer.size:,}",
            split,
            f"{sum(shard.rows for shard in members):,}",
            f"{sum(shard.tokens for shard in members):,}",
        )
        for name, splits in by_tokenizer_and_split(shards).items()
        for split, members in splits.items()
    ]
    return markdown_table(("Config", "Vocabulary", "Split", "Rows", "Tokens"), rows)


def _usage(shards: Sequence[Shard], folder: Folder) -> str:
    first = shards[0]
    splits = by_tokenizer_and_split(shards)[first.tokenizer.name]
    template = _templates().get_template(f"{first.output.format}.md.jinja")
    return template.render(
        output=first.output,
        tokenizer=first.tokenizer,
        options=markdown(json.dumps(first.tokenizer.template_options, ensure_ascii=False)),
        tokenizer_folder=posixpath.relpath(f"/{first.tokenizer.folder}", f"/{folder.name}"),
        tokenizer_name=json.dumps(first.tokenizer_name, ensure_ascii=False),
        tokenizer_from_there=posixpath.relpath(f"/{first.tokenizer.folder}", f"/{folder.name}/{first.config_folder}"),
        here=f"/{first.config_folder}" if first.has_configs else "",
        splits={split: members[0].split_folder.as_posix() for split, members in splits.items()},
        has_own_folders=first.has_splits or first.split != "train",
    )


def _front_matter(plan: Plan, configs: Sequence[Config], *, has_default: bool) -> list[str]:
    repos = [origin.place for name in plan.sources if (origin := plan.origins[name]).commit]
    front: dict[str, object] = {"source_datasets": list(dict.fromkeys(repos))} if repos else {}
    if configs:
        first, *others = (config.files for config in configs)
        default = {"default": True} if has_default else {}
        front |= {"dataset_info": [config.info for config in configs], "configs": [{**first, **default}, *others]}
    return [f"---\n{yaml.safe_dump(front, sort_keys=False)}---"] if front else []


def _provenance(plan: Plan, sources: Mapping[str, Share], alone: str | None = None) -> list[str]:
    told = []
    for one in plan.tokenizers:
        if origin := f"the release {one.release}" if one.release else one.hub_model:
            told.append(f"The tokenizer `{one.name}` is from {markdown(origin)}.")
    told += ["## Sources", *([f"This folder holds {markdown(alone)} alone."] if alone else [])]
    origins = origins_table({name: plan.origins[name] for name in plan.sources})
    told += [markdown_table(*table) for table in (shares_table(sources), origins, unused_table(sources)) if table[1]]
    return [
        *told,
        "Each source stays under its own licence. Those above are as the sources' cards and rows state them.",
    ]


def _sharing(plan: Plan, folder: Folder) -> str:
    has_arrow = any(output.format == "arrow" for output in plan.outputs.values())
    template = _templates().get_template("sharing.md.jinja")
    return template.render(top=posixpath.relpath("/", f"/{folder.name}"), has_arrow=has_arrow)


def write_card(
    plan: Plan, shards: Sequence[Shard], folder: Folder, sources: Mapping[str, Share], packed: Sequence[PackingCounts]
) -> None:
    """`packed` are the counts of its splits under the first tokenizer, if they are packed by best fit."""
    first = shards[0]
    configs = list(configs_of(shards, folder)) if first.output.format == "parquet" else []
    others = f" They are for the config `{first.tokenizer.name}`." if first.has_configs else ""
    sections = [
        *_front_matter(plan, configs, has_default=True),
        f"# {markdown(plan.title)}",
        _rows_are(first) + (_LABELS if first.tokenizer.chat_templates else ""),
        _sizes(shards),
        *_provenance(plan, sources, first.source),
        *_left_out(packed),
        "## Training",
        f"Paths below are relative to this folder.{others}",
        _usage(shards, folder).rstrip(),
        _sharing(plan, folder),
    ]
    folder.write_text("README.md", "\n\n".join(sections))


def write_top_card(
    plan: Plan, outputs: Mapping[str, Sequence[Shard]], top: Folder, sources: Mapping[str, Share]
) -> None:
    """It leads `load_dataset` to the Parquet outputs. The first that has all sources is the default."""
    tables = {name: shards for name, shards in outputs.items() if shards[0].output.format == "parquet"}
    default = next((name for name, shards in tables.items() if not shards[0].source), None)
    configs = list[Config]()
    for name, slug in slugs(sorted(tables, key=lambda name: name != default)).items():
        prefix = "" if name == default else f"{slug}-"
        configs += configs_of(tables[name], replace(top, name=name), f"{glob.escape(name)}/", prefix)
    links = (f"- [{markdown(name)}]({quote(name)}/README.md)" for name in itertools.islice(outputs, MOST_LISTED))
    sections = [
        *_front_matter(plan, configs, has_default=bool(default)),
        f"# {markdown(plan.title)}",
        "A tokenized corpus. Each of its outputs has a card that tells how to train on it:",
        "\n".join(links),
        *_provenance(plan, sources),
        _sharing(plan, top),
    ]
    top.write_text("README.md", "\n\n".join(sections))
