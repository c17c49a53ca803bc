"""The peer of a whole run: handed the finished splits, train each size with `tokenizers` and count held-out tokens.

plain.py TRAIN.parquet VALIDATION.parquet PATTERN SIZE...
"""

import sys

import pyarrow.parquet as pq
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers


def train(texts: list[str], pattern: str, size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        max_token_length=32,
        special_tokens=["<|pad|>", "<|bos|>", "<|eos|>", "<|unk|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.encode_special_tokens = True
    return tokenizer


def read(path: str) -> list[str]:
    return pq.ParquetFile(path).read(["text"])["text"].to_pylist()


if __name__ == "__main__":
    training, held_out = read(sys.argv[1]), read(sys.argv[2])
    for size in sys.argv[4:]:
        print(sum(map(len, train(training, sys.argv[3], int(size)).encode_batch_fast(held_out))))
