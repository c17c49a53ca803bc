"""The report of a corpus, and `show`."""

import json
from collections import Counter

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from scholartok_assets import Release
from scholartok_tests.corpus.conftest import rows_of, words_of
from scholartok_tests.support.chat import turns
from scholartok_tests.support.running import read
from scholartok_tests.support.text import HOSTILE, jsonl, prose, records

FIRST = [row | {"score": n % 4} for n, row in enumerate(records("a", 200, 30))] + [{"text": "", "score": 9}]
SECRET = f"{HOSTILE} {prose(0, 60, 'secret')}"
SECOND = [*records("b", 60, 30), {"text": SECRET}, {"text": f"{SECRET} changed"}, {"text": FIRST[1]["text"]}]
SOURCES = [
    {"name": "a", "where": "score > 0", "weight_percent": 20},
    {"name": "b", "weight_percent": 80, "max_epochs": 4},
]
KEYS = {"sources": SOURCES, "token_budget": 20_000, "dedup": "near", "validation_percent": 0, "test_percent": 0}


def test_the_report_accounts_for_every_row_and_every_token(mixed, release):
    out = mixed({"a": FIRST, "b": SECOND}, **KEYS).out
    report, rows, frozen = words_of(out), rows_of(out), Release.open(release)
    trained = {name: [len(row["input_ids"]) for row in rows if row["source"] == name] for name in "ab"}
    for words in (
        "a 4,000 20.00%",
        "Rows read 201 100.00%",
        "Empty text empty_text -1 ",
        "filtered_by_where -50 24.88%",
        f"Beyond the budget -{149 - len(trained['a'])} ",
        f"Repeated in later epochs +{len(trained['b']) - 62} ",
        f"Trained on {len(trained['b'])} {len(trained['b']) / 63:.2%} {sum(trained['b']):,}",
        "a b Exact copies, dropped 1",
        "b the same source Near copies, dropped 1",
        "Dropped b: b.jsonl:62",
        "changed Kept b: b.jsonl:61",
        "score > 0",
    ):
        assert words in report
    assert "<script>" not in (out / "report.html").read_text()
    counts = Counter(number for row in rows for number in row["input_ids"])
    assert read(out / "token_counts.json")["counts"] == {"default": [counts[number] for number in range(1000)]}
    never = [number for number in range(4, 1000) if not counts[number]]
    assert f"Never: {len(never)} {frozen.decode(never[:1])} " in report
    assert "<|eos|>" in report.partition("Special tokens that occur under 100 times")[2]


def test_without_passages_it_quotes_no_document(mixed):
    report = words_of(mixed({"a": FIRST, "b": SECOND}, **KEYS, report={"passages": False}).out)
    assert ("Dropped b: b.jsonl:62" in report, " ".join(SECRET.split()[-5:]) in report) == (True, False)


def test_text_that_a_tokenizer_loses_is_told_by_source(cli, tmp_path):
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.WhitespaceSplit()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.train_from_iterator(
        ["one two six"], trainers.WordPieceTrainer(special_tokens=["[UNK]"], show_progress=False)
    )
    tokenizer.save(str(file := tmp_path / "tokenizer.json"))
    texts = {"whole": "one two six two", "capitals": "ONE two six six", "unknown": "one two 汉字 two"}
    for name, text in texts.items():
        (tmp_path / f"{name}.jsonl").write_bytes(jsonl([{"text": text}] * 3))
    inputs = [tmp_path / f"{name}.jsonl" for name in texts]
    printed = cli("tokenize", *inputs, "--tokenizer", file, "--out", out := tmp_path / "out").out
    assert "whole 0% 0% capitals 0% 20.0% unknown 25.0% 14.3%" in words_of(out)
    assert "cannot give back all of capitals (about 20% of its characters; 0% unknown tokens), unknown (" in printed
    assert "but 6 do not decode to their text" in cli("verify", out, "--inputs", *inputs).out
    (foreign := tmp_path / "foreign.jsonl").write_bytes(jsonl([{"text": "汉字 " * n} for n in (40, 50, 60)]))
    printed = cli("tokenize", foreign, "--dedup", "near", "--tokenizer", file, "--out", tmp_path / "near").out
    assert ("near_copy" in printed, "100% unknown tokens" in printed) == (False, True)


def test_no_document_is_quoted_as_kept_that_was_dropped(mixed):
    texts = [SECRET, f"{SECRET} changed", f"{SECRET} changed"]
    report = words_of(
        mixed({"a": [{"text": text} for text in texts]}, dedup="near", validation_percent=0, test_percent=0).out
    )
    assert ("Kept a: a.jsonl:1" in report, "Kept a: a.jsonl:2" in report) == (True, False)


def shown(cli, out, *options):
    return json.loads(cli("show", out, "--json", *options).out)


def text_of(document):
    return "".join(span["text"] for span in document["spans"])


@pytest.mark.parametrize("add_bos", [False, True])
def test_show_gives_the_same_documents_in_every_format(mixed, cli, add_bos):
    plain = [{"format": name} for name in ("parquet", "arrow", "nanogpt", "llmc", "megatron", "nanotron", "mds")]
    packed = [{"format": "mds", "name": "cut", "pack": 300, "provenance": True}]
    packed += [{"name": "fit", "pack": 300, "packing": "best_fit", "provenance": True}]
    outputs = [output | {"add_bos": add_bos} for output in [*plain, *packed]]
    rows, keys = records("a", 120, 30), {"shuffle": False, "validation_percent": 0, "test_percent": 0}
    out = mixed({"a": rows}, outputs=outputs, shard_tokens=5000, **keys).out
    texts = {row["id"]: row["text"] for row in rows}
    for output in plain:
        found = shown(cli, out, "--output", output["format"], "--row", 118, "--count", 5)
        bare = [text_of(row["documents"][0]).replace("<|eos|>", "").replace("<|bos|>", "") for row in found]
        assert ([row["row"] for row in found], bare) == ([118, 119], [texts["a-118"], texts["a-119"]])
    for output in packed:
        (row,) = shown(cli, out, "--output", output["name"], "--row", 20)
        assert sum(document["tokens"] for document in row["documents"]) == len(row["input_ids"])
        assert all(one["ends"] == text_of(one).endswith("<|eos|>") for one in row["documents"])
        middle = row["documents"][1]
        assert text_of(middle) == "<|bos|>" * add_bos + texts[middle["document"]] + "<|eos|>"
    assert "has 120 such rows" in cli("show", out, "--row", 120, status=2).err


def test_show_finds_a_source_and_a_split_in_a_bucket(mixed, cli, s3):
    outputs = [{"name": "bare"}, {"provenance": True}, {"format": "megatron", "by_source": True}]
    out = mixed({"a": FIRST, "b": records("b", 60, 30)}, outputs=outputs, out=f"{s3.url}/out").out
    texts = {row["text"] for row in records("b", 60, 30)}
    for options in ([], ["--output", "megatron"]):
        found = [row["documents"][0] for row in shown(cli, out, "--source", "b", "--split", "validation", *options)]
        assert [(one["source"], text_of(one).removesuffix("<|eos|>") in texts) for one in found] == [("b", True)] * 3
    assert "do not tell their sources" in cli("show", out, "--source", "b", "--output", "bare", status=2).err
    assert "one of: a, b" in cli("show", out, "--source", "c", status=2).err


def test_show_marks_what_is_learned_and_lets_no_text_steer_the_terminal(cli, chat_release, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl([{"messages": turns("Hi\x1b[31m", "One\nTwo")}]))
    cli("tokenize", source, "--messages-field", "messages", "--tokenizer", chat_release, "--out", tmp_path / "out")
    assert cli("show", tmp_path / "out").out.splitlines()[1:-2] == [
        "        ┌ a",
        "        │ <|im_start|>user⏎",
        "        │ Hi\\x1b[31m<|im_end|>⏎",
        "        │ <|im_start|>assistant⏎",
        "learned │ One⏎",
        "learned │ Two<|im_end|>",
        "        │ ⏎",
    ]
