"""A release's README, which is also its model card on the Hub."""

from collections.abc import Mapping

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from scholartok_assets.chat.loading import load_renderer
from scholartok_assets.encoding.pretrained import DEFAULT_TEMPLATE
from scholartok_assets.evaluation.selection import Selection
from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.report.page import Findings
from scholartok_assets.training.base import missing_bytes
from scholartok_assets.training.fit import Candidate
from scholartok_assets.training.patterns import Pattern
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import markdown, markdown_table, numbered_runs

# Beside a config.json of these, `AutoTokenizer` builds that model's tokenizer, whatever tokenizer_config.json says.
SWAPPED_MODEL_TYPES = (
    "hyperclovax_vision_v2",
    "qwen2",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_5_moe_text",
    "qwen4_exp",
    "siglip2",
)
# llama.cpp has its patterns built in, each under a model's name. `llama-bpe` has the first too, but skips merges.
_LLAMA_CPP_NAMES = {Pattern().expression: "dbrx", Pattern(group=1).expression: "qwen2"}


def _chat(selected: Candidate, templates: Mapping[str, str]) -> dict[str, object] | None:
    if DEFAULT_TEMPLATE not in templates:
        return None
    tokenizer = selected.file.tokenizer
    try:
        turns = load_renderer(templates, tokenizer, selected.roles, "The chat template").default
    except InputError:  # a base's template need not be one whose answers we can find
        return {"has_blocks": False, "stops": []}
    return {"has_blocks": turns.follows_blocks, "stops": [tokenizer.token_to_id(one) for one in turns.stops]}


def _usage(selected: Candidate, chat_templates: Mapping[str, str], left_out: dict[str, str]) -> str:
    tokenizer = selected.file.tokenizer
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    rows = [
        (ids, tokens, kind)
        for kind, special in (("special", True), ("added: text that spells it gets this id", False))
        for ids, tokens in numbered_runs({number: one.content for number, one in added if one.special == special})
    ]
    templates = Environment(loader=PackageLoader(__package__, "."), undefined=StrictUndefined, trim_blocks=True)
    return templates.get_template("usage.md.jinja").render(
        has_eos="eos" in selected.roles,
        chat=_chat(selected, chat_templates),
        has_base=selected.has_base,
        adds_tokens=tokenizer.num_special_tokens_to_add(False) > 0,
        normalizes=tokenizer.normalizer is not None,
        missing=", ".join(f"0x{byte:02x}" for byte in sorted(missing_bytes(tokenizer))),
        special_tokens=markdown_table(("Id", "Token", "Kind"), rows),
        swapped=", ".join(f"`{name}`" for name in SWAPPED_MODEL_TYPES),
        why_no_tiktoken=left_out.get("tiktoken"),
        llama_cpp_name=_LLAMA_CPP_NAMES.get(selected.pattern or ""),
    )


def _kind(recipe: Recipe, selected: Candidate) -> str:
    if recipe.base:
        return f", which extends {markdown(recipe.base)} and keeps all of its ids"
    pattern = Pattern.of(selected.pattern or "")
    named = f", the pattern {pattern.written}" if pattern.is_named else ""
    return f"{named} and {'NFC' if recipe.normalization == 'nfc' else 'no'} normalization"


def _origin(source: Source) -> str:
    if source.repo:
        return f"{source.repo} at {source.revision}"
    return "installed packages" if not source.path else source.path if is_url(source.path) else "local files"


def model_card(
    recipe: Recipe,
    findings: Findings,
    selection: Selection,
    selected: Candidate,
    chat_templates: Mapping[str, str],
    left_out: dict[str, str],
) -> str:
    repos = list(dict.fromkeys(source.repo for source in recipe.sources if source.repo))
    front = {"library_name": "transformers", "tags": ["tokenizer", "byte-level-bpe"]} | (
        {"datasets": repos} if repos else {}
    )
    candidates = findings.evaluation.candidates
    results = [
        (name, f"{m.vocab_size:,}", f"{m.tokens:,}", f"{m.bytes_per_token:.3f}") for name, m in candidates.items()
    ]
    sources = [
        (
            source.name + (" (synthetic)" if source.synthetic else ""),
            _origin(source),
            f"{float(recipe.weights[source.name]) * 100:g}%",
            f"{findings.counts[source.name].train.bytes:,}",
            ", ".join(source.allowed_spdx_licenses) or "not filtered",
        )
        for source in recipe.sources
    ]
    sections = [
        f"---\n{yaml.safe_dump(front, sort_keys=False)}---",
        f"# {markdown(recipe.id)}",
        f"A byte-level BPE tokenizer with {selected.size:,} entries{_kind(recipe, selected)}. "
        f"{markdown(selection.reason)}",
        markdown_table(("Candidate", "Entries", "Held-out tokens", "Bytes per token"), results),
        _usage(selected, chat_templates, left_out),
        "## Provenance and licences",
        markdown_table(("Source", "From", "Weight", "Training bytes", "Licences allowed"), sources),
        "Each source stays under its own licence; see its dataset card. `recipe.json` makes this tokenizer again, and "
        "`scholartok verify` checks this folder against `manifest.json`.",
        "## Sharing",
        "This puts the whole release on the Hub, so that a download of it loads and verifies. Its report and its "
        "evidence may quote the sources, so read those before you make it public.",
        "```sh\nhf upload OWNER/NAME . . --private\n```",
    ]
    return "\n\n".join(section.strip() for section in sections) + "\n"
