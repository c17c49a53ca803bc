"""A mix: its weights, its shuffle, and rows that can be traced."""

import json
import re
import shutil
from collections import Counter

import datasets
import numpy as np
import pytest

from scholartok_assets import Release
from scholartok_tests.corpus.conftest import rows_of
from scholartok_tests.sources.test_hub import as_parquet
from scholartok_tests.support.faults import PART, before_renames
from scholartok_tests.support.running import READERS, python, read, shards
from scholartok_tests.support.text import HOSTILE, jsonl, records

WEB, RARE = records("web", 1500, 40), records("rare", 100, 40)
WEIGHTED = [{"name": "web", "weight_percent": 60}, {"name": "rare", "weight_percent": 40, "max_epochs": 4}]
NOTHING_HELD_OUT = {"validation_percent": 0, "test_percent": 0}


def tokens_by_source(rows):
    counts = Counter()
    for row in rows:
        counts[row["source"]] += len(row["input_ids"])
    return counts


def test_shares_are_met_by_whole_passes_and_a_seeded_part_that_are_spread(mixed, cli, tmp_path):
    made = mixed({"web": WEB, "rare": RARE}, sources=WEIGHTED, token_budget=50_000, shard_tokens=4000)
    rows, manifest = rows_of(made.out), read(made.out / "manifest.json")["sources"]
    assert tokens_by_source(rows) == pytest.approx({"web": 30_000, "rare": 20_000}, abs=250)
    assert tokens_by_source(rows) == {name: own["tokens"] for name, own in manifest.items()}
    times = Counter(row["document"] for row in rows if row["source"] == "rare")
    assert set(times.values()) == {int(manifest["rare"]["epochs"]), int(manifest["rare"]["epochs"]) + 1} != {0, 1}
    extra = [int(name[5:]) for name, count in times.items() if count == max(times.values())]
    assert min(extra) < 25 < 75 < max(extra)
    assert all(0.3 < tokens_by_source(rows[n::1][: len(rows) // 4])["rare"] / 12_500 < 0.5 for n in (0, len(rows) // 2))
    held_out = [row["document"] for split in ("validation", "test") for row in rows_of(made.out, split)]
    assert len(set(held_out) - {row["document"] for row in rows}) == len(held_out)
    assert "Warning" not in made.printed
    line = rf"rare\W+20,000\W+{manifest['rare']['tokens']:,}\W+[\d.]+%\W+{manifest['rare']['epochs']:.2f}"
    assert re.search(line, made.printed)
    assert re.search(line, (made.out / "parquet/README.md").read_text())
    cli("verify", made.out, "--mix", tmp_path / "mix.json")


def test_a_source_that_falls_short_is_told_the_epochs_that_mend_it_before_and_after(
    mixed, cli, release, tmp_path, caplog
):
    short = [WEIGHTED[0], WEIGHTED[1] | {"max_epochs": 1.5}]
    made = mixed({"web": WEB, "rare": RARE}, sources=short, token_budget=50_000, on_shortfall="keep")
    reached = tokens_by_source(rows_of(made.out))["rare"]
    (epochs,) = re.findall(rf"Warning: Source rare gives {reached:,} of the 20,000 .* to ([\d.]+) in", made.printed)
    foreseen = cli("check", "--mix", tmp_path / "mix.json", "--sources", "--tokenizer", release).out
    (about,) = re.findall(r"source rare probably cannot reach its share: about ([\d,]+)", caplog.text)
    assert int(about.replace(",", "")) == pytest.approx(reached, rel=0.15)
    on_disk = sum(path.stat().st_size for path in made.out.glob("**/*.parquet"))
    assert 1024 * float(re.findall(r"Disk: about ([\d.]+) KiB", foreseen)[0]) == pytest.approx(on_disk, rel=0.35)
    mended = [WEIGHTED[0], WEIGHTED[1] | {"max_epochs": epochs}]
    assert "Warning" not in mixed({}, sources=mended, token_budget=50_000, out="mended").printed


def test_a_budget_takes_of_each_file_by_its_size(mixed, tmp_path):
    (tmp_path / "skew").mkdir()
    for name, rows in {"big": WEB, **{f"small{n}": records(f"s{n}", 5, 40) for n in range(30)}}.items():
        (tmp_path / f"skew/{name}.jsonl").write_bytes(jsonl(rows))
    rows = rows_of(mixed({}, sources=[{"name": "a", "path": "skew"}], token_budget="30K").out)
    assert np.mean([row["document"].startswith("web") for row in rows]) == pytest.approx(1500 / 1650, abs=0.05)


def test_kept_parts_do_not_excuse_bad_rows(mixed, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(RARE) + b"oops\n")
    mixed({}, sources=[{"name": "a", "max_bad_rows": 1}], keep_parts="parts")
    assert "max_bad_rows" in mixed({}, sources=["a"], keep_parts="parts", out="strict", status=2).printed


def test_kept_parts_serve_other_weights_and_change_no_byte(mixed):
    mixed({"web": WEB, "rare": RARE}, sources=WEIGHTED, token_budget=60_000, keep_parts="parts")
    other = {"sources": [own | {"weight_percent": 50} for own in WEIGHTED], "token_budget": 41_000, "dedup": "exact"}
    fresh = mixed({}, **other, out="fresh").out
    with before_renames(PART, lambda _: None) as encoded:
        assert shards(mixed({}, **other, keep_parts="parts", out="reused").out) == shards(fresh)
    assert not encoded


@pytest.mark.parametrize("name", ["jsonl", "parquet"])
def test_a_spread_budget_draws_on_the_whole_file_and_names_the_right_rows(mixed, release, tmp_path, name):
    rows = [{"text": row["text"]} for row in WEB]
    content = jsonl(rows) if name == "jsonl" else as_parquet(rows)
    (tmp_path / f"a.{name}").write_bytes(content)
    frozen, number_of = Release.open(release), {row["text"]: number for number, row in enumerate(rows)}
    for scan, reaches_the_end in (("heads", False), ("spread", True)):
        out = mixed({}, sources=[{"name": "a", "path": f"a.{name}"}], token_budget=40_000, scan=scan, out=scan).out
        found = {row["document"].partition(":")[2]: frozen.decode(row["input_ids"]) for row in rows_of(out)}
        assert (max(map(number_of.get, found.values())) > 1000) == reaches_the_end
        for place, text in found.items():
            if place.startswith("at byte "):
                assert json.loads(content[int(place[8:].replace(",", "")) :].partition(b"\n")[0]) == {"text": text}
            else:
                assert rows[int(place) - 1] == {"text": text}


def test_a_full_shuffle_is_uniform_where_the_ordinary_one_is_local(mixed):
    count, found = 4000, {}
    for shuffle, seed in (("full", 1), ("full", 2), (True, 1)):
        keys = {"shuffle": shuffle, "seed": seed, "shard_tokens": 2000, "out": f"{shuffle}{seed}", **NOTHING_HELD_OUT}
        order = [int(row["document"][2:]) for row in rows_of(mixed({"a": records("a", count, 4)}, **keys).out)]
        assert sorted(order) == list(range(count))
        steps = np.abs(np.diff(order))
        found[shuffle, seed] = np.corrcoef(order, range(count))[0, 1], steps.mean() / count, np.mean(steps < 40), order
    for rank_correlation, distance, near, _ in (found["full", 1], found["full", 2]):
        assert (abs(rank_correlation) < 0.05, distance, near) == (
            True,
            pytest.approx(1 / 3, abs=0.015),
            pytest.approx(0.02, abs=0.008),
        )
    assert found["full", 1][3] != found["full", 2][3]
    assert found[True, 1][2] > 0.06


@pytest.mark.slow
def test_a_full_shuffle_of_many_windows_is_uniform_too(mixed):
    keys = {"shuffle": "full", "shard_tokens": 100, "outputs": {"provenance": True}, **NOTHING_HELD_OUT}
    order = [int(row["document"][2:]) for row in rows_of(mixed({"a": records("a", 6000, 5)}, **keys).out)]
    assert sorted(order) == list(range(6000))
    assert np.abs(np.diff(order)).mean() / 6000 == pytest.approx(1 / 3, abs=0.015)


def test_every_output_can_be_by_source_and_packed_rows_name_their_documents(mixed, cli, release, tmp_path):
    texts = {"web": WEB[:300], "tokenizers": [*RARE, {"id": HOSTILE, "text": "x" * 900}]}
    outputs = [
        {"provenance": True},
        {"provenance": True, "pack": 100, "rows_per_chunk": 90},
        {"provenance": True, "format": "arrow", "by_source": True},
        {"provenance": True, "format": "mds", "pack": 64},
        *({"format": name, "by_source": True} for name in ("megatron", "nanogpt", "nanotron")),
    ]
    out = mixed(texts, outputs=outputs, shuffle="full", shard_tokens=3000).out
    frozen, cache = Release.open(release), tmp_path / "cache"
    ids = {(name, row["id"]): frozen.encode(row["text"]) for name, rows in texts.items() for row in rows}
    whole = datasets.load_dataset(str(out / "parquet"), cache_dir=cache)
    assert {(r["source"], r["document"]): r["input_ids"] for split in whole.values() for r in split} == ids
    stream = [(token, r["source"], r["document"]) for r in whole["train"] for token in [*r["input_ids"], 2]]
    packed = datasets.load_dataset(str(out / "packed"), cache_dir=cache)
    rows = [row for name, split in packed.items() if name.startswith("train") for row in split]
    assert len(rows) == len(stream) // 100
    for number, row in enumerate(rows):
        own = stream[100 * number : 100 * number + 100]
        assert row["input_ids"] == [token for token, *_ in own]
        assert list(zip(row["source"], row["document"], strict=True)) == list(dict.fromkeys(one[1:] for one in own))
    for name, folder in (("web", "web"), ("tokenizers", "tokenizers_")):
        apart = datasets.load_from_disk(out / "arrow" / folder)
        assert sorted(r["document"] for split in apart.values() for r in split) == sorted(r["id"] for r in texts[name])
    assert '"../../tokenizers/default"' in (out / "arrow/web/README.md").read_text()
    statistics = read(out / "overall_tokenization_stats.json")
    assert statistics["total_bytes"] == sum(len(row["text"].encode()) for rows in texts.values() for row in rows)
    held_out = whole["validation"].filter(lambda row: row["source"] == "web")
    assert statistics["sources"]["web"]["splits"]["validation"] == {
        "num_samples": len(held_out),
        "num_tokens": sum(map(len, held_out["input_ids"])),
        "num_conversations": 0,
        "num_learned": 0,
        "num_bytes": sum(len(frozen.decode(row).encode()) for row in held_out["input_ids"]),
    }
    assert read(out / "manifest.json")["tokenizers"][0]["release"] == f"small/{release.name}"
    assert f"small/{release.name}" in (out / "megatron/web/README.md").read_text()
    cli("verify", out, "--mix", tmp_path / "mix.json", "--sample", 50)


def test_options_give_what_the_keys_give(tokenize, cli, inputs):
    options = ["--shuffle", "full", "--dedup", "exact", "--provenance", "--by-source", "--test-percent", 5]
    out = tokenize(*options)
    (folder,) = (path for path in out.iterdir() if path.is_dir() and path.name != "tokenizers")
    assert sum(map(len, datasets.load_dataset(str(folder), cache_dir=out.with_name("c")).values())) == 454
    cli("verify", out, "--inputs", inputs[0])


@pytest.mark.readers
@pytest.mark.parametrize("pack", [None, 64])
def test_mosaic_reads_the_columns_of_provenance(mixed, pack):
    out = mixed({"rare": RARE}, outputs={"format": "mds", "provenance": True, "pack": pack}, shuffle=False).out
    program = """
import importlib.util, json, sys
sys.modules["streaming"] = importlib.util.module_from_spec(importlib.util.find_spec("streaming"))
from streaming.base.local import LocalDataset
row = LocalDataset(sys.argv[1])[0]
print(json.dumps([row["source"], row["document"], int(row["len"]) == len(row["input_ids"])]))
"""
    source, document, agrees = python(program, out / "mds/train", program=READERS)
    assert (source, agrees) == (["rare"] if pack else "rare", True)
    assert (document[0] if pack else document) in [row["id"] for row in RARE[:3]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shufle": True}, "did you mean `shuffle`"),
        ({"shuffle": "fully"}, "write true, false or full"),
        ({"dedup": "fuzzy"}, "'none', 'exact' or 'near'"),
        ({"min_similarity": 0.9}, "give `dedup: near` too"),
        ({"validation_tokens": 9, "validation_percent": 0, "test_percent": 0}, "give it more than 0"),
        ({"sources": []}, "sources: give at least one"),
        ({"sources": [{"name": "a", "path": "a", "weight_percent": 60}]}, "sum to 60"),
        ({"sources": [{"name": "a", "path": "a", "max_epochs": 2}]}, "give a `token_budget`"),
        ({"decontaminate": "held_out", **NOTHING_HELD_OUT}, "nothing is held out"),
        ({"decontaminate": ["heldout"]}, "or one of the names held_out"),
        ({"decontaminate": [{"name": "a", "path": "q.jsonl"}]}, "the name 'a' is taken"),
        ({"outputs": {"format": "megatron", "provenance": True}}, "`by_source` for all"),
        ({"validation_percent": 20}, "the limit is 10"),
        ({"keep_parts": "https://127.0.0.1/x"}, "cannot lie at https://"),
        ({"id": "r"}, "looks like a recipe"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_read(mixed, tmp_path, keys, words):
    assert words in mixed({}, **{"sources": [{"name": "a", "path": "not there"}]} | keys, status=2).printed
    assert not (tmp_path / "out").exists()


def test_a_mixes_paths_are_relative_to_its_file_and_options_do_not_compete(cli, release, tmp_path):
    shutil.copytree(release, tmp_path / "frozen")
    (tmp_path / "a.jsonl").write_bytes(jsonl(RARE))
    (file := tmp_path / "mix.yaml").write_text("sources: {name: a, path: a.jsonl}\ntokenizers: frozen\nout: tokens")
    assert "--pack cannot be given with --mix" in cli("tokenize", "--mix", file, "--pack", 8, status=2).err
    cli("tokenize", "--mix", file)
    assert list(read(tmp_path / "tokens/manifest.json")["splits"]) == ["train", "validation", "test"]
