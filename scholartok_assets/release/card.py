"""A release's README, which is also its model card on the Hub."""

import yaml

from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.release.exports import special_roles
from scholartok_assets.report.page import Findings
from scholartok_assets.text import markdown, markdown_table

_USE = """## Use

```python
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("path/to/this/folder")
ids = tokenizer("Some text")["input_ids"]{eos}
```

Nothing is added to the text, and a special token's spelling is ordinary text. So `text + tokenizer.eos_token` gives no
EOS: append the id.

With `tokenizers` alone, set `tokenizer.encode_special_tokens = True` after every load, or a special token's spelling
becomes its id. The setting is lost on save, pickle and deepcopy.
"""

_TIKTOKEN = """```python
import json, tiktoken, tiktoken.load

settings = json.load(open("tiktoken.json"))
encoding = tiktoken.Encoding(
    "scholartok",
    pat_str=settings["pat_str"],
    special_tokens=settings["special_tokens"],
    mergeable_ranks=tiktoken.load.load_tiktoken_bpe("tokenizer.tiktoken"),
)
ids = encoding.encode_ordinary("Some text")
```
"""


def _origin(source: Source) -> str:
    return (
        f"{source.repo} at {source.revision}"
        if source.repo
        else "installed packages"
        if source.installed
        else "local files"
    )


def model_card(recipe: Recipe, findings: Findings, reason: str, selected: str, left_out: dict[str, str]) -> str:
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
        f"A byte-level BPE tokenizer with {candidates[selected].vocab_size:,} entries and no normalization. "
        f"{markdown(reason)}",
        markdown_table(("Candidate", "Entries", "Held-out tokens", "Bytes per token"), results),
        _USE.format(eos=" + [tokenizer.eos_token_id]" if "eos" in special_roles(recipe.special_tokens) else ""),
        markdown_table(("Id", "Special token"), enumerate(recipe.special_tokens)),
        f"There is no tiktoken export: {left_out['tiktoken']}." if "tiktoken" in left_out else _TIKTOKEN,
        "## Provenance and licences",
        markdown_table(("Source", "From", "Weight", "Training bytes", "Licences allowed"), sources),
        "Each source stays under its own licence; see its dataset card. `recipe.json` makes this tokenizer again, and "
        "`scholartok verify` checks this folder against `manifest.json`.",
    ]
    return "\n\n".join(section.strip() for section in sections) + "\n"
