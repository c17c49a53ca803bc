"""`scholartok tokenize` beside datatrove and `datasets.map`, on a training split's text repeated to 1 GB.

corpus.py TRAIN.parquet TOKENIZER.json
"""

import itertools
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import orjson
from isal import igzip
from measure import HERE, PEERS, SCHOLARTOK, Cost, measure, median, show

from scholartok_assets.sampling.chunks import read_texts

FILES = 10
ROUNDS_BETWEEN_PEERS = 3
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false"}
PEER_RUNS = {
    "datatrove, to nanotron's format": ("datatrove", {}),
    "datatrove, held to one thread": ("datatrove", ONE_THREAD),
    "datasets.map, to Arrow": ("datasets", {}),
    "datasets.map, held to one thread": ("datasets", ONE_THREAD),
}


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


def main(folder: Path, train: Path, tokenizer: Path) -> None:
    whole, tenth = write_input(folder / "whole", train, 10**9), write_input(folder / "tenth", train, 10**8)
    out = folder / "out"

    def ours(source: Path, workers: int, *options: str) -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        arguments = [source, "--tokenizer", tokenizer, "--out", out, "--workers", workers, *options]
        return measure(*SCHOLARTOK, "tokenize", *arguments)

    def other(python: object, name: str, settings: dict[str, str]) -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        return measure(python, HERE / "pipelines.py", name, whole, tokenizer, out, **OFFLINE, **settings)

    # Our rounds lie between the peers' long runs, so that all meet the same machine.
    rounds, peers = [], {}
    for label, (name, settings) in PEER_RUNS.items():
        for _ in range(ROUNDS_BETWEEN_PEERS):
            floor = other(sys.executable, "floor", {})
            rounds.append(
                (floor, ours(tenth, 1), ours(whole, 1, "--format", "nanotron"), ours(whole, 1), ours(whole, 2))
            )
        tokens = json.loads((out / "overall_tokenization_stats.json").read_text())["total_tokens"]
        peers[label] = other(PEERS, name, settings)
    floor, small, nanotron, one, two = (median(list(costs)) for costs in zip(*rounds, strict=True))
    costs = {
        "scholartok, Parquet, 1 worker": one,
        "scholartok, Parquet, 2 workers": two,
        "scholartok, Parquet, 1 worker, a tenth of the input": small,
        "scholartok, nanotron, 1 worker": nanotron,
        "the floor: inflate and parse": floor,
        **peers,
    }
    show(
        ["Command", "Wall s", "CPU s", "Times Parquet", "Times nanotron", "Largest process, MiB"],
        [[name, c.wall, c.cpu, c.cpu / one.cpu, c.cpu / nanotron.cpu, c.largest] for name, c in costs.items()],
    )
    gains = sorted(alone.wall / pair.wall for *_, alone, pair in rounds)
    listed = ", ".join(f"{gain:.2f}" for gain in gains)
    print(f"Two workers are {statistics.median(gains):.2f} times as fast as one: the median of {listed}")
    hours = 71e9 / tokens / 3600
    print(
        f"{tokens:,} tokens, so 71 billion take {hours * one.cpu:.1f} CPU hours; the floor is {hours * floor.cpu:.1f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]), Path(sys.argv[2]))
