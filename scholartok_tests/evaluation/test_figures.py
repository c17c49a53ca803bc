"""Each stored figure against a plain computation of its own."""

import json
import math
from collections import Counter, defaultdict

import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, normalizers

from scholartok_assets.encoding.alphabet import BYTES, token_bytes
from scholartok_assets.encoding.encoder import load_tokenizer
from scholartok_assets.evaluation.cost import costs
from scholartok_assets.evaluation.heldout import encode_held_out
from scholartok_assets.recipe.schema import Model
from scholartok_assets.training.bytelevel import Start, unreachable
from scholartok_assets.training.patterns import Pattern
from scholartok_tests.support.running import build, read
from scholartok_tests.support.text import write_recipe


def chunks(small, split):
    return pq.read_table(small[f"split/{split}"].path).to_pylist()


def candidate(release, name):
    return Tokenizer.from_file(str(release / "candidates" / name / "tokenizer.json"))


@pytest.mark.parametrize("name", ["1000", "1200", "superword-1000"])
@pytest.mark.parametrize("source", [None, "b"])
def test_the_metrics(small, release, name, source):
    tokenizer, stored = candidate(release, name), read(release / "evaluation.json")["candidates"][name]
    texts = [row["text"] for row in chunks(small, "validation") if source in (None, row["source"])]
    tokens = [token for text in texts for token in tokenizer.encode(text).tokens]
    size, entries = len("".join(texts).encode()), tokenizer.get_vocab_size()
    expected = {
        "tokens": len(tokens),
        "bytes": size,
        "bytes_per_token": size / len(tokens),
        "weight_percent": 40 if source else 100,
        "token_share_percent": 100 * len(tokens) / stored["tokens"],
        "tokens_per_word": len(tokens) / len(" ".join(texts).split()),
        "renyi_efficiency": math.log2(sum((n / len(tokens)) ** 2.5 for n in Counter(tokens).values()))
        / -1.5
        / math.log2(entries),
        "vocabulary_used_percent": 100 * len(set(tokens)) / entries,
        "single_byte_percent": 100 * sum(len(token) == 1 for token in tokens) / len(tokens),
        "context_bytes": round(2048 * size / len(tokens)),
    }
    figures = stored["sources"][source] if source else stored
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["1000", "1200", "superword-1000"])
def test_the_audit(small, release, name):
    tokenizer, audit = candidate(release, name), read(release / "evidence.json")["audit"][name]
    halves = {a + b: (a, b) for a, b in json.loads(tokenizer.to_str())["model"]["merges"]}
    uses, parents = Counter(), defaultdict(set)
    for row in chunks(small, "train"):
        tokens = tokenizer.encode(row["text"]).tokens
        uses.update(tokens)
        inside = set(tokens)
        while inside:
            parents[token := inside.pop()].add(row["parent"])
            inside.update(halves.get(token, ()))
    assert audit["rare"]["count"] == sum(uses[token] < 10 for token in halves)
    assert audit["one_parent"]["count"] == sum(len(parents[token]) == 1 for token in halves)
    assert audit["broken_utf8"]["count"] == sum(
        "\ufffd" in token_bytes(token).decode(errors="replace") for token in halves
    )
    assert len(audit["longest"][0].encode()) == max(map(len, halves))
    assert audit["unreachable"]["count"] == 0


def test_a_token_of_one_parent_is_found(tmp_path):
    recipe = write_recipe(tmp_path)
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"id": "a-1", "text": " QXQ" * 900}) + "\n" + (tmp_path / "a.jsonl").read_text()
    )
    assert " QXQ" in build(recipe, tmp_path / "home")["evidence"].audit["1000"].one_parent.examples


def test_an_unreachable_token_is_found():
    a, b, c = (BYTES.index(byte) for byte in b"abc")
    tokenizer = load_tokenizer(Start.blank(Pattern()).tokenizer_json([(b, c), (a, b), (257, c)]))
    assert unreachable(tokenizer, ["ab", "bc", "abc"]) == ["abc"]


def test_prompt_mismatch_is_the_share_of_prompts_that_are_no_prefix(small, release):
    tokenizer, differs = candidate(release, "superword-1000"), []
    for text in (row["text"] for row in chunks(small, "validation")):
        whole = tokenizer.encode(text).ids
        prompts = [text[:at] for at in range(1, len(text)) if text[at - 1].isalpha() and not text[at].isalnum()]
        differs += [encoding.ids != whole[: len(encoding.ids)] for encoding in tokenizer.encode_batch_fast(prompts)]
    audits = read(release / "evidence.json")["audit"]
    assert audits["superword-1000"]["prompt_mismatch_percent"] == pytest.approx(
        100 * sum(differs) / len(differs), abs=0.2
    )
    assert audits["1000"]["prompt_mismatch_percent"] == 0


def test_the_size_curve_is_what_each_size_gives(small, release):
    points = read(release / "evidence.json")["by_vocab_size"]
    assert [point["at"] for point in points] == [512, 768, 1000, 1024, 1200]
    start = Start.blank(Pattern(), small.run.recipe.special_tokens)
    for point in points:
        tokenizer = Tokenizer.from_str(start.tokenizer_json(start.first(small["fit"].merges, point["at"])))
        assert point["tokens"] == sum(
            len(tokenizer.encode(text).ids) for text in small["split/validation"].held_out.texts
        )


def test_curves_on_request_match_separate_runs(tmp_path):
    evidence = build(write_recipe(tmp_path, curves={"training_bytes": [50_000], "seeds": [1]}), tmp_path / "home")[
        "evidence"
    ]
    less = build(write_recipe(tmp_path, training_utf8_bytes=50_000), tmp_path / "other")
    assert [point.at for point in evidence.by_training_bytes["1000"]] == [50_000, 300_000]
    assert evidence.by_training_bytes["1000"][0].tokens == less["metric/1000/tokens"].measures.tokens
    assert [point.at for point in evidence.by_seed["1200"]] == [1, 20261016]


@pytest.mark.parametrize(("tied", "body", "share"), [(True, 900_000, 12), (False, 800_000, 24)])
def test_the_cost(small, tied, body, share):
    measures = small["release"].evaluation.candidates
    cost = costs(Model(parameters=1_000_000, width=100, tied=tied), measures)["1200"]
    assert (cost.embedding_share_percent, cost.flops_per_token) == (share, 2 * (body + 120_000))
    assert cost.flops_per_byte == pytest.approx(cost.flops_per_token / measures["1200"].bytes_per_token, abs=1)
    assert (1 - cost.break_even_saving_percent / 100) * cost.flops_per_token == pytest.approx(2 * (body + 100_000))


def lower_casing(release):
    tokenizer = candidate(release, "1200")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace("é", "e")])
    return tokenizer.to_str()


def test_each_check_can_fail(release):
    content = (release / "tokenizer.json").read_text()
    holed = json.loads(content)
    holed["model"]["vocab"]["not a byte"] = holed["model"]["vocab"].pop("Ā")
    size = len(holed["model"]["vocab"])
    assert not encode_held_out(lower_casing(release), ["text"], 1200).checks["roundtrip"]
    assert not encode_held_out(json.dumps(holed), ["text"], size).checks["byte_coverage"]
    assert encode_held_out(content, ["text"], size + 1).checks == {
        "roundtrip": True,
        "byte_coverage": True,
        "vocabulary_size": False,
    }


def test_a_baseline_is_never_selected_and_a_lossy_one_gets_no_credit(release, tmp_path):
    (tmp_path / "lossy.json").write_text(lower_casing(release))
    made = build(
        write_recipe(tmp_path, vocab_sizes=[300], baselines=["lossy.json", str(release / "candidates/1200")]),
        tmp_path / "home",
    )
    assert made["selection"].selected == "300"
    assert [(c.challenger, c.saving_percent > 10) for c in made["selection"].others] == [("1200", True)]
    assert "loses text: lossy." in made["selection"].warnings[-1]


@pytest.mark.slow
def test_hub_models_are_baselines(tmp_path):
    made = build(
        write_recipe(tmp_path, baselines=["openai-community/gpt2", "google-bert/bert-base-uncased"]), tmp_path / "home"
    )
    found = made["release"].evaluation.baselines
    assert [(m.vocab_size, m.checks["roundtrip"]) for m in found.values()] == [(50257, True), (30522, False)]
    assert made["baseline_file/gpt2"].pinned.startswith("openai-community/gpt2@")
