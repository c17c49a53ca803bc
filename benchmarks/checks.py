"""What seals, syncs and the guard on inputs cost: the corpus benchmark's command, beside a checkout that has none.

checks.py TRAIN.parquet TOKENIZER.json CHECKOUT ROUNDS
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from corpus import write_input
from measure import HERE, measure, show


def main(folder: Path, train: Path, tokenizer: Path, other: Path, rounds: int) -> None:
    source, out, rows = write_input(folder / "whole", train, 10**9), folder / "out", []

    def cpu(checkout: Path, output: str) -> float:
        shutil.rmtree(out, ignore_errors=True)
        arguments = [source, "--tokenizer", tokenizer, "--out", out, "--workers", 1, "--format", output]
        return measure(
            sys.executable, "-P", "-m", "scholartok_assets", "tokenize", *arguments, PYTHONPATH=str(checkout)
        ).cpu

    for output in ("parquet", "nanotron"):
        # Each goes first in every other round, so that a machine that speeds up or slows down favours neither.
        pairs = [{one: cpu(one, output) for one in [HERE.parent, other][:: (-1) ** n]} for n in range(rounds)]
        ours, theirs = ([pair[one] for pair in pairs] for one in (HERE.parent, other))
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
