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
ROUNDS = 9
# Like our one worker, a peer gets one thread: more would only add to its CPU time.
PEER_SETTINGS = {"TOKENIZERS_PARALLELISM": "false", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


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

    def other(python: object, name: str) -> Cost:
        return measure(python, HERE / "pipelines.py", name, whole, tokenizer, folder / name, **PEER_SETTINGS)

    # Our rounds lie before, between and after the peers' long runs, so that all meet the same machine.
    rounds, others = [], {}
    for python, name in ((PEERS, "datatrove"), (PEERS, "datasets"), (sys.executable, "floor")):
        rounds += [(ours(whole, 1), ours(whole, 2)) for _ in range(ROUNDS // 3)]
        others[name] = other(python, name)
    tokens = json.loads((out / "overall_tokenization_stats.json").read_text())["total_tokens"]
    one, two = (median(list(costs)) for costs in zip(*rounds, strict=True))
    costs = {
        "scholartok, Parquet, 1 worker": one,
        "scholartok, Parquet, 2 workers": two,
        "scholartok, nanotron, 1 worker": ours(whole, 1, "--format", "nanotron"),
        "scholartok, Parquet, 1 worker, a tenth of the input": ours(tenth, 1),
        "the floor: inflate and parse": others["floor"],
        "datatrove, to nanotron's format": others["datatrove"],
        "datasets.map, to Arrow": others["datasets"],
    }
    show(
        ["Command", "Wall s", "CPU s", "Times the first", "Largest process, MiB"],
        [[name, cost.wall, cost.cpu, cost.cpu / one.cpu, cost.largest] for name, cost in costs.items()],
    )
    gains = sorted(alone.wall / pair.wall for alone, pair in rounds)
    listed = ", ".join(f"{gain:.2f}" for gain in gains)
    print(f"Two workers are {statistics.median(gains):.2f} times as fast as one: the median of {listed}")
    hours = 71e9 / tokens / 3600
    floor = others["floor"].cpu
    print(f"{tokens:,} tokens, so 71 billion take {hours * one.cpu:.1f} CPU hours; the floor is {hours * floor:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]), Path(sys.argv[2]))
