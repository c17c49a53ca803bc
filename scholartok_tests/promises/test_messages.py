"""A message names the cause, and its advice can be followed."""

import random
import re
from pathlib import Path

import pytest
import yaml

from scholartok_tests.support.running import CHECKOUT
from scholartok_tests.support.text import jsonl, prose, records


def test_a_benchmarks_field_can_be_named_beside_conversations(user, chat_release):
    questions = [prose(n, 20, "quiz") for n in range(3)]
    talks = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes"}] for text in [*questions, "Hi"]
    ]
    user.save({"a.jsonl": [{"messages": talk} for talk in talks], "quiz.jsonl": [{"question": q} for q in questions]})
    user.release, arguments = chat_release, ["a.jsonl", "--messages-field", "messages", "--decontaminate", "quiz.jsonl"]
    (option,) = re.findall(r"--[\w-]+", user.tokenize(*arguments, status=2).printed)
    assert user.tokenize(*arguments, option, "question").dropped("a") == {"holds_quiz": 3}


@pytest.mark.parametrize("line", [b"oops\n", b"[1, 2]\n"])
def test_a_bad_line_under_a_spread_scan_is_named_by_its_number(user, line):
    Path("a.jsonl").write_bytes(jsonl(records("a", 150)) + line + jsonl(records("b", 50)))
    told = user.tokenize("a.jsonl", "--token-budget", "1M", "--scan", "spread", status=2).printed
    assert "a.jsonl: line 151 " in told


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.jsonl.zst", "a.jsonl", "a.csv", "a.txt.gz"])
def test_random_bytes_are_a_damaged_file(user, name):
    Path(name).write_bytes(random.Random(0).randbytes(5000))
    told = user.tokenize(name, status=2).printed
    assert (f"{name}: the file is damaged" in told, "1252" in told) == (True, False)


def test_control_and_replacement_characters_are_text(user):
    user.save({"a.csv": "id,text\n1,hy\x02phen \ufffd and more\n"})
    assert user.tokenize("a.csv").ids() == ["1"]


def examples():
    """The manual's recipes, and its mixes and other parts of recipes."""
    for page in sorted([CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]):
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL), 1):
            if (example := yaml.safe_load(block)).keys().isdisjoint({"resources", "ops", "attributes"}):  # Dagster's
                yield pytest.param(example, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("example", list(examples()))
def test_every_example_in_the_manual_is_valid_with_and_without_a_setting(user, example):
    Path("recipe.yaml").write_text(yaml.safe_dump({"id": "a", "sources": [{"name": "web", "path": "web"}]} | example))
    user.cli("check", "recipe.yaml")
    user.cli("check", "recipe.yaml", "--set", "seed=1,2", "--set", "selection.min_total_saving_percent=3")
