"""The peers of `scholartok tokenize`, and its floor.

pipelines.py NAME INPUT_FOLDER TOKENIZER.json OUT
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

EOS = 2
name, source, tokenizer_file, out = sys.argv[1:]
files = sorted(map(str, Path(source).iterdir()))


def floor() -> None:
    import orjson
    from isal import igzip

    for file in files:
        with igzip.open(file) as lines:
            for line in lines:
                orjson.loads(line)


def texts_of(file: str) -> Iterator[list[str]]:
    if file.endswith(".parquet"):
        import pyarrow.parquet as pq

        for batch in pq.ParquetFile(file).iter_batches(500, columns=["text"], use_threads=False):
            yield batch["text"].to_pylist()
        return
    import orjson
    from isal import igzip

    with igzip.open(file) as lines:
        while batch := lines.readlines(2 << 20):
            yield [orjson.loads(line)["text"] for line in batch]


def bare(encode: Callable[[list[str]], Any]) -> None:
    """To uint16 with EOS, and with no resuming, checking or manifest. `encode` gives ids and the documents' ends."""
    import numpy as np

    Path(out).mkdir()
    with Path(out, "train.bin").open("wb") as written:
        for file in files:
            for texts in texts_of(file):
                ids, ends = encode(texts)
                written.write(np.insert(ids.astype(np.uint16), ends, EOS).data)


def fastokens() -> None:
    import fastokens
    import numpy as np

    tokenizer = fastokens.Tokenizer.from_file(tokenizer_file)

    def encode(texts: list[str]) -> Any:
        ids, offsets = tokenizer.encode_batch_flat(texts, add_special_tokens=False, split_special_tokens=True)
        return np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8")[1:]

    bare(encode)


def gigatoken() -> None:
    import gigatoken
    import numpy as np

    tokenizer = gigatoken.Tokenizer(tokenizer_file)

    def encode(texts: list[str]) -> Any:
        rows = tokenizer.encode_batch(texts, parallel=False).layout.to_ListOffsetArray64(True)
        return np.asarray(rows.content.data), np.asarray(rows.offsets)[1:]

    bare(encode)


def tokenizers() -> None:
    import numpy as np
    from tokenizers import Tokenizer, set_max_threads

    set_max_threads(1)
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()

    def encode(texts: list[str]) -> Any:
        rows = [np.from_dlpack(one.ids_dlpack) for one in tokenizer.encode_batch(texts, encode_special_tokens=True)]
        return np.concatenate(rows), np.cumsum(list(map(len, rows)))

    bare(encode)


def datatrove() -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    steps = [
        JsonlReader(source),
        DocumentTokenizer(out, tokenizer_name_or_path=tokenizer_file, eos_token="<|eos|>", shuffle_documents=False),
    ]
    LocalPipelineExecutor(steps, tasks=1, logging_dir=f"{out}/logs").run()


def datatrove_minhash() -> None:
    """With its defaults: shingles of five words, and 14 bands of 8."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    stages = [
        ([JsonlReader(source), minhash.MinhashDedupSignature(f"{out}/signatures")], 1),
        ([minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets")], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(f"{out}/buckets", f"{out}/ids")], 1),
        (
            [
                JsonlReader(source),
                minhash.MinhashDedupFilter(f"{out}/ids"),
                JsonlWriter(f"{out}/kept", compression=None),
            ],
            1,
        ),
    ]
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks=tasks, workers=1, logging_dir=f"{out}/logs/{number}").run()


def datasets() -> None:
    import datasets
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file)
    dataset = datasets.load_dataset("json", data_files=files, split="train", cache_dir=f"{out}/cache")
    dataset.map(
        lambda rows: {"input_ids": [encoding.ids for encoding in tokenizer.encode_batch(rows["text"])]},
        batched=True,
        remove_columns=dataset.column_names,
        features=datasets.Features({"input_ids": datasets.Sequence(datasets.Value("uint16"))}),
    )


if __name__ == "__main__":
    globals()[name]()
