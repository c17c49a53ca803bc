"""The peers of `scholartok tokenize`, and its floor.

pipelines.py NAME INPUT_FOLDER TOKENIZER.json OUT
"""

import sys
from pathlib import Path

name, source, tokenizer_file, out = sys.argv[1:]
files = sorted(map(str, Path(source).iterdir()))


def floor() -> None:
    import orjson
    from isal import igzip

    for file in files:
        with igzip.open(file) as lines:
            for line in lines:
                orjson.loads(line)


def datatrove() -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    steps = [
        JsonlReader(source),
        DocumentTokenizer(out, tokenizer_name_or_path=tokenizer_file, eos_token="<|eos|>", shuffle_documents=False),
    ]
    LocalPipelineExecutor(steps, tasks=1, logging_dir=f"{out}/logs").run()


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
