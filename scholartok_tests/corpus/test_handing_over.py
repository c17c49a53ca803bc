"""`mix.json`, the cards' provenance, and what their upload lines send."""

import json
import os
import shlex
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scholartok_assets.pipeline.run import run_nodes
from scholartok_assets.pipeline.steps import tokenizer_graph
from scholartok_assets.pipeline.steps.corpus import corpus_graph
from scholartok_tests.support.chat import TEMPLATES, chats, without_blocks
from scholartok_tests.support.running import build, python, read
from scholartok_tests.support.text import jsonl, packed, records, snippets, write_recipe

UPLOAD = """
import os, shutil, sys, huggingface_hub
from huggingface_hub.cli.hf import main
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects

def upload_folder(self, *, folder_path, path_in_repo, ignore_patterns, **_):
    names = [os.path.relpath(f"{top}/{name}", folder_path) for top, _, files in os.walk(folder_path) for name in files]
    for name in filter_repo_objects(names, ignore_patterns=[*(ignore_patterns or ()), *DEFAULT_IGNORE_PATTERNS]):
        os.makedirs(os.path.dirname(target := os.path.join(os.environ["REPO"], path_in_repo, name)), exist_ok=True)
        shutil.copy(os.path.join(folder_path, name), target)
    print("null", flush=True)
    os._exit(0)

huggingface_hub.HfApi.create_repo = lambda self, repo_id, **_: type("Repo", (), {"repo_id": repo_id})
huggingface_hub.HfApi.upload_folder = upload_folder
main()
"""


def uploaded(folder, repo):
    """What the Hub's own command would send, given the last line of this folder's card."""
    command, *arguments = shlex.split(snippets(folder, "sh")[-1])
    assert command == "hf"
    python(UPLOAD, *arguments, cwd=folder, env=os.environ | {"HF_HUB_OFFLINE": "1", "REPO": str(repo)})
    (repo / ".gitattributes").write_text("*.parquet filter=lfs\n")
    return repo


def checksums(out):
    """The cards name the mix's file and the tokenizer's release."""
    return {name: sha256 for name, sha256 in read(out / "manifest.json")["files"].items() if not name.endswith(".md")}


def test_a_recipes_corpus_is_made_again_elsewhere_after_its_dataset_has_moved_on(hub, cli, tmp_path):
    card = b"---\nlicense: odc-by\n---\n"
    commit = hub.publish("o/web", {"README.md": card, "data/d.json.gz": packed(records("web", 150, 40))})
    (here := tmp_path / "here").mkdir()
    sources = [{"name": "web", "repo": "o/web", "files": "data/*", "weight_percent": 10, "where": "id != 'web-1'"}]
    sources += [{"name": name, "path": f"{name}.jsonl", "weight_percent": own} for name, own in (("a", 20), ("b", 70))]
    for name in "ab":
        (here / f"{name}.jsonl").write_bytes(jsonl(records(name)))
    (here / "quiz.jsonl").write_bytes(jsonl(records("a", 5)))
    mix = {
        "sources": ["web", "a"],
        "token_budget": 20_000,
        "validation_tokens": 900,
        "tokenizers": ["selected", "1200"],
    }
    mix |= {"outputs": [{"pack": 64}, {"format": "mds"}], "decontaminate": ["held_out", "quiz.jsonl"]}
    made = build(write_recipe(here, sources, seed=7, on_shortfall="shrink", corpus=mix), here / "home")
    run_nodes(made.run, corpus_graph(made.run.recipe, tokenizer_graph(made.run.recipe)), made.artifacts)
    out = made.artifacts["corpus"].content.folder
    for name in ("README.md", "mds/README.md"):
        assert f"| web | o/web | {commit} | odc-by | id \\!= 'web-1' |" in (out / name).read_text()
    assert str(tmp_path) not in (out / "mix.json").read_text()

    (listed,) = json.loads(cli("corpora", "small", "--json", "--home", here / "home").out)
    assert (listed["path"], listed["mix"]["seed"], listed["mix"]["sources"][0]["revision"]) == (str(out), 7, commit)
    line = next(line for line in cli("corpora", "--home", here / "home").out.splitlines() if out.name in line)
    assert all(words in line for words in (f"small/{made['release'].version}", "a 6", f"{listed['tokens']['train']:,}"))

    hub.publish("o/web", {"data/d.json.gz": packed(records("other", 150, 40))})
    moved = here.rename(tmp_path / "there") / out.relative_to(here)
    cli("tokenize", "--mix", moved / "mix.json", "--out", tmp_path / "again", "--workers", 1)
    assert checksums(tmp_path / "again") == checksums(moved)


@pytest.mark.parametrize(
    "options", [("--format", "nanogpt", "--eos-token", "<|pad|>"), ("--token-budget", 9000, "--validation-tokens", 500)]
)
def test_a_corpus_of_a_commands_options_is_made_again_too(tokenize, cli, tmp_path, options):
    out = tokenize(*options, "--shuffle-seed", 3)
    cli("tokenize", "--mix", out / "mix.json", "--out", tmp_path / "again", "--workers", 1)
    assert checksums(tmp_path / "again") == checksums(out)
    assert read(tmp_path / "again/mix.json") == read(out / "mix.json")


def test_a_pattern_and_a_link_among_the_inputs_are_made_again(tokenize, cli, tmp_path):
    (text := tmp_path / "text").mkdir()
    pq.write_table(pa.Table.from_pylist(records("a", 20)), text / "a.parquet")
    (tmp_path / "blob").write_bytes(packed(records("b", 20)))
    (tmp_path / "b.json.gz").symlink_to(tmp_path / "blob")
    out = tokenize(tmp_path / "b.json.gz", "--provenance", source=f"{text}/**/*.parquet", out="text/out")
    cli("tokenize", "--mix", out / "mix.json", "--out", tmp_path / "again", "--workers", 1)
    assert checksums(tmp_path / "again") == checksums(out)


def test_conversations_are_made_again_without_the_templates_file(tokenize, cli, chat_release, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl([{"messages": messages} for messages in chats(20)]))
    (template := tmp_path / "own.jinja").write_text(without_blocks(TEMPLATES["a default system turn"]))
    out = tokenize("--messages-field", "messages", "--chat-template", template, source=source, tokenizer=chat_release)
    template.unlink()
    cli("tokenize", "--mix", out / "mix.json", "--out", tmp_path / "again", "--workers", 1)
    assert checksums(tmp_path / "again") == checksums(out)


@pytest.mark.slow
def test_a_download_of_what_a_corpuss_card_uploads_loads_and_verifies(mixed, cli, tmp_path):
    outputs = [{"format": "arrow"}, {"name": "apart", "by_source": True}, {"pack": 64}]
    out = mixed({"a": records("a", 90), "b": records("a", 99)}, outputs=outputs, dedup="exact").out
    datasets.load_from_disk(out / "arrow").map(dict)
    repo = uploaded(out / "packed", tmp_path / "repo")
    sent = {path.relative_to(repo).as_posix() for path in repo.rglob("*") if path.is_file()}
    listed = read(out / "manifest.json")["files"]
    assert sent - set(listed) == {".gitattributes", "manifest.json", "mix.json", "overall_tokenization_stats.json"}
    shutil.rmtree(out)
    cli("verify", repo, "--mix", repo / "mix.json")
    whole, part = (
        datasets.load_dataset(str(repo), name, cache_dir=str(tmp_path / "c")) for name in (None, "apart_b-default")
    )
    assert (len(whole["train_chunk_1"][0]["input_ids"]), sum(part.num_rows.values())) == (64, 9)
    code = f"{snippets(repo / 'packed', 'python')[0]}\nprint(len(tokenizer))"
    assert python(code, cwd=repo / "packed", env=os.environ | {"HF_HOME": str(tmp_path / "c")}) == 1000


@pytest.mark.slow
def test_a_download_of_what_a_releases_card_uploads_verifies(cli, release, tmp_path):
    assert "match the manifest" in cli("verify", uploaded(release, tmp_path / "repo")).out
