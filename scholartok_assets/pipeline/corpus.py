"""A recipe's `corpus` section as a plan."""

from pathlib import Path

from scholartok_assets.corpus.plan import Plan, describe_vocabulary, subsets_of
from scholartok_assets.pipeline.build import Build
from scholartok_assets.recipe.schema import Corpus
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sources.tokenizer_files import TokenizerFile, find_tokenizer, short_name
from scholartok_assets.text import slugs


def plan_corpus(build: Build, corpus: Corpus, release: Path) -> tuple[Plan, dict[str, TokenizerFile]]:
    recipe = build.recipe
    files: dict[str, TokenizerFile] = {}
    for written in dict.fromkeys(
        build.selection.selected if name == "selected" else name for name in corpus.tokenizers
    ):
        if written in recipe.candidates:
            name, file = (
                f"bpe{written}" if written.isdigit() else written,
                TokenizerFile(release / "candidates" / written / "tokenizer.json", None),
            )
        else:
            name, file = short_name(written), find_tokenizer(written, recipe.locate(written))
        files[f"{name}-{len(files) + 1}" if name in files else name] = file
    configs = {slug: files[name] for name, slug in slugs(files).items()}
    plan = Plan(
        title=recipe.id,
        subsets=subsets_of(build.data.pins),
        vocabularies=[describe_vocabulary(name, file) for name, file in configs.items()],
        outputs={output.label: output for output in corpus.outputs},
        shard_tokens=corpus.shard_tokens,
        by_parent=True,
        seed=recipe.seed if corpus.shuffle else None,
        budgets=quotas(corpus.token_budget, recipe.weights) if corpus.token_budget else {},
        weights={name: float(100 * weight) for name, weight in recipe.weights.items()},
    )
    return plan, configs
