"""Finding before any download what would only fail after training."""

from scholartok_assets.corpus.plan import Vocabulary, delimiters, describe_vocabulary
from scholartok_assets.errors import InputError
from scholartok_assets.recipe.schema import Corpus, Recipe
from scholartok_assets.release.exports import special_roles
from scholartok_assets.sources.pretrained import find_pretrained
from scholartok_assets.steps.baselines import find_baseline
from scholartok_assets.training.bytelevel import check_spellings


def _check_corpus(recipe: Recipe, corpus: Corpus) -> None:
    roles = special_roles(recipe.special_tokens)
    for written in corpus.tokenizers:
        if written == "selected" or written in recipe.candidates:
            bos, eos = (0 if role in roles else None for role in ("bos", "eos"))
            size = recipe.candidates.get(written, min(recipe.vocab_sizes))
            vocabulary = Vocabulary(name=written, sha256="", size=size, bos=bos, eos=eos, roles=roles)
        elif written.isdigit():
            raise InputError(
                f"corpus.tokenizers: {written} is not a candidate. Use selected, or {', '.join(recipe.candidates)}."
            )
        else:
            vocabulary = describe_vocabulary(written, find_pretrained(written, recipe.locate(written)))
        for output in corpus.outputs:
            delimiters(output, vocabulary)


def check_before_download(recipe: Recipe, *, with_corpus: bool) -> None:
    check_spellings(recipe)
    for written in recipe.baselines:
        find_baseline(recipe, written)
    if with_corpus and recipe.corpus:
        _check_corpus(recipe, recipe.corpus)
