"""Large files on several workers, small ones in bundles, and going on from the middle of a file."""

import csv
import gzip
import io
import json
import random

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scholartok_assets import Release
from scholartok_tests.support.faults import PART, before_renames, killed_at
from scholartok_tests.support.running import read, shards
from scholartok_tests.support.text import jsonl, prose, records

SMALL = "--shard-tokens", 6_000, "--provenance", "--max-dropped-percent", 100


def untidy_rows(seed=0):
    """Some have no id and some no text. One is longer than several input splits, and the last are all dropped."""
    draw, rows = random.Random(seed), records("a", 300)
    for row in rows:
        row["kind"], row["id"] = "note", draw.choice([row["id"], None])
        row["text"] = draw.choice([row["text"], row["text"], row["text"][:40], None])
    rows[120]["text"] = "a long one " * 9_000
    return rows + [rows[0] | {"text": ""}] * 5


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO(), row_group_size=7, compression="none")
    return sink.getvalue()


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


SAVED = {
    "a.jsonl": lambda rows: jsonl(rows).replace(b"}\n", b"}\r\n\n", 50).rstrip(),
    "a.jsonl.gz": lambda rows: gzip.compress(jsonl(rows), 0),
    "wide.jsonl": lambda rows: jsonl(rows).decode().encode("utf-16"),
    "array.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "a.csv": as_csv,
    "a.parquet": as_parquet,
}


def saved(tmp_path, name, rows=None):
    (tmp_path / name).write_bytes(SAVED[name](rows or untidy_rows()))
    return tmp_path / name


def training_rows(out):
    return [row for path in sorted(out.rglob("train*.parquet")) for row in pq.read_table(path).to_pylist()]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "wide.jsonl", "a.parquet"])
def test_a_file_that_workers_share_gives_every_document_once_in_order_and_by_its_number(
    tokenize, release, tmp_path, name
):
    with before_renames(PART, lambda _: None) as encoded_here:
        rows = training_rows(tokenize(*SMALL, source=saved(tmp_path, name), workers=2))
    assert not encoded_here
    numbered = [(row["id"] or f"{name}:{number}", row["text"]) for number, row in enumerate(untidy_rows(), 1)]
    frozen = Release.open(release)
    assert [(row["document"], frozen.decode(row["input_ids"])) for row in rows] == [one for one in numbered if one[1]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jsonl.gz", ("--token-budget", 30_000, "--shuffle", "true", "--validation-percent", 10)),
        pytest.param("a.parquet", ("--token-budget", 30_000, "--scan", "heads"), marks=pytest.mark.slow),
        pytest.param("a.jsonl", ("--shuffle", "full"), marks=pytest.mark.slow),
    ],
)
def test_two_workers_go_on_after_one_is_killed_and_give_its_bytes(tokenize, tmp_path, name, options):
    source = saved(tmp_path, name)
    with killed_at(PART, 3):
        tokenize(*SMALL, *options, source=source)
    alone = tokenize(*SMALL, *options, source=source, out="alone")
    assert shards(tokenize(*SMALL, *options, source=source, workers=2)) == shards(alone)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_resume_reads_only_what_is_left(tokenize, tmp_path, name):
    rows = [row | {"text": row["text"][:50], "id": f"{number:04000}"} for number, row in enumerate(records("a", 1200))]
    source = saved(tmp_path, name, rows)

    def bytes_read(out):
        before = psutil.Process().io_counters().read_chars
        with killed_at("/index/", 1):
            tokenize(source=source, out=out)
        return psutil.Process().io_counters().read_chars - before

    with killed_at(PART, 1):
        tokenize(source=source, out="barely begun")
    with killed_at(PART, 16):
        tokenize(source=source)
    assert bytes_read("out") < 0.6 * bytes_read("barely begun")
    (stats,) = read(tokenize(source=source) / "overall_tokenization_stats.json")["subset_stats"].values()
    assert stats["resumed_from"] == 1200


def with_bad_lines(tmp_path, *numbers):
    lines = jsonl(records("a", 300)).splitlines(keepends=True)
    (path := tmp_path / "a.jsonl").write_bytes(
        b"".join(b"{\n" if n in numbers else one for n, one in enumerate(lines, 1))
    )
    return path


def test_bad_rows_are_counted_over_the_whole_file_and_named_by_their_line(tokenize, tmp_path):
    given = {"source": with_bad_lines(tmp_path, 50, 150, 250)}
    assert "a.jsonl: line 50 is not JSON" in tokenize(*SMALL, **given, workers=2, status=2)
    assert "a.jsonl: line 250 is not JSON" in tokenize(*SMALL, "--max-bad-rows", 2, **given, status=2)
    (subset,) = read(tokenize(*SMALL, "--max-bad-rows", 3, **given) / "manifest.json")["subsets"].values()
    assert subset["dropped"] == {"bad_row": 3}


def test_a_row_over_the_limit_is_named_after_a_resume_under_a_lower_one(tokenize, tmp_path):
    source = with_bad_lines(tmp_path, 2)
    with killed_at(PART, 12):
        tokenize(*SMALL, "--max-bad-rows", 1, source=source)
    assert "line 2 is not JSON" in tokenize(*SMALL, source=source, status=2)


def test_a_fault_beyond_the_budget_stops_no_number_of_workers(tokenize, tmp_path):
    options, source = (*SMALL, "--token-budget", 20_000, "--scan", "heads"), with_bad_lines(tmp_path, 280)
    assert shards(tokenize(*options, source=source, workers=2)) == shards(tokenize(*options, source=source, out="one"))


def test_a_truncated_file_is_named_with_its_rows_as_by_one_worker(tokenize, tmp_path):
    (source := tmp_path / "a.jsonl.gz").write_bytes(SAVED[source.name](untidy_rows())[:-9_000])
    told = [tokenize(*SMALL, source=source, workers=n, out=str(n), status=2).splitlines()[-1] for n in (1, 2, 1)]
    assert "truncated" in told[0]
    assert told[0] == told[1] == told[2]


def test_a_field_that_only_the_first_rows_have_is_not_missed_in_a_later_split(tokenize, tmp_path):
    source = saved(tmp_path, "a.jsonl", records("a", 5) + [{"other": "x" * 500}] * 300)
    assert len(training_rows(tokenize(*SMALL, source=source))) == 5


def test_a_table_on_one_line_is_not_cut(tokenize, tmp_path):
    (source := tmp_path / "a.jsonl").write_text(json.dumps({"data": records("a", 200)}))
    assert len(training_rows(tokenize(*SMALL, source=source))) == 200


@pytest.mark.parametrize("one_by_one", [False, True])
def test_small_files_share_parts_and_every_bad_one_is_named(cli, release, tmp_path, one_by_one):
    (folder := tmp_path / "notes").mkdir()
    texts = {f"{number:03}.txt": prose(number, 100, "a") for number in range(300)}
    for name, text in texts.items():
        (folder / name).write_bytes(b"caf\xe9" if name in ("007.txt", "008.txt") else text.encode())
    inputs = sorted(folder.iterdir()) if one_by_one else [folder]
    command = "tokenize", *inputs, "--tokenizer", release, "--out", tmp_path / "out", "--shard-tokens", 10_000
    assert cli(*command, "--provenance", "--workers", 1, status=2).err.count(".txt: the text is not UTF-8") == 2
    for name in ("007.txt", "008.txt"):
        (folder / name).write_text(texts[name])
    with before_renames(PART, lambda _: None) as encoded_again:
        cli(*command, "--provenance", "--workers", 1)
    assert 0 < len(encoded_again) < 5
    frozen, rows = Release.open(release), training_rows(tmp_path / "out")
    assert [(row["document"], frozen.decode(row["input_ids"])) for row in rows] == list(texts.items())
    assert [row["source"] for row in rows] == [name[:3] if one_by_one else "notes" for name in texts]
