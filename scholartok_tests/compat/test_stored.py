"""What a released version stored opens, whole, in today's code."""

import json
import shutil

import dagster as dg
import pytest

from scholartok_assets import Release, build_definitions, load_recipe
from scholartok_tests.support.running import mlflow_runs, read, scholartok, tree
from scholartok_tests.support.text import jsonl, prose, records, write_recipe

pytestmark = pytest.mark.compat


def corpora(home):
    return {path.resolve() for path in (home / "corpora/small").iterdir()}


def tokenizers(release):
    return {name: content for name, content in tree(release).items() if name.endswith("tokenizer.json")}


def assert_left_alone(corpus, files, *arguments):
    """`files` gives the corpus's files, and `arguments` are those of the `tokenize` that made it."""
    before = files()
    assert "earlier version of scholartok, and is left as it is" in scholartok(*arguments, corpus, status=2).stderr
    assert files() == before


def test_its_releases_open_verify_and_are_promoted(released, tmp_path):
    home = shutil.copytree(released.folder / "plain/home", tmp_path / "home", symlinks=True)
    links = home / "releases/small"
    (swept,) = {path.resolve() for path in links.iterdir()} - {(links / "current").resolve()}
    frozen = Release.open(links / "current")
    assert frozen.decode(frozen.encode(prose(1))) == prose(1)
    assert (frozen.eos_id, sum(frozen.token_bytes[n] for n in frozen.encode(prose(1)))) == (2, len(prose(1).encode()))
    assert scholartok("releases", "--home", home).stdout.count("small/") == 2
    assert scholartok("verify", links / "current", "--retrain").stdout.count("byte for byte") == 2
    scholartok("promote", swept.name, "--home", home)
    assert (links / "current").resolve() == swept
    scholartok("prune", "--home", home)
    assert scholartok("verify", links / "latest", "--retrain").stdout.count("byte for byte") == 2


def test_the_same_recipe_gives_the_same_tokenizers_and_figures(released, tmp_path):
    scholartok("run", released.folder / "plain/recipe.json", "--home", tmp_path)
    old, new = (home / "releases/small/current" for home in (released.folder / "plain/home", tmp_path))
    assert tokenizers(new) == tokenizers(old) != {}
    assert read(new / "evaluation.json") == read(old / "evaluation.json")


def test_a_run_in_its_home_adds_to_its_history_and_changes_no_release(released):
    home, links = released.folder / "plain/home", released.folder / "plain/home/releases/small"
    frozen, runs = (links / "current").resolve(), {run.info.run_id for run in mlflow_runs(home)[1]}
    releases = {folder: tree(folder) for folder in links.iterdir() if not folder.is_symlink()}
    scholartok("run", frozen / "recipe.json", "--home", home)
    assert {folder: tree(folder) for folder in releases} == releases
    assert ((links / "current").resolve(), tokenizers(links / "latest")) == (frozen, tokenizers(frozen))
    assert {run.info.run_id for run in mlflow_runs(home)[1]} >= runs
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True] * 3


def test_a_recipes_corpus_verifies_and_a_new_one_is_made_beside_it(released):
    recipe, home = released.folder / "corpus/recipe.json", released.folder / "corpus/home"
    (old,) = corpora(home)
    before = tree(old)
    scholartok("verify", old, "--recipe", recipe)
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        job = build_definitions(recipe, home).resolve_job_def("small_corpus")
        assert job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey(["small", "corpus"])]).success
    scholartok("run", recipe, "--home", home)
    (new,) = corpora(home) - {old}
    assert tree(old) == before
    assert list(tokenizers(new).values()) == list(tokenizers(old).values())
    scholartok("verify", new, "--recipe", recipe)


def test_a_recipes_unfinished_corpus_is_encoded_again(released, tmp_path):
    arguments = ["run", released.folder / "corpus/recipe.json", "--home", tmp_path]
    released.kill_midway(tmp_path / "corpora", *arguments)
    begun = corpora(tmp_path)
    scholartok(*arguments)
    (new,) = corpora(tmp_path) - begun
    scholartok("verify", new, "--recipe", released.folder / "corpus/recipe.json")


def test_tokenize_leaves_a_finished_corpus_alone_and_says_to_delete_an_unfinished_one(released, tmp_path):
    release, inputs = released.folder / "plain/home/releases/small/current", released.folder / "corpus/in"
    arguments = ["tokenize", inputs, "--tokenizer", release, "--shard-tokens", 200_000, "--out"]
    released.run(*arguments, tmp_path / "finished")
    assert_left_alone(tmp_path / "finished", lambda: tree(tmp_path / "finished"), *arguments)
    scholartok("verify", tmp_path / "finished", "--inputs", inputs)
    released.kill_midway(killed := tmp_path / "killed", *arguments, killed)
    before = tree(killed)
    assert "Delete the folder" in scholartok(*arguments, killed, status=2).stderr
    assert tree(killed) == before


@pytest.fixture(scope="module")
def later(installed, tmp_path_factory):
    """What the first version could not store: `chat/` and `extension/` each have a recipe and its home."""
    old, folder = installed("e98b1ed"), tmp_path_factory.mktemp("later")
    base = str(folder / "chat/home/releases/small/current")
    for name, keys in {"chat": {"chat_template": "chatml"}, "extension": {"base": base, "vocab_sizes": 1400}}.items():
        (folder / name).mkdir()
        old.run("run", write_recipe(folder / name, **keys), "--home", folder / name / "home")
    return old, folder


@pytest.mark.parametrize("kind", ["chat", "extension"])
def test_a_chat_release_and_an_extension_open_and_their_recipes_give_the_same_tokenizers(later, tmp_path, kind):
    old = later[1] / kind / "home/releases/small/current"
    before = tree(old)
    scholartok("verify", old)
    frozen = Release.open(old)
    assert frozen.decode(frozen.encode(prose(1))) == prose(1)
    if kind == "chat":
        chat = frozen.encode_chat([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}])
        assert frozen.decode([label for label in chat.labels if label != -100]) == "Hi<|im_end|>"
    scholartok("run", old / "recipe.json", "--home", tmp_path)
    assert tokenizers(tmp_path / "releases/small/current") == tokenizers(old)
    assert tree(old) == before


def test_a_cleaned_mix_verifies_and_is_never_rewritten(later, tmp_path):
    old, folder = later
    (tmp_path / "quiz.jsonl").write_bytes(jsonl(records("a", 3)))
    sources = [{"name": name, "path": str(folder / f"chat/{name}.jsonl"), "weight_percent": 50} for name in "ab"]
    cleaning = {"dedup": "exact", "decontaminate": ["held_out", "quiz.jsonl"], "shuffle": "full"}
    mix = {"sources": sources, **cleaning, "outputs": [{}, {"format": "megatron", "by_source": True}]}
    (tmp_path / "mix.json").write_text(json.dumps(mix))
    arguments = ["tokenize", "--mix", tmp_path / "mix.json", "--tokenizer", folder / "chat/home/releases/small/current"]
    old.run(*arguments, "--out", out := tmp_path / "out")
    assert "holds_quiz" in (out / "dropped.md").read_text()
    assert_left_alone(out, lambda: tree(out), *arguments, "--out")
    scholartok("verify", out, "--mix", tmp_path / "mix.json")
    assert load_recipe(write_recipe(tmp_path, corpus=mix)).corpus.dedup == "exact"


def test_a_packed_corpus_with_labels_verifies_and_is_never_rewritten(later, tmp_path):
    old, folder = later
    inputs = [folder / "chat/a.jsonl", "--prompt-field", "id", "--response-field", "text"]
    options = ["--tokenizer", folder / "chat/home/releases/small/current", "--pack", 2048, "--packing", "best_fit"]
    old.run("tokenize", *inputs, *options, "--out", out := tmp_path / "out")
    assert_left_alone(out, lambda: tree(out), "tokenize", *inputs, *options, "--out")
    scholartok("verify", out, "--inputs", *inputs)


def test_a_corpus_in_a_bucket_verifies_and_is_never_rewritten(later, s3):
    old, folder = later
    arguments = [
        "tokenize",
        folder / "chat/a.jsonl",
        "--tokenizer",
        folder / "chat/home/releases/small/current",
        "--out",
    ]
    old.run(*arguments, f"{s3.url}/out")
    assert_left_alone(f"{s3.url}/out", lambda: s3.tree("out"), *arguments)
    scholartok("verify", f"{s3.url}/out", "--inputs", folder / "chat/a.jsonl")
