import hashlib
import itertools
import os
from collections import Counter

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scholartok_assets import load_recipe
from scholartok_assets.sampling.chunks import Chunk, cut, spans
from scholartok_assets.sampling.mixture import check_splits
from scholartok_assets.sampling.picks import entries_of
from scholartok_assets.sampling.quotas import quotas
from scholartok_assets.sources.scan import scan
from scholartok_assets.util.errors import InputError
from scholartok_tests.support.running import build, mix
from scholartok_tests.support.text import jsonl, prose, records, write_recipe


def rows(mixture, split):
    return pq.read_table(mixture.path(split)).to_pylist()


@given(st.integers(0, 10**12), st.lists(st.fractions(min_value=1, max_value=100), min_size=1, max_size=20))
def test_quotas_sum_exactly_and_each_is_within_one(total, weights):
    shares = quotas(total, dict(enumerate(weights)))
    assert sum(shares.values()) == total
    assert all(abs(shares[n] - total * weight / sum(weights)) < 1 for n, weight in enumerate(weights))


def test_quotas_are_those_of_the_published_run():
    assert list(quotas(8 << 20, load_recipe("scholarly-code-bpe-v1").weights).values()) == [
        838861, 2516582, 1677722, 838861, 251658, 167772, 251658, 251658, 335544, 419431, 587203, 251658,
    ]  # fmt: skip


@given(st.integers(1, 5000), st.integers(1, 300), st.integers(1, 8), st.text("ab", max_size=4))
def test_chunks_are_disjoint_bounded_and_spread(length, size, most, salt):
    found = spans(length, size, most, salt)
    assert len(found) <= most
    assert all(0 <= start < end <= min(start + size, length) for start, end in found)
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(found))
    assert sum(end - start for start, end in found) == min(length, size * most)
    assert found[-1][0] >= (len(found) - 1) * length // most


@given(st.text(), st.integers(0, 40))
def test_a_cut_ends_at_a_character_within_three_bytes(text, limit):
    kept = cut(text.encode(), limit)
    assert text.startswith(kept.decode())
    assert 0 <= min(limit, len(text.encode())) - len(kept) <= 3


def test_the_splits_meet_their_quotas_buckets_and_caps_verbatim(small):
    texts = {row["id"]: row["text"] for name in "ab" for row in records(name)}
    for split, total, buckets in (("train", 300_000, range(2, 10)), ("validation", 40_000, [0])):
        sizes, by_parent = Counter(), Counter()
        for row in rows(small["mixture"], split):
            assert row["text"] in texts[row["document"]]
            assert int(hashlib.sha256(f"mixture-split-v1:{row['parent']}".encode()).hexdigest(), 16) % 10 in buckets
            sizes[row["source"]] += len(row["text"].encode())
            by_parent[row["source"], row["parent"]] += len(row["text"].encode())
        quota = {"a": total * 6 // 10, "b": total * 4 // 10}
        assert all(0 <= quota[name] - sizes[name] <= 3 for name in quota)
        assert all(size <= quota[name] // 10 for (name, _), size in by_parent.items())
    assert all(a.scanned == a.used + sum(a.drops.values()) for a in small["mixture"].sources.values())


@settings(max_examples=8)
@given(st.integers(1000, 500_000), st.integers(300, 2000))
def test_held_out_text_ignores_the_training_size(small, tmp_path, training, size):
    other = build(
        write_recipe(tmp_path, training_utf8_bytes=training, vocab_sizes=[size]), tmp_path / "home", "split/validation"
    )
    assert other.artifacts["split/validation"].digest == small.artifacts["split/validation"].digest


def test_copies_across_sources_and_splits_leave_training_and_are_refilled(tmp_path):
    copies = [{"id": f"copy-{n}", "text": row["text"]} for n, row in enumerate(records("a", 250))]
    (tmp_path / "b.jsonl").write_bytes(jsonl(copies + records("b")))
    mixture = mix(write_recipe(tmp_path), tmp_path / "home")
    texts = [row["text"] for split in ("train", "validation") for row in rows(mixture, split)]
    assert len(texts) == len(set(texts))
    assert mixture.checks == {"quotas": True, "disjoint": True}
    assert mixture.sources["b"].drops["duplicate"] > 50


def test_few_parents_share_a_quota_evenly_and_are_reported(tmp_path):
    (tmp_path / "b.jsonl").write_bytes(jsonl([row | {"id": n // 10} for n, row in enumerate(records("b"))]))
    mixture = mix(write_recipe(tmp_path), tmp_path / "home")
    part = mixture.sources["b"].validation
    assert part.largest_parent_bytes < 1.1 * part.quota / part.parents
    assert mixture.lopsided == ["b"]


def test_a_shortfall_gives_figures_and_ways_out_or_shrinks_alike(tmp_path):
    (tmp_path / "b.jsonl").write_bytes(jsonl([{"text": ""}, {"text": prose(0, 9000)}, *records("b")]))
    keys = {"training_utf8_bytes": 3_000_000, "max_document_characters": 20_000}
    with pytest.raises(
        InputError, match=r"(?s)Source b .* found [\d,]+ of 1,200,000 bytes.* 1 empty_text.* 1 too_long.*on_shortfall"
    ):
        mix(write_recipe(tmp_path, **keys), tmp_path / "home")
    mixture = mix(write_recipe(tmp_path, **keys, on_shortfall="shrink"), tmp_path / "home")
    assert mixture.sources["a"].train.bytes / mixture.bytes("train") == pytest.approx(0.6, abs=1e-4)
    assert mixture.bytes("train") > 600_000
    assert mixture.bytes("validation") >= 40_000 - 6


@pytest.mark.parametrize(
    ("chunk", "failing"), [(("p", b"other"), "disjoint"), (("q", b"texts"), "disjoint"), (("q", b"x"), "quotas")]
)
def test_the_split_checks_can_fail(chunk, failing):
    chunks = {"train": Chunk("p", None, b"texts", 1), "validation": Chunk(chunk[0], None, chunk[1], 2)}
    picks = {split: {"s": entries_of([own])} for split, own in chunks.items()}
    checks = check_splits(picks, {"train": {"s": 5}, "validation": {"s": 5}})
    assert [name for name, passed in checks.items() if not passed] == [failing]


def test_a_file_whose_name_is_not_utf_8_is_sampled(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / os.fsdecode(b"caf\xe9.jsonl")).write_bytes(jsonl(records("a", 800)))
    assert all(mix(write_recipe(tmp_path, [{"name": "a", "path": "in"}]), tmp_path / "home").checks.values())


def test_a_file_that_was_only_touched_since_it_was_pinned_is_read(tmp_path):
    pinned = build(write_recipe(tmp_path), tmp_path / "home", "source/a")["source/a"]
    (tmp_path / "link").hardlink_to(tmp_path / "a.jsonl")
    assert len(list(scan(pinned, 0))) == 400
