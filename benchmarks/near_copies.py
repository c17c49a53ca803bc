"""What `dedup: near` finds of planted copies, beside datatrove's MinHash, and what it does with awkward text.

near_copies.py TRAIN.parquet TOKENIZER.json [--quick]

--quick leaves datatrove out, and so needs no `make peers`.
"""

import json
import random
import re
import shutil
import sys
import tempfile
import textwrap
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow.parquet as pq
from measure import HERE, PEERS, SCHOLARTOK, Cost, measure, show

PLANTED = 6000
Texts = dict[str, str]


def shingles(text: str) -> set[bytes]:
    letters = re.sub(r"[\W_]", "", text.lower()).encode()
    return {letters[start : start + 24] for start in range(len(letters) - 23)}


def similarity(one: str, other: str) -> float:
    ours, theirs = shingles(one), shingles(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)


def best_similarities(dropped: Iterable[str], kept: list[str]) -> list[float]:
    """Of each text to any that is kept. Those that share most of a sample of shingles are compared exactly."""

    def sample(text: str) -> list[bytes]:
        return [one for one in shingles(text) if len(text) < 500 or zlib.crc32(one) % 16 == 0]

    samples, holders = {text: sample(text) for text in dropped}, defaultdict(list)
    wanted = {one for some in samples.values() for one in some}
    for number, text in enumerate(kept):
        for one in wanted.intersection(shingles(text)):
            holders[one].append(number)

    def best(text: str) -> float:
        shared = Counter(number for one in samples[text] for number in holders[one])
        nearest = sorted(shared, key=lambda number: -shared[number] / (len(kept[number]) + len(text)))[:16]
        return max((similarity(text, kept[number]) for number in nearest), default=0)

    return list(map(best, samples))


def disguises(draw: random.Random, others: list[str]) -> dict[str, Callable[[str], str]]:
    def edited(text: str, share: float) -> str:
        return " ".join(f"w{draw.randrange(9999)}" if draw.random() < share else word for word in text.split(" "))

    return {
        "wrapped anew": lambda text: textwrap.fill(text, 60),
        "in capitals": str.upper,
        "with a header": lambda text: f"Mirror {draw.randrange(9999)} | Home | Archive | Contact\n\n{text}",
        "lightly edited": lambda text: edited(text, draw.uniform(0, 0.015)),
        "heavily edited": lambda text: edited(text, draw.uniform(0.05, 0.15)),
        "half replaced": lambda text: (
            text[: int(len(text) * draw.uniform(0.4, 0.7))] + draw.choice(others)[::-1][: len(text) // 2]
        ),
    }


def awkward(books: list[str], code: list[str], draw: random.Random) -> dict[str, tuple[Texts, Texts]]:
    """Distinct texts, and near copies of some of them."""
    header = (HERE.parent / "LICENSE").read_text()[-1200:]
    hanzi, weights = [chr(0x4E00 + n) for n in range(3500)], [1 / rank for rank in range(1, 3501)]
    words, one = sorted(set(" ".join(books).split())), books[0][:1500]
    distinct = {
        "books": books,
        "code under one licence header": [f"{header}\n{text}" for text in code if len(text) > 1000],
        "made-up Chinese": ["".join(draw.choices(hanzi, weights, k=draw.randint(200, 2000))) for _ in range(5000)],
        "texts of one to eight words": list({" ".join(draw.sample(words, draw.randint(1, 8))) for _ in range(100_000)}),
    }
    cases = {
        name: (numbered("", texts), numbered("copy ", (f"{text.upper()}\n" for text in texts[::10] if shingles(text))))
        for name, texts in distinct.items()
    }
    for count in (10_000, 100_000):
        cases[f"one text {count:,} times, each with its number"] = (
            {"0": one},
            numbered("copy ", (f"{n} {one}" for n in range(count))),
        )
    return cases


def numbered(prefix: str, texts: Iterable[str]) -> Texts:
    return {f"{prefix}{number}": text for number, text in enumerate(texts)}


def main(folder: Path, train: Path, tokenizer: Path, quick: bool) -> None:
    def write(texts: Texts) -> None:
        (folder / "in").mkdir(exist_ok=True)
        lines = (json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items())
        (folder / "in/texts.jsonl").write_text("".join(lines))

    def ours(*options: str) -> tuple[Cost, set[str]]:
        shutil.rmtree(out := folder / "out", ignore_errors=True)
        arguments = ["--tokenizer", tokenizer, "--out", out, "--workers", 1, "--provenance", *options]
        cost = measure(*SCHOLARTOK, "tokenize", folder / "in", *arguments)
        return cost, set(pq.read_table(out / "default", columns=["document"])["document"].to_pylist())

    def datatrove() -> tuple[Cost, set[str]]:
        cost = measure(PEERS, HERE / "pipelines.py", "datatrove_minhash", folder / "in", tokenizer, folder / "theirs")
        return cost, {json.loads(line)["id"] for path in (folder / "theirs/kept").iterdir() for line in path.open()}

    chunks, draw = pq.read_table(train).to_pylist(), random.Random(0)
    originals = numbered("", (chunk["text"] for chunk in chunks))
    ways, planted, of, kinds = disguises(draw, list(originals.values())), {}, {}, defaultdict(list)
    for name in draw.sample([name for name, text in originals.items() if len(shingles(text)) > 200], PLANTED):
        way = draw.choice(list(ways))
        planted[copy := f"copy {name}"], of[copy] = ways[way](originals[name]), name
        alike = similarity(planted[copy], originals[name])
        kinds["close" if alike >= 0.9 else "distant" if alike < 0.5 else "between"].append(copy)
    write(texts := originals | planted)
    print(f"{sum(map(len, texts.values())) / 1e6:.0f}M characters; planted:", {k: len(v) for k, v in kinds.items()})
    ours("--dedup", "near")  # compiles
    runs = {"scholartok, without dedup": ours(), "scholartok": ours("--dedup", "near")}
    rows = []
    for tool, (cost, kept) in (runs if quick else runs | {"datatrove": datatrove()}).items():
        found = sum(not {copy, of[copy]} <= kept for copy in kinds["close"]) / len(kinds["close"])
        wronged = sum(copy not in kept for copy in kinds["distant"])
        best = best_similarities((texts[name] for name in texts.keys() - kept), [texts[name] for name in kept])
        rows.append(
            [
                tool,
                cost.cpu,
                f"{found:.2%}",
                wronged,
                len(texts) - len(kept),
                *(sum(one < least for one in best) for least in (0.7, 0.5)),
            ]
        )
    header = ["Close copies found", "Distant ones dropped", "All dropped", "Nothing kept within 0.7", "Within 0.5"]
    show(["Tool", "CPU s", *header], rows)

    by_book = defaultdict(str)
    for chunk in (chunk for chunk in chunks if chunk["source"] in ("gutenberg", "pre_1929_books", "doab")):
        by_book[chunk["parent"]] += chunk["text"]
    code, rows = [chunk["text"] for chunk in chunks if chunk["source"] == "code_python"], []
    for name, (distinct, copies) in awkward(list(by_book.values()), code, draw).items():
        write(distinct | copies)
        (plain, _), (cost, kept) = ours(), ours("--dedup", "near")
        best = best_similarities(
            (distinct[one] for one in distinct.keys() - kept), [(distinct.get(one) or copies[one]) for one in kept]
        )
        lost = f"{len(distinct.keys() - kept)} of {len(distinct):,}" + (f", from {min(best):.2f}" if best else "")
        rows.append([name, f"{len(copies.keys() - kept):,} of {len(copies):,}", lost, cost.cpu, plain.cpu])
    show(["Text", "Copies dropped", "Others dropped, and their similarity", "CPU s", "Without, CPU s"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]), Path(sys.argv[2]), "--quick" in sys.argv)
