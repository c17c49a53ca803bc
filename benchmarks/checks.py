"""What seals, syncs and the guard on inputs cost: the corpus benchmark's command, beside a checkout that has none.

checks.py TRAIN.parquet TOKENIZER.json CHECKOUT ROUNDS
"""

import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corpus import write_input
from measure import HERE, measure, show


def main(folder: Path, train: Path, tokenizer: Path, other: Path, rounds: int) -> None:
    source, rows = write_input(folder / "whole", train, 10**9), []

    def cpu(checkout: Path, output: str) -> float:
        shutil.rmtree(out := folder / f"out-{checkout == other}", ignore_errors=True)
        arguments = [source, "--tokenizer", tokenizer, "--out", out, "--workers", 1, "--format", output]
        return measure(
            sys.executable, "-P", "-m", "scholartok_assets", "tokenize", *arguments, PYTHONPATH=str(checkout)
        ).cpu

    for output in ("parquet", "nanotron"):
        # Side by side, a core each, since a shared machine's speed varies by more than the checks cost.
        with ThreadPoolExecutor(2) as pool:
            pairs = [list(pool.map(cpu, (HERE.parent, other), [output] * 2)) for _ in range(rounds)]
        ours, theirs = zip(*pairs, strict=True)
        ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
        rows.append(
            [
                output,
                *map(statistics.median, (ours, theirs)),
                f"{statistics.median(ratios):.3f}",
                f"{ratios[0]:.2f} to {ratios[-1]:.2f}",
            ]
        )
    show(["Format", "With checks, CPU s", "Without, CPU s", "Ratio", "Range"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(Path, sys.argv[1:4]), int(sys.argv[4]))
