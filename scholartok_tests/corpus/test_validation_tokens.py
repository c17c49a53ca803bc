"""One validation set for every mix."""

import pytest

from scholartok_assets.sampling.split import bucket
from scholartok_tests.corpus.conftest import rows_of, words_of
from scholartok_tests.support.running import read
from scholartok_tests.support.text import packed, prose

TEXTS = {
    name: [{"id": f"{name}{n}", "url": f"page {name}{n // 2}", "text": prose(n, 30, name)} for n in range(count)]
    for name, count in (("a", 2500), ("b", 900))
}
PARENTS = {row["id"]: row["url"] for rows in TEXTS.values() for row in rows}


def sources(a, b, **keys):
    return [{"name": "a", "weight_percent": a}, {"name": "b", "path": "b.json.gz", "weight_percent": b, **keys}]


def held_out(out):
    return {split: sorted(row["document"] for row in rows_of(out, split)) for split in ("validation", "test")}


def test_the_held_out_documents_are_the_same_in_every_mix_and_none_is_trained_on(mixed, cli, tmp_path):
    (tmp_path / "b.json.gz").write_bytes(packed(TEXTS["b"]))
    mixes = [
        {"sources": sources(50, 50), "token_budget": 4000},
        {
            "sources": sources(10, 90, max_epochs=3),
            "token_budget": 150_000,
            "seed": 5,
            "dedup": "near",
            "scan": "heads",
        },
        {"sources": sources(None, None), "shuffle": False, "shard_tokens": 30_000, "decontaminate": "held_out"},
    ]
    outs = [
        mixed({} if n else {"a": TEXTS["a"]}, validation_tokens=3000, **keys, out=f"out{n}").out
        for n, keys in enumerate(mixes)
    ]
    first, manifests = held_out(outs[0]), [read(out / "manifest.json") for out in outs]
    assert [held_out(out) for out in outs] == [first] * 3
    assert len({manifest["validation_set"] for manifest in manifests}) == 1
    for share in manifests[0]["sources"].values():
        assert [share["splits"][split]["num_tokens"] for split in first] == pytest.approx([3080] * 2, abs=80)
    assert {split: {bucket(PARENTS[name]) for name in names} for split, names in first.items()} == {
        "validation": {0},
        "test": {1},
    }
    assert max(int(name[1:]) for name in first["validation"]) > 1800
    parents = {PARENTS[name] for names in first.values() for name in names}
    others = {name for name, parent in PARENTS.items() if parent not in parents}
    trained = [{row["document"] for row in rows_of(out)} for out in outs]
    assert trained[0] | trained[1] <= trained[2] == others
    dropped, held = manifests[2]["stages"]["cleaned"]["dropped"], sum(map(len, first.values()))
    assert dropped == {"held_out": held, "held_out_parent": len(PARENTS) - len(others) - held}
    assert f"{dropped['held_out_parent']} documents were dropped by cleaning" in words_of(outs[2])
    assert "Beyond the budget" not in words_of(outs[2])
    cli("verify", outs[2], "--mix", tmp_path / "mix.json")


def test_a_copy_of_a_held_out_document_is_dropped_and_a_small_source_is_named(mixed):
    rows = TEXTS["b"][:200]
    copies = [{"id": f"copy {row['id']}", "text": row["text"]} for row in rows]
    made = mixed({"b": rows, "c": copies}, validation_tokens="1M", test_percent=0)
    texts = [{tuple(row["input_ids"]) for row in rows_of(made.out, split)} for split in ("train", "validation")]
    assert (texts[0] & texts[1], len(texts[0] | texts[1])) == (set(), 200)
    assert "give under 1,000,000 validation tokens of b (" in made.printed
    other = mixed({}, sources=["b", "c"], validation_tokens=500, test_percent=0, out="other")
    assert len({read(one.out / "manifest.json")["validation_set"] for one in (made, other)}) == 2
