"""A source's `where`."""

import csv
import json
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scholartok_assets.recipe.conditions import parse_condition
from scholartok_assets.sampling.chunks import read_texts
from scholartok_assets.sources.conditions import with_verdicts
from scholartok_assets.util.errors import InputError
from scholartok_tests.support.running import mix, read
from scholartok_tests.support.text import jsonl, prose, write_recipe

ROWS = [
    {"id": f"d{n}", "text": prose(n, 10 + n % 40), "int_score": n % 6, "Score": n % 7 / 2, "ok": n % 5 > 0}
    | {"meta": {"lang": ["en", "de"][n % 3 == 0]}}
    for n in range(900)
]
WHERE = "int_score >= 4 AND length(text) > 200 AND ok AND (meta.lang = 'en' OR score < 1.5)"
WANTED = [
    row["id"]
    for row in ROWS
    if row["int_score"] >= 4
    and len(row["text"]) > 200
    and row["ok"]
    and (row["meta"]["lang"] == "en" or row["Score"] < 1.5)
]


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=100)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *((row | {"meta": json.dumps(row["meta"])}).values() for row in rows)])
    else:
        path.write_bytes(jsonl(rows))
    return path


@pytest.fixture
def tokenize(cli, release, tmp_path):
    def run(source, where, status=0):
        options = ["--tokenizer", release, "--out", tmp_path / "out", "--workers", 1, "--provenance"]
        return cli("tokenize", source, "--where", where, *options, status=status)

    return run


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_a_corpus_has_the_rows_for_which_it_holds_and_counts_the_others(tokenize, cli, tmp_path, name):
    tokenize(source := save(tmp_path / name, ROWS), WHERE)
    assert pq.read_table(tmp_path / "out/default")["document"].to_pylist() == WANTED
    assert read(tmp_path / "out/manifest.json")["sources"]["a"]["dropped"] == {"filtered_by_where": 900 - len(WANTED)}
    cli("verify", tmp_path / "out", "--inputs", source, "--where", WHERE)


def test_a_tokenizer_is_fitted_to_those_rows_alone(tmp_path):
    save(tmp_path / "a.jsonl", ROWS)
    sizes = {"training_utf8_bytes": 20_000, "validation_utf8_bytes": 2000}
    recipe = write_recipe(tmp_path, [{"name": "a", "path": "a.jsonl", "where": "int_score >= 4"}], **sizes)
    texts = [text for batch in read_texts(mix(recipe, tmp_path / "home").path("train")) for text in batch]
    kept = "\0".join(row["text"] for row in ROWS if row["int_score"] >= 4)
    assert len(texts) > 50
    assert all(text in kept for text in texts)


@pytest.mark.parametrize(
    ("where", "values", "verdicts"),
    [
        ("a > 3", [4, 3.5, "10", " 2", "", "n/a", None, float("nan"), 10**30], "111000001"),
        ("a = '02139'", ["02139", "2139", 2139], "100"),
        ("NOT a", [False, True, "False", "true", "", None], "101000"),
        ("a = true", [True, "True", "false", 1], "1101"),
        ("a IS NULL", [None, 0, "x"], "100"),
        ("a >= '2020-06'", ["2021-01-01", "2019-12-31"], "10"),
        ("a > DATE '2020-06-01'", ["2021-01-01", date(2019, 1, 1), datetime(2020, 6, 2, 3), "n/a", None], "10100"),
        ("a > '2020-06-01 12:00'", ["2020-06-01T11:00", "2020-06-01 13:00", datetime(2020, 6, 1, 13)], "011"),
        ("DATE_PART('year', a) = 2020", ["2020-06-01T11:00:00Z", "2021-01-01"], "10"),
        ("a >= '2020-06-01 12:00:00'", ["2020-06-01 13:00:00 UTC", "2020-06-01 11:00:00 +0000"], "10"),
        ("a LIKE '2020-06-01 %' OR a LIKE '% 09:%'", ["2020-06-01 12:00:00", "2020-06-02 12:00:00"], "10"),
        ("a > 2000 OR a = 1234567.875", ["1990-06-01", 3000], "01"),
        ("a = 1234567.875", [1234567.875], "1"),
        ("a >= 0.7", [float(np.float32(0.7)), 0.7, "0.7", 0.69999], "1110"),
        ("a = 9007199254740993", [9007199254740993, "9007199254740993", "9007199254740992"], "110"),
        ("a > 3", ["007", "002"], "10"),
        ("ARRAY_CONTAINS(a, 'x')", [["y", "x"], [], None, ["y"]], "1000"),
        ("'x' = ANY(a) OR ARRAY_LENGTH(a) IN (3, 4)", [["y", "x"], ["y"] * 3, ["y"]], "110"),
        ("a LIKE '%SELECT * FROM b.c%'", ["x SELECT * FROM b.c", "\ud800"], "10"),
    ],
)
def test_a_verdict_does_not_depend_on_the_neighbouring_rows(where, values, verdicts):
    rows, expected = [{"a": value} for value in values], [verdict == "1" for verdict in verdicts]
    assert [kept for _, kept in with_verdicts(rows, where)] == expected
    assert [kept for row in rows for _, kept in with_verdicts([row], where)] == expected


@pytest.mark.parametrize(
    ("where", "value"),
    [("a > 3", "3,5"), *(("a >= '2020-06'", day) for day in ("02/06/2020", "2.6.2020", "2 Jun 2020", "June 2, 2020"))],
)
def test_a_number_or_a_date_in_a_local_form_is_refused_with_a_way_to_read_it(where, value):
    with pytest.raises(InputError, match=" as in ") as refusal:
        list(with_verdicts([{"a": value}], where))
    advice = str(refusal.value).partition(" as in ")[2].removesuffix(".").replace("score", "a")
    assert [kept for _, kept in with_verdicts([{"a": "3,5" if "," in value[:3] else "02/06/2020"}], advice)] == [True]


def test_two_fields_are_compared_as_what_they_are():
    pairs = [("007", "x"), ("007", "7"), ("", "x"), ("12", "x"), ("x", "x"), ("7", 7), ("2.0", 2)]
    assert [kept for _, kept in with_verdicts([{"a": a, "b": b} for a, b in pairs], "a != b")] == [1] * 4 + [0] * 3
    assert [kept for _, kept in with_verdicts([{"a": "10", "b": "9"}], "a > b")] == [True]


@pytest.mark.parametrize(
    "where",
    [
        "id IN (SELECT * FROM read_csv('{}'))",
        "id IN (FROM '{}')",
        "id IN (/* distinct */FROM '{}')",
        "int_score > avg(int_score)",
        "row_number() OVER (ORDER BY id) < 9",
        "int_score > 9 * random()",
        "day < current_date",
        "day < now()",
    ],
)
def test_it_reads_the_row_and_nothing_else(tmp_path, where):
    with pytest.raises(ValueError, match="the row and nothing else"):  # opening that file would be another error
        parse_condition(where.format(tmp_path / "missing.csv"))


@pytest.mark.parametrize("where", ["int_score >=", "int_score > 3 AN", "'a' = 'b'", "a = 1; b", "columns('x') > 1"])
def test_check_refuses_one_that_does_not_parse(cli, tmp_path, where):
    recipe = write_recipe(tmp_path, [{"name": "a", "path": "not there", "where": where}])
    assert f"sources[0] (a).where: {where!r}" in cli("check", recipe, status=2).err


@pytest.mark.parametrize(
    ("where", "told"),
    [
        ("quality > 3", "`quality`, which none of its 900 rows has. Their fields are: id, text, int_score, Score"),
        ("meta.language = 'en'", "meta, meta.lang."),
        ("meta.lang = 'English'", "`meta.lang`: 'en' (600), 'de' (300)"),
        ("int_score = ANY(int_score)", "the row and nothing else"),
        ("int_score + 1", "not true or false"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused_with_what_the_rows_have(tokenize, cli, tmp_path, where, told):
    assert told in tokenize(save(tmp_path / "a.jsonl", ROWS), where, status=2).err
    recipe = write_recipe(tmp_path, [{"name": "a", "path": "a.jsonl", "where": where}])
    assert told in cli("check", recipe, "--sources", status=2).err


def test_rows_that_are_kept_may_come_late_and_a_field_may_be_in_few_rows(tokenize, tmp_path):
    rows = [{"text": f"row {n}", "n": n} | ({"gone": True} if n == 12_001 else {}) for n in range(12_010)]
    tokenize(save(tmp_path / "a.jsonl", rows), "n >= 12000 AND gone IS NULL")
    assert pq.read_table(tmp_path / "out/default").num_rows == 9
