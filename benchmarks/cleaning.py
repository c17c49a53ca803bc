"""What cleaning and a full shuffle cost: CPU beside the plain command, and memory as documents and held-out text grow.

cleaning.py TRAIN.parquet TOKENIZER.json ROUNDS
"""

import hashlib
import itertools
import json
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import orjson
from corpus import FILES
from isal import igzip
from measure import SCHOLARTOK, Cost, measure, show

from scholartok_assets.sampling.chunks import read_texts


def write_distinct(folder: Path, train: Path, size: int) -> Path:
    """The corpus benchmark's input repeats its text, which cleaning would drop. Here each pass reorders the words."""
    folder.mkdir()
    words, draw = [text.split(" ") for group in read_texts(train) for text in group], np.random.default_rng(0)
    rows = enumerate(" ".join([own[n] for n in draw.permutation(len(own)).tolist()]) for own in itertools.cycle(words))
    for number in range(FILES):
        with igzip.open(folder / f"{number}.json.gz", "wb") as file:
            while file.tell() < size // FILES:
                index, text = next(rows)
                file.write(orjson.dumps({"id": str(index), "text": text}) + b"\n")
    return folder


def short_text(number: int, count: int) -> str:
    """The last tenth are copies, every other one with a full stop more."""
    lap, own = divmod(number, count * 9 // 10)
    return f"{own} {hashlib.md5(str(own).encode()).hexdigest()}" + "." * (lap * number % 2)


def main(folder: Path, train: Path, tokenizer: Path, rounds: int) -> None:
    def run(source: Path, *options: object, out: str = "out") -> Cost:
        shutil.rmtree(folder / out, ignore_errors=True)
        arguments = [source, "--tokenizer", tokenizer, "--out", folder / out, "--workers", 1, *options]
        return measure(*SCHOLARTOK, "tokenize", *arguments)

    whole, rows = write_distinct(folder / "whole", train, 10**9), []
    questions = (text[200:400] for group in read_texts(train) for text in group[::20] if len(text) > 400)
    (quiz := folder / "quiz.jsonl").write_bytes(b"\n".join(orjson.dumps({"text": text}) for text in questions))
    split = ("--validation-percent", 1)
    cases = {
        "dedup: exact": ((), ("--dedup", "exact")),
        "dedup: near": ((), ("--dedup", "near")),
        "shuffle: full": ((), ("--shuffle", "full")),
        "decontaminate: 1% held out, and a benchmark": (
            split,
            ("--decontaminate", "held_out", "--decontaminate", quiz),
        ),
    }
    for name, (shared, own) in cases.items():
        # Side by side, a core each, since a shared machine's speed varies by more than these cost.
        with ThreadPoolExecutor(2) as pool:
            pairs = []
            for _ in range(rounds):
                plain = pool.submit(run, whole, *shared, out="plain")
                pairs.append((run(whole, *shared, *own), plain.result()))
        ratio = statistics.median(ours.cpu / plain.cpu for ours, plain in pairs)
        rows.append([name, pairs[0][0].cpu, pairs[0][1].cpu, ratio, pairs[0][0].largest, pairs[0][1].largest])
    show(["With", "CPU s", "Without, CPU s", "Ratio", "MiB", "Without, MiB"], rows)

    rows = []
    for percent in (1, 10):
        cost = run(whole, "--validation-percent", percent, "--decontaminate", "held_out")
        held_out = json.loads((folder / "out/manifest.json").read_text())["splits"]["validation"]["num_bytes"]
        rows.append([f"{held_out / 1e6:.0f} MB held out", cost.cpu, cost.largest])
    for count in (10**6, 10**7):
        with (many := folder / "many.jsonl").open("w") as file:
            file.writelines(f'{{"text": "{short_text(number, count)}"}}\n' for number in range(count))
        for kind in ("exact", "near"):
            cost = run(many, "--dedup", kind)
            rows.append([f"dedup: {kind}, {count:,} documents", cost.cpu, cost.largest])
    show(["Input", "CPU s", "MiB"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
