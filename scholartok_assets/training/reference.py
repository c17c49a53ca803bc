"""Training with `tokenizers` itself: the reference, and the trainer for users' own patterns."""

import json
from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer, trainers

from scholartok_assets.recipe.schema import Trainer
from scholartok_assets.training.bytelevel import ALPHABET, untrained


def train_reference(
    texts: Iterable[list[str]], pattern: str, specials: Sequence[str], size: int, settings: Trainer
) -> Tokenizer:
    tokenizer = untrained(pattern)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=settings.min_frequency,
        max_token_length=settings.max_token_length,
        special_tokens=list(specials),
        initial_alphabet=ALPHABET,
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def merges_of(tokenizer: Tokenizer) -> list[list[int]]:
    symbols = {letter: index for index, letter in enumerate(ALPHABET)}
    merges: list[list[int]] = []
    for left, right in json.loads(tokenizer.to_str())["model"]["merges"]:
        symbols[left + right] = 256 + len(merges)
        merges.append([symbols[left], symbols[right]])
    return merges
