import html
import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from scholartok_assets import Release
from scholartok_tests.support.s3 import proxy
from scholartok_tests.support.text import jsonl, packed, records

HARD = ["a<|eos|>b", "\0 e\u0301 \U0010ffff", " leading", "x" * 70_000]


@pytest.fixture(scope="session")
def inputs(tmp_path_factory, release):
    """A folder of three files, and each document's ids in input order."""
    folder, texts = tmp_path_factory.mktemp("inputs"), []
    for name in "abc":
        rows = records(name, 150) + [{"text": text} for text in HARD]
        (folder / f"{name}.json.gz").write_bytes(packed([*rows, {"text": None}]))
        texts += [row["text"] for row in rows]
    frozen = Release.open(release)
    ids = list(map(frozen.encode, texts))
    assert list(map(frozen.decode, ids)) == texts
    return folder, ids


@pytest.fixture
def tokenize(cli, inputs, release, tmp_path):
    def run(*options, out="out", source=inputs[0], tokenizer=release, workers=1, status=0):
        arguments = [
            source,
            "--tokenizer",
            tokenizer,
            "--out",
            place := out if "://" in str(out) else tmp_path / out,
            "--workers",
            workers,
            "--shard-tokens",
            60_000,
        ]
        printed = cli("tokenize", *arguments, *options, status=status)
        return printed.err if status else place

    return run


@pytest.fixture
def mixed(cli, release, tmp_path):
    """Writes these sources and a mix of them, and tokenizes it. A source's path is its name, unless it has one."""

    def run(texts, *, out="out", status=0, **keys):
        for name, rows in texts.items():
            (tmp_path / f"{name}.jsonl").write_bytes(jsonl(rows))
        named = [{"name": one} if isinstance(one, str) else one for one in keys.pop("sources", texts)]
        sources = [{"path": f"{one['name']}.jsonl"} | one for one in named]
        (file := tmp_path / "mix.json").write_text(
            json.dumps({"sources": sources, "outputs": {"provenance": True}} | keys)
        )
        options = ["--tokenizer", release, "--out", place := out if "://" in out else tmp_path / out, "--workers", 1]
        printed = cli("tokenize", "--mix", file, *options, status=status)
        return SimpleNamespace(out=place, printed=printed.out + printed.err)

    return run


def words_of(out):
    """The text of a corpus's report."""
    return " ".join(
        html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?mark>", "", (out / "report.html").read_text()))).split()
    )


def rows_of(out, split="train"):
    return [row for path in sorted(out.glob(f"parquet/*/{split}-*")) for row in pq.read_table(path).to_pylist()]


@pytest.fixture
def behind(s3, s3_server, monkeypatch):
    """Puts a proxy with these faults before the bucket. Gives the requests that it gets."""
    from s3fs import S3FileSystem

    def put(fault):
        seen = []
        monkeypatch.setenv("AWS_ENDPOINT_URL", stack.enter_context(proxy(s3_server.endpoint, fault, seen)))
        S3FileSystem.clear_instance_cache()
        return seen

    with ExitStack() as stack:
        yield put
