import errno

import pytest

from scholartok_assets import load_recipe
from scholartok_assets.pipeline.prune import prune
from scholartok_assets.pipeline.steps import tokenizer_graph
from scholartok_assets.recipe.schema import Recipe, Source
from scholartok_assets.sampling import sample
from scholartok_assets.storage.disk import locked
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import ScholartokError
from scholartok_tests.support.running import build, freeze, mix, tree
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
    "added_tokens": [" 1984"],
    "chat_template": "chatml",
    "pattern": "o200k",
    "normalization": "nfc",
    "scan": "spread",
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
    "messages_field": "messages",
    "parent_field": "book",
    "allowed_spdx_licenses": ["MIT"],
    "where": "book > 100",
    "adapter": "finemath",
    "encoding": "latin-1",
    "quoting": "none",
    "synthetic": True,
    "name": "renamed",
}


def test_every_setting_is_tried_here_or_is_known_not_to_touch_stored_results():
    notes = {"library", "selection_rule", "split_policy", "tokenizer", "model_target", "sampling_weight_unit"}
    elsewhere = {"id", "format_version", "sources", "base", "baselines", "refresh", "corpus"}
    assert set(Recipe.model_fields) == {*SETTINGS, *notes, *elsewhere}
    choose_files = {"repo", "revision", "track", "installed", "files", "config", "split"}
    assert set(Source.model_fields) == {
        *SOURCE_SETTINGS,
        *choose_files,
        "format",
        "prompt_field",  # these need others beside them, and are read as `messages_field` is
        "response_field",
        "system_field",
        "ignore_fields",
        "max_bad_rows",
        "max_dropped_percent",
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
                "messages": [{"role": "user", "content": prose(n, 3)}, {"role": "assistant", "content": prose(-n)}],
                "book": n // 2,
                "url": f"u{n}",
                "license": ["mit", "gpl"][n % 5 == 0],
            }
            for n in range(500)
        ]
        (folder / f"{name}.jsonl").write_bytes(jsonl(rows))
    return folder, freeze(variant(folder), folder / "home")


def variant(folder, source=None, **keys):
    first = {"name": "a", "path": "a.jsonl", "weight_percent": 60} | (source or {})
    second = {"name": "b", "path": "b.jsonl", "weight_percent": 100 - first["weight_percent"]}
    return write_recipe(folder, [first, second], **{"on_shortfall": "shrink", "max_chunk_characters": 500} | keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [*({key: value} for key, value in SETTINGS.items()), *({"source": {k: v}} for k, v in SOURCE_SETTINGS.items())],
    ids=str,
)
def test_a_changed_setting_never_reuses_a_stale_result(warm, tmp_path, change):
    folder, first = warm
    recipe = variant(folder, **change)
    reusing, fresh = (freeze(recipe, home) for home in (folder / "home", tmp_path))
    assert reusing.name != first.name
    assert tree(reusing) == tree(fresh)


NOTES = {"library": "tokenizers", "selection_rule": "10% and 2%", "split_policy": "x", "tokenizer": "x"}
EDITS = [
    *(
        {key: value}
        for key, value in (SETTINGS | NOTES | {"model_target": "x", "sampling_weight_unit": "bytes"}).items()
    ),
    *({"source": {key: value}} for key, value in (SOURCE_SETTINGS | {"source_url": "x", "max_bad_rows": 1}).items()),
    {"baselines": ["some/model"]},
    {"leakage": {"enabled": False}},
    {"leakage": {"warn_percent": 1}},
    {"report": {"enabled": False}},
]


@pytest.mark.parametrize("change", EDITS, ids=str)
def test_every_edit_that_a_release_records_makes_some_asset_stale(tmp_path, change):
    before, after = (
        {node.key: node.code_version for node in tokenizer_graph(load_recipe(variant(tmp_path, **keys)))}
        for keys in ({}, change)
    )
    assert any(before.get(key) != version for key, version in after.items())


def test_only_what_changed_is_made_again(tmp_path):
    home = tmp_path / "home"

    def run(**keys):
        before = made(home)
        return build(write_recipe(tmp_path, **keys), home)["release"], kinds(made(home) - before)

    first, _ = run()
    assert run() == (first, [])
    looser, new = run(selection={"min_total_saving_percent": 1})
    assert new == ["leakage", "selection"]
    assert [release.selection.selected for release in (first, looser)] == ["1000", "1200"]
    assert (home / "releases/small/current").resolve() == first.folder
    assert (home / "releases/small/latest").resolve() == looser.folder
    assert "would lose" in looser.ledger.drift.verdict
    stated = [
        {"name": n, "path": f"{n}.jsonl", "weight_percent": w, "format": "jsonl"} for n, w in (("a", 60), ("b", 40))
    ]
    assert not run(sources=stated)[1]
    assert run(vocab_sizes=[1000, 1300])[1].count("measurement") == 1

    (tmp_path / "b.jsonl").write_bytes((tmp_path / "b.jsonl").read_bytes().replace(b"ba", b"ab"))
    assert run()[1].count("sample") == 1


def test_pruning_keeps_what_releases_need_and_waits_for_runs(tmp_path):
    home = Home(tmp_path / "home")
    freeze(write_recipe(tmp_path), home.root)
    needed = made(home.root)
    build(write_recipe(tmp_path, training_utf8_bytes=100_000), home.root, "fit")
    with locked(home.store_lock, shared=True), pytest.raises(ScholartokError, match="A run is using"):
        prune(home, dry_run=False)
    stale = made(home.root) - needed
    assert set(prune(home, dry_run=True)) == stale == made(home.root) - needed != set()
    prune(home, dry_run=False)
    assert made(home.root) == needed
    freeze(write_recipe(tmp_path), home.root)
    assert made(home.root) == needed


def test_a_full_disk_is_said_plainly_and_leaves_nothing_half_written(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sample.ChunkWriter, "add", full)
    with pytest.raises(ScholartokError, match="disk is full"):
        mix(write_recipe(tmp_path), tmp_path / "home")
    assert not list((tmp_path / "home/store").glob("*sample*"))
