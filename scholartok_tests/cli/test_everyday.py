"""A person's own choice, sweeps, and looking at releases and tokens."""

import copy
import io
import json
import pickle
import re
import sys
from importlib.metadata import version

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from scholartok_assets import Release, load_recipe
from scholartok_assets.recipe.overrides import grid
from scholartok_tests.support.running import build, freeze, mlflow_runs, read, scholartok
from scholartok_tests.support.text import HOSTILE, TEXTS, prose, write_recipe


@pytest.mark.slow
def test_a_choice_is_frozen_and_shown_everywhere_beside_the_rules_answer(cli, tmp_path):
    because, home = f"it fits our cache, <b>, {HOSTILE}", tmp_path / "home"
    recipe = write_recipe(tmp_path, selection={"choose": 1200, "because": because})
    printed, folder = scholartok("run", recipe, "--home", home).stdout, home / "releases/small/current"
    selection = read(folder / "selection.json")
    assert (selection["selected"], selection["rule_selected"], selection["rule"]["because"]) == (
        "1200",
        "1000",
        because,
    )
    assert Release.open(folder).vocab_size == 1200
    for text in (printed, (folder / "README.md").read_text(), (folder / "report.html").read_text()):
        assert "it fits our cache" in text
        assert "The rule selects 1000" in text
    assert "<script>" not in (folder / "report.html").read_text()
    assert "depends on leaked text" not in (folder / "report.html").read_text()
    (tags,) = (run.data.tags for run in mlflow_runs(home)[1] if "because" in run.data.tags)
    assert (tags["selected"], tags["rule_selected"], tags["because"]) == ("1200", "1000", because)
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        for key in ("selection", "release"):
            shown = instance.get_latest_materialization_event(
                dg.AssetKey(["small", key])
            ).asset_materialization.metadata
            assert (shown["selected"].value, shown["the rule selects"].value) == ("1200", "1000")
    assert "1200 (chosen; the rule: 1000)" in cli("releases", "--home", home).out


def test_a_challenger_that_does_not_compete_can_be_chosen(tmp_path):
    settings = {"challengers": {"kind": "superword", "vocab_size": 1000}}
    made = build(
        write_recipe(tmp_path, selection={"choose": "superword-1000", "because": "x"}, **settings), tmp_path / "h"
    )
    assert (made["release"].folder / "tokenizer.json").read_bytes() == made["vocab/superword-1000"].file.content
    assert [(c.challenger, c.incumbent) for c in made["selection"].others] == [("superword-1000", "1000")]
    assert made["leakage"].harmless


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ({"choose": 1200}, "give your reason in `selection.because`"),
        ({"choose": 1200, "because": " "}, "give your reason"),
        ({"because": "x"}, "name a candidate"),
        ({"choose": 1100, "because": "x"}, "write one of 1000, 1200"),
    ],
)
def test_a_choice_needs_a_candidate_and_a_reason(cli, tmp_path, selection, words):
    assert words in cli("check", write_recipe(tmp_path, selection=selection), status=2).err


def test_a_reason_with_commas_is_no_sweep():
    assert grid(["selection.because=small, and fast"]) == [{"selection.because": "small, and fast"}]


def test_releases_says_how_each_came_about_and_where_the_links_are(cli, tmp_path):
    recipe, home = write_recipe(tmp_path, vocab_sizes=300), tmp_path / "home"
    assert "no release" in cli("releases", "--home", home).out
    first = freeze(recipe, home)
    tried = build(write_recipe(tmp_path, vocab_sizes=320), home, purpose="experiment", overrides={"vocab_sizes": 320})
    last = freeze(write_recipe(tmp_path, vocab_sizes=340), home)
    listed = json.loads(cli("releases", "small", "--json", "--home", home).out)
    assert [[own[key] for key in ("version", "made_by", "selected", "current", "latest")] for own in listed] == [
        [first.name, "run", "300", True, False],
        [tried["release"].version, "experiment vocab_sizes=320", "320", False, False],
        [last.name, "run", "340", False, True],
    ]
    assert listed[0]["bytes_per_token"] == read(first / "evaluation.json")["candidates"]["300"]["bytes_per_token"]
    assert "Its recipes are: small" in cli("releases", "other", "--home", home, status=2).err
    (first / "selection.json").write_text("{")
    damaged = cli("releases", "--home", home, status=2)
    assert (first.name in damaged.err, last.name in damaged.out) == (True, True)


def test_encode_shows_the_ids_of_the_release(cli, small, release, monkeypatch):
    text, frozen = f"ba<|eos|> 汉\r\n{HOSTILE}", Release.open(release)
    for name in (release, "small/current", release.name):
        assert json.loads(cli("encode", name, text, "--json", "--home", small.run.home.root).out)[
            "ids"
        ] == frozen.encode(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    printed = cli("encode", release).out
    below = "\n".join(printed.splitlines()[1::3]).partition("Tokens")[0]
    assert (list(map(int, below.split())), "\x1b" in printed) == (frozen.encode(text), False)
    assert json.loads(cli("encode", release, "a汉", "--json").out)["tokens"] == ["a", "\\xe6", "\\xb1", "\\x89"]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    assert len(set(re.findall(r"\x1b\[30;48;5;(\d+)m", cli("encode", release, "1984 1984").out))) > 1
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"caf\xe9")))
    assert "not UTF-8" in cli("encode", release, status=2).err


def test_the_version(cli):
    assert cli("--version").out == f"scholartok {version('scholartok')}\n"


def test_a_release_knows_its_sizes_and_roles(release):
    frozen = Release.open(release)
    rows = frozen.encode_batch(iter(TEXTS))
    assert rows == list(map(frozen.encode, TEXTS))
    assert [sum(frozen.token_bytes[number] for number in row) for row in rows] == [len(t.encode()) for t in TEXTS]
    assert frozen.vocab_size == Tokenizer.from_file(str(release / "tokenizer.json")).get_vocab_size()
    assert (frozen.pad_id, frozen.bos_id, frozen.eos_id, frozen.unk_id, frozen.token_bytes[:5]) == (
        0,
        1,
        2,
        3,
        [0] * 4 + [1],
    )
    assert pickle.loads(pickle.dumps(frozen)).encode_batch(TEXTS) == copy.deepcopy(frozen).encode_batch(TEXTS) == rows
    with pytest.raises(TypeError, match="call encode"):
        frozen.encode_batch("one text")


def test_each_candidates_folder_loads_alone_with_its_eos_and_the_context(release):
    from transformers import AutoTokenizer

    for folder in release.glob("candidates/*"):
        loaded = AutoTokenizer.from_pretrained(folder)
        assert (loaded.eos_token_id, loaded.model_max_length) == (2, 2048)


def test_every_command_takes_a_release_by_its_id_and_none_asks_the_hub_for_it(cli, small, hub, tmp_path):
    text, home = small.run.recipe.locate("a.jsonl"), ["--home", small.run.home.root]
    commands = [
        ["verify", "{}"],
        ["encode", "{}", "text"],
        ["compare", "{}", "--text", text, "--json"],
        ["tokenize", text, "--tokenizer", "{}", "--out", tmp_path / "out"],
        ["init", text, "--base", "{}"],
    ]
    for command in commands:
        cli(*(str(word).format("small/current") for word in command), *home)
        refusal = cli(*(str(word).format("smal/current") for word in command), *home, status=2).err
        assert "smal/current names no release" in refusal
        assert "small/current" in refusal
    assert not hub.requests


def test_init_finds_each_inputs_parent_and_layout(cli, tmp_path):
    def said(n):
        return [{"from": "human", "value": prose(n, 9)}, {"from": "gpt", "value": prose(-n, 20)}]

    layouts = {
        "code": lambda n: {"content": prose(n, 30), "repo_name": f"repo {n // 2}", "title": "x"},
        "books": lambda n: {"text": prose(n, 31, "b"), "metadata": {"title": f"book {n % 90}"}},
        "news": lambda n: {
            "text": prose(n, 32, "c"),
            "title": f"item {n}",
            "repo": "one",
            "question": "?",
            "answer": "!",
        },
        "sharegpt": lambda n: {"conversations": said(n)},
        "alpaca": lambda n: {"instruction": prose(n, 9, "d"), "input": "", "output": prose(n, 20, "e"), "text": "all"},
        "wire": lambda n: {"body": prose(n, 33, "f")},
        "odd": lambda n: {"inhalt": prose(n, 34, "g")},
    }
    for name, row in layouts.items():
        pq.write_table(pa.Table.from_pylist(list(map(row, range(200)))), tmp_path / f"{name}.parquet")
    (recipe := tmp_path / "recipe.yaml").write_text(
        cli("init", *(tmp_path / f"{name}.parquet" for name in layouts), "--text-field", "inhalt").out
    )
    loaded = load_recipe(recipe)
    assert [{key: own for key, own in source if key.endswith("_field") and own} for source in loaded.sources] == [
        {"parent_field": "repo_name"},
        {"parent_field": "metadata.title"},
        {},
        {"messages_field": "conversations"},
        {"prompt_field": "instruction", "response_field": "output"},
        {"text_field": "body"},
        {"text_field": "inhalt"},
    ]
    assert Release.open(freeze(recipe, tmp_path / "home")).encode_chat(said(1)).labels[0] == -100
