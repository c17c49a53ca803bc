"""`dedup: near`, judged by a similarity that is worked out exactly."""

import random
import re
import textwrap

import pytest

from scholartok_tests.corpus.conftest import rows_of, words_of
from scholartok_tests.corpus.test_cleaning import SPLITS, split_of
from scholartok_tests.support.chat import turns
from scholartok_tests.support.faults import killed_at
from scholartok_tests.support.running import read, scholartok, shards
from scholartok_tests.support.text import jsonl, prose, records

NO_SPLITS = {"dedup": "near", "validation_percent": 0, "test_percent": 0}


def similarity(one, other):
    letters = (re.sub(r"[\W_]", "", text.lower()).encode() for text in (one, other))
    a, b = ({own[n : n + 24] for n in range(len(own) - 23)} for own in letters)
    return len(a & b) / len(a | b)


def chinese(seed, length):
    draw = random.Random(seed)
    return "".join(
        chr(0x4E00 + int(draw.paretovariate(0.4)) % 3000) + "，" * (draw.random() < 0.1) for _ in range(length)
    )


def edited(text, share, seed):
    """With this share of it, in one stretch, replaced."""
    length = int(len(text) * share)
    start = random.Random(seed).randrange(len(text) - length)
    return text[:start] + prose(seed, length, "edit")[:length] + text[start + length :]


def named(texts):
    return [{"id": str(number), "text": text} for number, text in enumerate(texts)]


def kept(out):
    return {row["document"] for split in SPLITS for row in rows_of(out, split)}


def test_close_copies_go_and_distant_ones_stay(mixed, cli, tmp_path):
    originals = [prose(n, [30, 200, 1500][n % 3], "own") for n in range(90)] + [chinese(n, 900) for n in range(30)]
    disguises = [lambda t: textwrap.fill(t, 40), str.upper, "Home | News\n{}".format, "{}\n".format]
    close = [disguise(text) for text in originals for disguise in disguises] + [
        edited(t, 0.01, 0) for t in originals[1::3]
    ]
    distant = [edited(text, 0.7, n) for n, text in enumerate(originals)]
    assert max(map(similarity, originals, distant)) < 0.5
    others = [row | {"id": f"close {row['id']}"} for row in named(close)] + [
        {"id": f"far {n}", "text": t} for n, t in enumerate(distant)
    ]
    made = mixed({"a": named(originals), "b": others}, **NO_SPLITS, shard_tokens=20_000)
    assert kept(made.out) == {*map(str, range(120)), *(f"far {n}" for n in range(120))}
    dropped = read(made.out / "manifest.json")["sources"]["b"]["dropped"]
    assert sum(dropped.values()) == len(close)
    assert f"b a Near copies, dropped {dropped['near_copy']}" in words_of(made.out)
    cli("verify", made.out, "--mix", tmp_path / "mix.json")


@pytest.mark.parametrize("least", [0.6, 0.8])
def test_a_document_goes_only_for_one_that_stays_and_never_through_a_chain(mixed, least):
    words = prose(0, 3000, "own").split()
    texts = [" ".join(words[start : start + 400]) for start in range(0, 2000, 8)]
    stay = sorted(map(int, kept(mixed({"a": named(texts)}, **NO_SPLITS, min_similarity=least).out)))
    for number in set(range(len(texts))) - set(stay):
        nearest = sorted(stay, key=lambda other: abs(other - number))[:2]
        assert max(similarity(texts[number], texts[other]) for other in nearest) > least - 0.12
    assert len(stay) < 250 * (1 - 0.96) / (1 - least) * 1.6


def test_a_common_header_and_very_short_texts_drop_nothing(mixed):
    header = prose("licence", 150, "law")
    texts = [f"{header}\n{prose(n, 120, 'code')}" for n in range(400)] + ["1+1=2", "1-1=2", "Yes.", "yes", "!!!", "???"]
    texts += ["".join(f"{chr(first + n)}\ufe0f " for n in range(40)) for first in (0x2600, 0x2640)]
    assert kept(mixed({"a": named([*texts, texts[200].upper()])}, **NO_SPLITS).out) == set(map(str, range(408)))


def test_of_a_crowd_of_copies_one_stays(mixed):
    text = prose(0, 40, "own")
    copies = named([text + "\n" * (n % 50) + "." * (n // 50) for n in range(3000)] + [text] * 500)
    assert kept(mixed({"a": copies}, **NO_SPLITS, shard_tokens=50_000).out) == {"0"}


def test_a_held_out_copy_wins_and_weights_are_met_afterwards(mixed):
    first = records("a", 300, 40)
    second = [{"id": f"again {n}", "text": f"{row['text']}\n"} for n, row in enumerate(first)] + records("b", 300, 40)
    out = mixed({"a": first, "b": second}, dedup="near", token_budget=24_000).out
    texts = [row["document"].replace("again ", "a-") for split in SPLITS for row in rows_of(out, split)]
    assert len(set(texts)) == len(texts)
    assert [own["tokens"] for own in read(out / "manifest.json")["sources"].values()] == pytest.approx(
        [12_000] * 2, abs=200
    )
    whole = mixed({}, sources=["a", "b"], dedup="near", out="whole").out
    twins = {row["document"]: re.sub("^a-", "again ", row["document"]) for row in rows_of(whole)}
    assert {split_of(twin) for twin in twins.values()} == {"train"}


def test_the_document_that_is_kept_is_not_one_that_holds_a_benchmark(mixed, tmp_path):
    text, question = prose(0, 600, "own"), prose(1, 20, "quiz")
    (tmp_path / "quiz.jsonl").write_bytes(jsonl([{"text": question}]))
    assert kept(mixed({"a": named([text + question, text])}, **NO_SPLITS, decontaminate="quiz.jsonl").out) == {"1"}


def test_conversations_that_share_only_a_long_prompt_stay(cli, chat_release, tmp_path):
    system, answer = prose(0, 600, "own"), prose(1, 200, "own")
    talks = [turns(f"Is {n} even?", "No" if n % 2 else "Yes", system=system) for n in range(9)]
    talks += [turns("Tell me", answer), turns("Tell me!", answer.upper())]
    (source := tmp_path / "a.jsonl").write_bytes(jsonl([{"messages": messages} for messages in talks]))
    options = [
        "--messages-field",
        "messages",
        "--dedup",
        "near",
        "--tokenizer",
        chat_release,
        "--out",
        tmp_path / "out",
    ]
    assert "Dropped rows: 1 near_copy" in cli("tokenize", source, *options).out


@pytest.mark.slow
def test_the_result_depends_on_no_worker_and_no_kill(mixed, release, tmp_path):
    rows = records("a", 900, 40)
    keys = {"dedup": "near", "shard_tokens": 10_000, "validation_tokens": 2000}
    calm = mixed(
        {"a": rows, "b": [{"text": row["text"].title()} for row in rows[::2]] + records("b", 99)}, **keys, out="calm"
    )
    scholartok(
        "tokenize", "--mix", tmp_path / "mix.json", "--tokenizer", release, "--out", tmp_path / "two", "--workers", 2
    )
    for stage in ("hold_out", "sign", "link", "group", "scatter_signatures", "compare", "clean", "write_shard"):
        with killed_at(rf"/{stage}/.*\.json$", 1 if stage in ("group", "clean") else 2):
            mixed({}, sources=["a", "b"], **keys)
    assert shards(mixed({}, sources=["a", "b"], **keys).out) == shards(calm.out) == shards(tmp_path / "two")
