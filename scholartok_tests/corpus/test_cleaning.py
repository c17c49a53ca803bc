"""Exact copies, and protected text."""

import random
import textwrap
from collections import Counter

import pytest

from scholartok_assets import Release
from scholartok_assets.sampling.split import bucket
from scholartok_tests.corpus.conftest import rows_of, words_of
from scholartok_tests.support.faults import SHARD, damage, killed_at
from scholartok_tests.support.running import read, shards
from scholartok_tests.support.text import HOSTILE, jsonl, prose, records

SPLITS = ("train", "validation", "test")
FIRST = records("a", 600, 30)
SECOND = records("b", 300, 30) + [{"id": f"again-{n}", "text": row["text"]} for n, row in enumerate(FIRST[:200])]
HEADER = f"Copyright. {prose('licence', 150, 'law')}\n\n"


def texts_of(out, release):
    frozen = Release.open(release)
    return {split: [frozen.decode(row["input_ids"]) for row in rows_of(out, split)] for split in SPLITS}


def split_of(name):
    return {0: "validation", 1: "test"}.get(bucket(name), "train")


def test_copies_are_always_counted_and_dedup_keeps_the_held_out_one(mixed, cli, release, tmp_path):
    made = mixed({"a": FIRST, "b": SECOND}, shard_tokens=8000)
    before = texts_of(made.out, release)
    assert set(before["train"]).isdisjoint([*before["validation"], *before["test"]])
    across = Counter({"test in validation": sum(text in before["validation"] for text in before["test"])})
    within = Counter({split: len(own) - len(set(own)) for split, own in before.items()})
    assert read(made.out / "manifest.json")["copies"] == {"within": +within, "across": +across}
    assert f"{within['train']} in train repeat an earlier one" in made.printed
    made = mixed({}, sources=["a", "b"], dedup="exact", shard_tokens=8000, out="clean")
    after = texts_of(made.out, release)
    assert sorted(text for own in after.values() for text in own) == sorted({row["text"] for row in FIRST + SECOND})
    assert (set(after["validation"]), "Warning" in made.printed) == (set(before["validation"]), False)
    assert sum(own["dropped"]["exact_copy"] for own in read(made.out / "manifest.json")["sources"].values()) == 200
    cli("verify", made.out, "--mix", tmp_path / "mix.json")


def test_shares_are_met_after_dedup(mixed):
    mostly_copies = [
        row if n % 4 == 0 else {"id": row["id"], "text": FIRST[0]["text"]}
        for n, row in enumerate(records("b", 2400, 30))
    ]
    out = mixed({"a": FIRST, "b": mostly_copies}, token_budget=40_000, dedup="exact").out
    rows = rows_of(out)
    for name in "ab":
        assert sum(len(row["input_ids"]) for row in rows if row["source"] == name) == pytest.approx(20_000, abs=200)
    assert len({tuple(row["input_ids"]) for row in rows}) == len(rows)


def disguised(text, number):
    """Wrapped anew, or in capitals, or with one word in fifty changed; and half the time inside other text."""
    words = [f"zq{n}" if n % 50 == 49 else word for n, word in enumerate(text.split())]
    copy = [textwrap.fill(text, 40), text.upper().replace(",", "\u2019"), " ".join(words)][number % 3]
    return f"{prose(number, 300, 'around')}\n{copy}\n{prose(-number, 300, 'around')}" if number % 2 else copy


def test_planted_copies_are_dropped_and_a_shared_licence_header_drops_nothing(mixed, cli, tmp_path):
    draw = random.Random(0)
    rows = [
        {"id": f"d{n}", "text": HEADER * (n % 3 == 0) + prose(n, draw.choice([2, 25, 120, 900]), "own")}
        for n in range(600)
    ]
    questions = [f"{prose(n, 8, 'quiz').strip()}. {prose(-n - 1, 6, 'quiz').strip()}?" for n in range(40)]
    questions += ["Tom has 3 apples. How many are left?"]
    questions += [
        f"A train leaves the station at dawn with {n} people on board. How many of them are asleep?" for n in range(5)
    ]
    (tmp_path / "quiz.jsonl").write_bytes(jsonl([{"id": HOSTILE, "question": text} for text in questions]))
    long_enough = [
        row["text"] for row in rows if split_of(row["id"]) != "train" and len(row["text"].removeprefix(HEADER)) > 100
    ]
    texts = [*long_enough, *questions, *[questions[0]] * 50]
    names = (name for n in range(9999) if split_of(name := f"planted{n}") == "train")
    planted = [{"id": next(names), "text": disguised(text, n)} for n, text in enumerate(texts)]
    protect = ["held_out", {"name": "quiz", "path": "quiz.jsonl", "text_field": "question"}]
    made = mixed(
        {"own": rows, "planted": [*planted, {"id": next(names), "text": "another"}]},
        decontaminate=protect,
        shard_tokens=30_000,
    )
    kept = {row["document"] for split in SPLITS for row in rows_of(made.out, split)}
    assert [row["id"] for row in planted if row["id"] in kept] == []
    assert {row["id"] for row in rows} <= kept
    dropped = read(made.out / "manifest.json")["sources"]["planted"]["dropped"]
    assert dropped == {"holds_held_out": len(long_enough), "holds_quiz": len(questions) + 50}
    report = words_of(made.out)
    assert f"holds_quiz -{len(questions) + 50} " in report
    assert (f"Dropped planted: {planted[0]['id']} " in report, "Protected quiz: <script>" in report) == (True, True)
    assert "<script>" not in (made.out / "report.html").read_text()
    cli("verify", made.out, "--mix", tmp_path / "mix.json")


def left_by(mixed, tmp_path, texts, benchmarks):
    for name, own in benchmarks.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "test.jsonl").write_bytes(jsonl([{"text": text} for text in own]))
    rows = [{"id": str(n), "text": f"{prose(n, 50, 'around')} {text} {prose(-n, 50)}"} for n, text in enumerate(texts)]
    protect, keys = [f"{name}/test.jsonl" for name in benchmarks], {"validation_percent": 0, "test_percent": 0}
    out = mixed({"a": [*rows, {"id": "-1", "text": "other"}]}, decontaminate=protect, **keys).out
    return sorted(texts[int(row["document"])] for row in rows_of(out) if row["document"] != "-1")


QUESTIONS = [f"{prose(n, 8, 'quiz').strip()}. {prose(-n - 1, 9, 'quiz').strip()}?" for n in range(20)]
TEMPLATE = "Read the following question with care, and then give the letter of the right answer: "


@pytest.mark.parametrize(
    "benchmarks",
    [
        {"bare": QUESTIONS, "before": [f"Q: {q}" for q in QUESTIONS], "after": [f"{q} A:" for q in QUESTIONS]},
        {"rows": [f"{q} Answer: {choice}" for q in QUESTIONS for choice in "ABCD"]},
        {"template": [TEMPLATE + q for q in QUESTIONS]},
        {"header": [HEADER * (n < 3) + q for n, q in enumerate(QUESTIONS)]},
    ],
    ids=" ".join,
)
def test_a_question_is_found_however_its_benchmarks_are_laid_out(mixed, tmp_path, benchmarks):
    marked_up = [f"<p>{q[: len(q) // 2]}</p><p>{q[len(q) // 2 :]}</p>" for q in QUESTIONS]
    assert left_by(mixed, tmp_path, [*QUESTIONS, *marked_up, TEMPLATE, HEADER], benchmarks) == sorted(
        [TEMPLATE, HEADER]
    )


def test_a_question_that_only_a_number_tells_from_its_template_needs_that_number(mixed, tmp_path, caplog):
    ask = "A train leaves the station at dawn with {} people on board. How many of them are asleep?".format
    assert left_by(mixed, tmp_path, [ask(3), ask(77)], {"quiz": [*map(ask, range(9)), "Why?"]}) == [ask(77)]
    assert "texts that have under 27 bytes of letters, or only boilerplate: test: " in caplog.text


def test_a_held_out_file_with_nothing_but_a_header_drops_no_other(mixed):
    rows = [
        {"id": f"{project}/{n}", "text": f"Copyright project {project}. {HEADER}{prose(f'{project}{n}', 60) * bool(n)}"}
        for project in range(60)
        for n in range(5)
    ]
    assert read(mixed({"a": rows}, decontaminate="held_out").out / "manifest.json")["sources"]["a"]["dropped"] == {}


def test_a_scarce_source_keeps_the_texts_that_a_plentiful_one_has_too(mixed):
    web, keys = records("web", 3000, 30), {"validation_percent": 0, "test_percent": 0, "dedup": "exact"}
    books = read(mixed({"web": web, "books": web[::30]}, token_budget=20_000, **keys).out / "manifest.json")
    assert books["sources"]["books"]["dropped"] == {} != books["sources"]["web"]["dropped"]


def test_a_benchmark_without_text_is_refused(mixed, tmp_path):
    (tmp_path / "quiz.jsonl").write_bytes(jsonl([{"text": None}]))
    assert "quiz cannot be protected" in mixed({"a": FIRST}, decontaminate="quiz.jsonl", status=2).printed
    assert not list(tmp_path.glob("out/**/*.bin"))


EVERYTHING = {
    "sources": [{"name": "a", "weight_percent": 30}, {"name": "b", "weight_percent": 70, "max_epochs": 3}],
    "token_budget": 60_000, "scan": "spread", "dedup": "exact", "decontaminate": "held_out", "shuffle": "full",
    "shard_tokens": 8000, "outputs": [{"provenance": True}, {"format": "megatron", "by_source": True}],
}  # fmt: skip


@pytest.mark.parametrize(
    ("moment", "number", "lost"),
    [
        ("/mix/", 1, "parts-*/*.bin"),
        ("/clean/", 1, "find_copies/*.bin"),
        ("/search/", 2, "protect/*.bin"),
        ("/shuffle/.*json", 3, "shuffle/*.bin"),
        (SHARD, 4, None),
        (SHARD, 4, "shuffle/*.bin"),
        (SHARD, 4, "mix/*.bin"),
    ],
)
@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_same_bytes_with_all_of_it_on(mixed, tmp_path, moment, number, lost):
    calm = mixed({"a": FIRST, "b": SECOND}, **EVERYTHING, out="calm").out
    with killed_at(moment, number):
        mixed({}, **EVERYTHING)
    if lost:
        for path in [min(files := list((tmp_path / "out/.unfinished").glob(lost))), max(files)]:
            damage(path, "zeros")
    assert shards(mixed({}, **EVERYTHING).out) == shards(calm)
