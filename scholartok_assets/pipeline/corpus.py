"""A recipe's `corpus` section as a plan."""

from pathlib import Path

from scholartok_assets.corpus.plan import Plan, Vocabulary, delimiters, describe_vocabulary, input_files
from scholartok_assets.errors import InputError
from scholartok_assets.pipeline.build import Build
from scholartok_assets.recipe.schema import Corpus, Recipe
from scholartok_assets.release.exports import special_roles
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sources.tokenizer_files import TokenizerFile, find_tokenizer, short_name
from scholartok_assets.text import slugs


def check_corpus(recipe: Recipe) -> None:
    """Find before any download what would only fail after training."""
    if not recipe.corpus:
        return
    roles = special_roles(recipe.special_tokens)
    for written in recipe.corpus.tokenizers:
        if written == "selected" or written in recipe.candidates:
            bos, eos = (0 if role in roles else None for role in ("bos", "eos"))
            size = recipe.candidates.get(written, min(recipe.vocab_sizes))
            vocabulary = Vocabulary(name=written, sha256="", size=size, bos=bos, eos=eos, roles=roles)
        elif written.isdigit():
            raise InputError(
                f"corpus.tokenizers: {written} is not a candidate. Use selected, or {', '.join(recipe.candidates)}."
            )
        else:
            vocabulary = describe_vocabulary(written, find_tokenizer(written, recipe.locate(written)))
        for output in recipe.corpus.outputs:
            delimiters(output, vocabulary)


def plan_corpus(build: Build, corpus: Corpus, release: Path) -> tuple[Plan, dict[str, TokenizerFile]]:
    recipe = build.recipe
    files: dict[str, TokenizerFile] = {}
    for written in dict.fromkeys(
        build.selection.selected if name == "selected" else name for name in corpus.tokenizers
    ):
        if written in recipe.candidates:
            name, file = (
                f"bpe{written}" if written.isdigit() else written,
                TokenizerFile(release / "candidates" / written / "tokenizer.json"),
            )
        else:
            name, file = short_name(written), find_tokenizer(written, recipe.locate(written))
        files[f"{name}-{len(files) + 1}" if name in files else name] = file
    configs = {slug: files[name] for name, slug in slugs(files).items()}
    plan = Plan(
        title=recipe.id,
        subsets=input_files(build.data.pins),
        vocabularies=[describe_vocabulary(name, file) for name, file in configs.items()],
        outputs={output.label: output for output in corpus.outputs},
        shard_tokens=corpus.shard_tokens,
        by_parent=True,
        seed=recipe.seed if corpus.shuffle else None,
        budgets=quotas(corpus.token_budget, recipe.weights) if corpus.token_budget else {},
        weights={name: float(100 * weight) for name, weight in recipe.weights.items()},
    )
    return plan, configs
