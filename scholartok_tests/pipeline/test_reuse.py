import errno

import pytest

from scholartok_assets.errors import ScholartokError
from scholartok_assets.pipeline.prune import prune
from scholartok_assets.pipeline.publish import publish
from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.sampling import sample
from scholartok_assets.store import locked
from scholartok_tests.support.running import build, read, tree
from scholartok_tests.support.text import jsonl, prose, write_recipe


def made(home):
    return {folder.name for folder in (home / "store").glob("[!.]*")}


def kinds(names):
    return sorted(name.partition("-")[0] for name in names)


SETTINGS = {
    "seed": 5,
    "training_utf8_bytes": 200_000,
    "validation_utf8_bytes": 30_000,
    "vocab_sizes": [900, 1100],
    "special_tokens": ["<|eos|>"],
    "max_chunk_characters": 200,
    "max_chunks_per_document": 2,
    "max_document_characters": 1500,
    "max_scanned_documents_per_source": 300,
    "on_shortfall": "error",
    "trainer": {"max_token_length": 7},
    "selection": {"min_total_saving_percent": 1},
    "challengers": [{"kind": "digits", "group": 1, "vocab_size": 900}],
    "model": {"context": 512, "width": 64},
    "curves": {"seeds": [3]},
    "report": {"passages": False},
    "leakage": {"drop": True},
}
SOURCE_SETTINGS = {
    "weight_percent": 50,
    "path": "other.jsonl",
    "text_field": "title",
    "text_template": "{text}{id}",
    "parent_field": "book",
    "allowed_spdx_licenses": ["MIT"],
    "adapter": "finemath",
    "encoding": "latin-1",
    "synthetic": True,
    "name": "renamed",
}


def test_every_setting_is_tried_here_or_is_known_not_to_touch_stored_results():
    notes = {"library", "selection_rule", "split_policy", "tokenizer", "model_target", "sampling_weight_unit"}
    elsewhere = {"id", "format_version", "sources", "baselines", "refresh", "corpus"}
    assert set(Recipe.model_fields) == {*SETTINGS, *notes, *elsewhere}
    choose_files = {"repo", "revision", "track", "installed", "files"}
    assert set(Source.model_fields) == {
        *SOURCE_SETTINGS,
        *choose_files,
        "format",
        "max_bad_rows",
        "license_field",
        "source_url",
    }


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    for name in ("a", "b", "other"):
        rows = [
            {
                "id": n,
                "text": prose(n, language=name),
                "title": prose(n),
                "book": n // 2,
                "url": f"u{n}",
                "license": ["mit", "gpl"][n % 5 == 0],
            }
            for n in range(500)
        ]
        (folder / f"{name}.jsonl").write_bytes(jsonl(rows))
    return folder, publish(build(variant(folder), folder / "home")).folder


def variant(folder, source=None, **keys):
    first = {"name": "a", "path": "a.jsonl", "weight_percent": 60} | (source or {})
    second = {"name": "b", "path": "b.jsonl", "weight_percent": 100 - first["weight_percent"]}
    return write_recipe(folder, [first, second], **{"on_shortfall": "shrink", "max_chunk_characters": 500} | keys)


@pytest.mark.parametrize(
    "change",
    [*({key: value} for key, value in SETTINGS.items()), *({"source": {k: v}} for k, v in SOURCE_SETTINGS.items())],
    ids=str,
)
def test_a_changed_setting_never_reuses_a_stale_result(warm, tmp_path, change):
    folder, first = warm
    recipe = variant(folder, **change)
    reusing, fresh = (publish(build(recipe, home)).folder for home in (folder / "home", tmp_path))
    assert reusing.name != first.name
    assert tree(reusing) == tree(fresh)


def test_only_what_changed_is_made_again(tmp_path):
    home = tmp_path / "home"

    def run(**keys):
        before = made(home)
        return publish(build(write_recipe(tmp_path, **keys), home)), made(home) - before

    first, _ = run()
    assert run() == (first, set())
    looser, new = run(selection={"min_total_saving_percent": 1})
    assert kinds(new) == ["leakage", "selection"]
    assert [read(p.folder / "selection.json")["selected"] for p in (first, looser)] == ["1000", "1200"]
    assert (home / "releases/small/current").resolve() == first.folder
    assert (home / "releases/small/latest").resolve() == looser.folder
    assert "would lose" in looser.drift.verdict
    stated = [
        {"name": n, "path": f"{n}.jsonl", "weight_percent": w, "format": "jsonl"} for n, w in (("a", 60), ("b", 40))
    ]
    assert not run(sources=stated)[1]
    assert "fit" not in kinds(run(vocab_sizes=[700])[1])

    (tmp_path / "b.jsonl").write_bytes((tmp_path / "b.jsonl").read_bytes().replace(b"ba", b"ab"))
    assert [kind for kind in kinds(run()[1]) if kind in ("sample", "words")] == ["sample", "words"]


def test_pruning_keeps_what_releases_need_and_waits_for_runs(tmp_path):
    home = tmp_path / "home"
    recipe = write_recipe(tmp_path)
    publish(kept := build(recipe, home))
    needed = made(home)
    _ = build(write_recipe(tmp_path, training_utf8_bytes=100_000), home).fit
    with locked(kept.home.store_lock, shared=True), pytest.raises(ScholartokError, match="A run is using"):
        prune(kept.home, dry_run=False)
    stale = made(home) - needed
    assert set(prune(kept.home, dry_run=True)) == stale == made(home) - needed != set()
    prune(kept.home, dry_run=False)
    publish(build(write_recipe(tmp_path), home))
    assert made(home) == needed


def test_a_full_disk_is_said_plainly_and_leaves_nothing_half_written(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sample, "write_json", full)
    with pytest.raises(ScholartokError, match="disk is full"):
        _ = build(write_recipe(tmp_path), tmp_path / "home").data.mixture
    assert not list((tmp_path / "home/store").glob("*sample*"))
