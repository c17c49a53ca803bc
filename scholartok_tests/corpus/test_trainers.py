"""What each trainer needs beside the tokens, and the lines of config that end a corpus's card."""

import os
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import yaml

from scholartok_assets import Release
from scholartok_tests.support.running import READERS, python, read, scholartok
from scholartok_tests.support.text import jsonl, prose, snippets

EOS = 2


def documents(path):
    tokens = np.fromfile(path, "<u2")
    return [tuple(row[:-1]) for row in np.split(tokens, np.flatnonzero(tokens == EOS) + 1)[:-1]]


def in_bash(code, folder):
    return subprocess.run(["bash", "-ec", code], cwd=folder, capture_output=True, text=True, check=True).stdout


def test_nanogpt_gets_its_vocabulary_size_and_a_validation_file(tokenize, inputs, release, tmp_path, caplog):
    out = tokenize("--format", "nanogpt", "--validation-percent", 10, out="a folder")
    assert pickle.loads((out / "meta.pkl").read_bytes()) == {
        "vocab_size": len(read(release / "tokenizer.json")["model"]["vocab"])
    }
    train, validation = documents(out / "train.bin"), documents(out / "val.bin")
    assert sorted(train + validation) == sorted(map(tuple, inputs[1]))
    assert 25 < len(validation) < 70
    assert not set(train) & set(validation)
    assert "Warning" not in caplog.text

    (nanogpt := tmp_path / "nanoGPT/data").mkdir(parents=True)
    link = snippets(out, "sh")[0].splitlines()[0]
    in_bash(link.replace("PATH/TO", str(tmp_path)), out)
    assert documents(nanogpt / "corpus/val.bin") == validation
    script = "meta = {}\nif True:\n    stoi, itos = meta[0]\n    encode = stoi\n    decode = itos\n"
    (nanogpt.parent / "sample.py").write_text(f"{script}print([encode('a 汉'), decode(encode('a 汉'))])")
    sampled = in_bash(snippets(out, "sh")[1].replace("\npython", f"\n{sys.executable}"), nanogpt.parent)
    assert sampled.strip() == str([Release.open(release).encode("a 汉"), "a 汉"])


def test_a_larger_share_holds_out_the_same_parents_and_more_and_none_straddles(tokenize, release, tmp_path):
    rows = [{"book": f"book {n % 100}", "text": prose(n, 20)} for n in range(500)]
    (source := tmp_path / "pages.jsonl").write_bytes(jsonl(rows))
    frozen, held = Release.open(release), []
    book_of = {tuple(frozen.encode(row["text"])): row["book"] for row in rows}
    for percent in ("4", "10%"):
        options = ["--validation-percent", percent, "--parent-field", "book"]
        splits = datasets.load_dataset(str(tokenize(*options, source=source, out=percent[0])), cache_dir=tmp_path / "c")
        train, validation = ({book_of[tuple(ids)] for ids in split["input_ids"]} for split in splits.values())
        assert (len(train | validation), train & validation) == (100, set())
        held.append(validation)
    assert set() < held[0] < held[1]


@pytest.mark.parametrize("name", ["nanogpt", "llmc"])
def test_a_trainer_that_needs_held_out_text_and_gets_none_is_told_the_option(tokenize, caplog, name):
    out = tokenize("--format", name)
    assert "--validation-percent" in caplog.text
    assert "--validation-percent" in (out / "README.md").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--validation-percent", 50), "--validation-percent: "),
        (("--parent-field", "id"), "Give --validation-percent too"),
        (("--column", "tokens"), "--column is for mds"),
        (("--tokenizer-name", "o/t"), "--tokenizer-name is for nanotron"),
        (("--format", "mds", "--column", "len"), "--column: "),
        (("--format", "nanotron", "--tokenizer-name", "a|b"), "--tokenizer-name: "),
    ],
)
def test_an_option_that_does_not_fit_is_refused(tokenize, options, words):
    assert words in tokenize(*options, status=2)


def test_too_many_splits_for_the_viewer_come_with_a_setting_that_mends_it(tokenize, caplog):
    tokenize("--pack", 2048, "--rows-per-chunk", 3, "--validation-percent", 5)
    (rows,) = re.findall(r"`rows_per_chunk`.* at (\d+) or more", caplog.text)
    caplog.clear()
    out = tokenize("--pack", 2048, "--rows-per-chunk", rows, "--validation-percent", 5, out="fewer")
    assert 20 < len(yaml.safe_load((out / "README.md").read_text().split("---\n")[1])["configs"][0]["data_files"]) <= 30
    assert "Warning" not in caplog.text


@pytest.mark.parametrize("name", [None, "owner/a tokenizer: #1"])
def test_nanotrons_config_names_the_tokenizer_as_its_files_do(tokenize, name):
    out = tokenize("--format", "nanotron", "--validation-percent", 5, *(["--tokenizer-name", name] if name else []))
    config = yaml.safe_load(snippets(out, "yaml")[0].replace("PATH/TO/THIS/FOLDER", str(out)))
    files = list(Path(config["data_stages"][0]["data"]["dataset"]["dataset_folder"]).glob("**/*.ds.metadata"))
    assert {file.name.partition("-")[0] for file in files} == {"train"}
    assert {file.read_text().partition("|")[0] for file in files} == {name or "tokenizers/default"}
    assert config["tokenizer"]["tokenizer_name_or_path"] == (name or "tokenizers/default")


def test_megatrons_arguments_name_every_file_under_its_split(tokenize):
    out = tokenize("--format", "megatron", "--validation-percent", 5, out="a folder")
    arguments = in_bash(snippets(out, "bash")[0] + 'printf "%s\\n" "${data[@]}"', out).splitlines()
    train, validation = (
        [str(word) for path in sorted(out.glob(f"{name}*.bin")) for word in (path.stat().st_size, path.with_suffix(""))]
        for name in ("train", "validation")
    )
    assert arguments[6:] == ["--train-data-path", *train, "--valid-data-path", *validation]
    assert not Path(arguments[5]).is_relative_to(out)
    assert Path(arguments[3], "tokenizer.json").exists()


def test_llmcs_card_has_our_vocabulary_and_finds_both_splits(tokenize, release):
    out = tokenize("--format", "llmc", "--validation-percent", 5)
    size, padded, eot = map(int, re.findall(r"= (\d+);", snippets(out, "c")[0]))
    assert (size, eot) == (len(read(release / "tokenizer.json")["model"]["vocab"]), EOS)
    assert padded % 128 == 0 <= padded - size < 128
    patterns = [word.removeprefix("$PWD/") for word in shlex.split(snippets(out, "sh")[0]) if "$PWD" in word]
    assert sorted(file for pattern in patterns for file in out.glob(pattern)) == sorted(out.glob("*.bin"))


@pytest.mark.readers
@pytest.mark.parametrize(
    "options", [("--pack", 1500, "--rows-per-chunk", 50), ("--format", "arrow", "--validation-percent", 5)]
)
def test_trl_trains_on_a_dataset_as_its_card_says(tokenize, tmp_path, options):
    out = tokenize(*options)
    load, configure = snippets(out, "python")
    program = f"""{load}
import json, transformers, trl, functools
shape = dict(n_embd=8, n_layer=1, n_head=1, n_positions=2048)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(tokenizer), **shape))
on_this_machine = dict(use_cpu=True, bf16=False, max_steps=1)
trl.SFTConfig = functools.partial(trl.SFTConfig, per_device_train_batch_size=2, **on_this_machine)
{configure}
loss = trainer.train().training_loss
print(json.dumps([loss, train[:9]["input_ids"], trainer.train_dataset[:9]["input_ids"]]))
"""
    quiet = {"HF_HUB_OFFLINE": "1", "HOME": str(tmp_path)}
    loss, stored, trained_on = python(program, program=READERS, cwd=out, env=os.environ | quiet)
    assert 5 < loss < 9
    assert trained_on == stored
    scholartok("verify", out)


@pytest.mark.readers
def test_llm_foundry_finds_its_column_where_the_card_says(tokenize, inputs):
    out = tokenize("--format", "mds", "--column", "tokens", "--pack", 512, "--validation-percent", 5)
    config = yaml.safe_load(snippets(out, "yaml")[0].replace("PATH/TO/THIS/FOLDER", str(out)))
    program = f"""
import importlib.util, sys
sys.modules["streaming"] = package = importlib.util.module_from_spec(importlib.util.find_spec("streaming"))
from streaming.base import StreamingDataset
package.StreamingDataset = StreamingDataset
{snippets(out, "python")[0]}
print(ids.tolist())
"""
    ids = python(program, program=READERS, cwd=out)
    assert (len(ids), ids[:100]) == (config["train_loader"]["dataset"]["max_seq_len"], inputs[1][0][:100])
    assert "tokens" in read(Path(config["train_loader"]["dataset"]["local"], "index.json"))["shards"][0]["column_names"]
    assert Path(config["tokenizer"]["name"], "tokenizer.json").exists()
