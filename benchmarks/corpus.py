"""`scholartok tokenize` beside datatrove and `datasets.map`, on a training split's text repeated to 1 GB.

corpus.py TRAIN.parquet TOKENIZER.json [--peers-on-a-tenth]
"""

import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path

import orjson
from isal import igzip
from measure import HERE, PEERS, SCHOLARTOK, Cost, measure, median, show

from scholartok_assets.sampling.chunks import read_texts

FILES = 10


def write_input(folder: Path, train: Path, size: int) -> Path:
    """`size` is that of the JSON, before gzip."""
    folder.mkdir()
    rows = enumerate(itertools.cycle(text for group in read_texts(train) for text in group))
    for number in range(FILES):
        with igzip.open(folder / f"{number}.json.gz", "wb") as file:
            while file.tell() < size // FILES:
                index, text = next(rows)
                file.write(orjson.dumps({"id": str(index), "text": text}) + b"\n")
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder, train, tokenizer = Path(temporary), Path(sys.argv[1]), sys.argv[2]
        whole, tenth = write_input(folder / "whole", train, 10**9), write_input(folder / "tenth", train, 10**8)

        def ours(source: Path, workers: int, *options: str) -> Cost:
            shutil.rmtree(folder / "out", ignore_errors=True)
            return measure(
                *SCHOLARTOK,
                "tokenize",
                source,
                "--tokenizer",
                tokenizer,
                "--out",
                folder / "out",
                "--workers",
                workers,
                *options,
            )

        costs = {
            "scholartok, Parquet, a tenth of the input": ours(tenth, 1),
            "scholartok, nanotron, 1 worker": ours(whole, 1, "--format", "nanotron"),
        }
        rounds = [(ours(whole, 1), ours(whole, 2)) for _ in range(3)]
        costs["scholartok, Parquet, 1 worker"], costs["scholartok, Parquet, 2 workers"] = (
            median(list(c)) for c in zip(*rounds, strict=True)
        )
        tokens = json.loads((folder / "out/overall_tokenization_stats.json").read_text())["total_tokens"]
        costs["the floor: inflate and parse"] = measure(
            sys.executable, HERE / "pipelines.py", "floor", whole, tokenizer, folder
        )
        peers_input, note = (tenth, ", a tenth of the input") if "--peers-on-a-tenth" in sys.argv else (whole, "")
        for peer in ("datatrove", "datasets"):
            quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
            costs[peer + note] = measure(
                PEERS, HERE / "pipelines.py", peer, peers_input, tokenizer, folder / peer, **quiet
            )
    one = costs["scholartok, Parquet, 1 worker"].cpu
    show(
        ["Command", "Wall s", "CPU s", "Largest process, MiB"],
        [[n, c.wall, c.cpu, c.largest] for n, c in costs.items()],
    )
    print(f"{tokens:,} tokens, so 71 billion take {71e9 / tokens * one / 3600:.1f} CPU hours")
