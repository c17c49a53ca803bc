"""Run in .venv-readers: write a corpus's documents as JSON, as a trainer's own reader gives them."""

import importlib.util
import json
import sys
from pathlib import Path


def megatron(folder):
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    for index in sorted(folder.glob("*.idx")):
        dataset = IndexedDataset(str(index.with_suffix("")))
        assert dataset.document_indices.tolist() == list(range(len(dataset) + 1))
        yield from (dataset[number].tolist() for number in range(len(dataset)))


def nanotron(folder):
    from datatrove.pipeline.tokens.merger import load_doc_ends
    from datatrove.utils.dataset import DatatroveFileDataset

    for path in sorted(folder.glob("*.ds")):
        first, count, _ = Path(f"{path}.metadata").read_text().split("\n")
        tokenizer, width = first.split("|")
        assert (folder / tokenizer / "tokenizer.json").exists()
        tokens = DatatroveFileDataset(str(path), int(count) - 1, token_size=int(width))[0]["input_ids"].tolist()
        with open(f"{path}.index", "rb") as index:
            ends = list(load_doc_ends(index))
        yield from (tokens[start:end] for start, end in zip([0, *ends], ends, strict=False))


def mds(folder):
    # The package's __init__ also imports its image datasets, which need torchvision.
    sys.modules["streaming"] = importlib.util.module_from_spec(importlib.util.find_spec("streaming"))
    from streaming.base import LocalDataset

    for sample in map((dataset := LocalDataset(str(folder))).__getitem__, range(len(dataset))):
        assert sample["len"] == len(sample["input_ids"])
        assert sample["id"]
        yield sample["input_ids"].tolist()


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(list(globals()[sys.argv[1]](Path(sys.argv[2])))))
