"""The corpus is the one that was asked for, or there is none."""

import json
import re
from pathlib import Path

import pytest

from scholartok_assets import Release
from scholartok_assets.recipe.schema import MixFile, Output
from scholartok_tests.promises.conftest import NOTHING_HELD_OUT
from scholartok_tests.support.running import shards
from scholartok_tests.support.text import prose, records

WEB, RARE = records("web", 1000, 40), records("rare", 100, 40)
WEIGHTED = {"web": {"weight_percent": 60}, "rare": {"weight_percent": 40}}
LONGEST = 250  # tokens, of any of those documents


@pytest.fixture
def two(user):
    """Gives the tokens of each source."""
    user.save({"web.jsonl": WEB, "rare.jsonl": RARE})
    frozen = Release.open(user.release)
    return [sum(map(len, frozen.encode_batch(row["text"] for row in rows))) for rows in (WEB, RARE)]


@pytest.mark.parametrize("words", [100, 400])
def test_a_budget_over_many_inputs_is_met_to_within_a_document(user, words):
    user.save({f"shards/{n}.jsonl": records(f"s{n % 5}", 3, words) for n in range(220)})
    made = user.tokenize(*sorted(Path("shards").iterdir()), "--token-budget", "100K")
    assert 0 <= 100_000 - made.tokens().total() < 5 * words


def test_without_weights_the_others_give_what_one_source_lacks(user, two):
    made = user.mix({"web": {}, "rare": {}}, token_budget=60_000, **NOTHING_HELD_OUT)
    assert made.tokens() == {"rare": two[1], "web": pytest.approx(60_000 - two[1], abs=LONGEST)}
    assert "Warning" not in made.printed


def test_a_budget_beyond_all_the_text_is_refused_and_its_advice_works(user, two):
    told = user.tokenize("web.jsonl", "rare.jsonl", "--token-budget", "1M", status=2).printed
    assert f"{sum(two):,} of the 1,000,000" in told
    assert "--token-budget max" in told
    assert user.tokenize("web.jsonl", "rare.jsonl", "--token-budget", "max").tokens().total() == sum(two)


@pytest.mark.parametrize("way_out", ["max_epochs", "shrink", "max", "keep"])
def test_a_source_that_cannot_reach_its_weight_is_refused_and_the_work_serves_the_corrected_mix(user, two, way_out):
    asked = {"token_budget": 100_000, **NOTHING_HELD_OUT}
    told = user.mix(WEIGHTED, **asked, status=2).printed
    assert f"rare gives {two[1]:,} of the 40,000" in told
    assert not list(Path("out").glob("[!.]*"))
    sources, expected = WEIGHTED, {"web": 1.5 * two[1], "rare": two[1]}
    if way_out == "max_epochs":
        sources = WEIGHTED | {
            "rare": {"weight_percent": 40, "max_epochs": re.findall(r"`max_epochs` to (\S+)", told)[0]}
        }
        expected = {"web": 60_000, "rare": 40_000}
    elif way_out == "max":
        asked["token_budget"] = "max"
    else:
        asked["on_shortfall"] = way_out
        expected["web"] = 60_000 if way_out == "keep" else expected["web"]
    made = user.mix(sources, **asked)
    assert made.tokens() == pytest.approx(expected, abs=LONGEST)
    assert ("Warning: Source rare" in made.printed) == (way_out == "keep")
    assert made.resumed()["rare"] == 100
    assert made.resumed()["web"] > 0
    assert shards(made.out) == shards(user.mix(sources, **asked, out="fresh").out)


def test_the_largest_corpus_counts_epochs_and_what_cleaning_drops(user, two):
    user.save({"rare.jsonl": RARE * 2})
    sources = WEIGHTED | {"rare": {"weight_percent": 40, "max_epochs": 2}}
    made = user.mix(sources, token_budget="max", dedup="exact", **NOTHING_HELD_OUT)
    assert made.tokens() == pytest.approx({"web": 3 * two[1], "rare": 2 * two[1]}, abs=LONGEST)


def test_a_mistyped_correction_costs_no_work(user, two):
    user.mix(WEIGHTED, token_budget=100_000, status=2)
    user.mix(WEIGHTED | {"rare": {"weight_percent": 40, "text_field": "txet"}}, token_budget="max", status=2)
    assert min(user.mix(WEIGHTED, token_budget="max").resumed().values()) > 0


def test_a_wrong_field_of_one_source_costs_no_work_on_the_others(user, two):
    user.mix({"web": {}, "rare": {"text_field": "txet"}}, status=2)
    assert "never mixed" in user.mix({"web": {"text_field": "id"}, "rare": {}}, status=2).printed
    assert user.mix({"web": {}, "rare": {}}).resumed() == {"web": 1000, "rare": 0}


def test_documents_that_are_too_long_for_a_weight_are_refused(user, two):
    user.save({"rare.jsonl": records("rare", 10, 4000)})
    told = user.mix(WEIGHTED, token_budget=40_000, status=2, **NOTHING_HELD_OUT).printed
    assert re.search("Source rare .* too long .* Raise `token_budget`", told)
    user.save({"web.jsonl": WEB[:5]})
    assert "since web has so little" in user.mix(WEIGHTED, token_budget="max", status=2, **NOTHING_HELD_OUT).printed


def test_weights_without_a_budget_are_refused(user, two):
    told = user.mix(WEIGHTED, status=2).printed
    assert "`token_budget: max`" in told
    assert "`token_budget: max`" in user.cli("check", "--mix", "mix.json", status=2).err


def held_out_name(user):
    """Of a text file."""
    user.save({f"probe/{n}.txt": str(n) for n in range(60)})
    return user.tokenize("probe", "--validation-percent", 10, out="probed").ids("validation")[0]


def test_a_source_that_is_all_held_out_is_refused(user, two):
    user.save({(name := held_out_name(user)): prose(0, 3000)})
    sources = {"web": {}, "book": {"path": name}}
    assert re.search("Source book .*split -C.*validation_percent", user.mix(sources, status=2).printed)
    assert (
        "no text to train on" in user.tokenize("web.jsonl", name, "--validation-percent", 10, out="b", status=2).printed
    )
    assert set(user.mix(sources, **NOTHING_HELD_OUT).tokens()) == {"web", "book"}


def test_text_files_that_a_shell_names_one_by_one_may_be_held_out(user):
    user.save({f"notes/{n}.txt": prose(n, 10) for n in range(60)} | {"notes/_SUCCESS": ""})
    made = user.tokenize(*Path("notes").iterdir(), "--validation-percent", 10)
    assert 0 < len(made.ids("validation")) == 60 - len(made.ids())


def test_a_source_that_loses_most_rows_is_refused_with_the_key_that_they_have(user, two):
    user.save({"odd.jsonl": [RARE[0], *({"body": row["text"]} for row in WEB)]})
    told = user.tokenize("web.jsonl", "odd.jsonl", status=2).printed
    assert re.search(r"Source odd: 1,000 of the 1,001 rows .* row 2 of .*odd.jsonl.* body.*--max-dropped-percent", told)
    assert user.tokenize("web.jsonl", "odd.jsonl", "--max-dropped-percent", 100).resumed() == {"web": 1000, "odd": 1}
    assert 'text_field: "body"' in user.cli("init", "odd.jsonl").out


@pytest.mark.parametrize(
    ("row", "count", "status"),
    [({"text": 7}, 20, 0), ({"text": 7}, 21, 2), ({"text": ""}, 500, 0), ({"text": "a", "license": "GPL-3.0"}, 500, 0)],
)
def test_few_rows_may_be_lost_and_empty_or_filtered_ones_do_not_count(user, row, count, status):
    user.save({"a.jsonl": [{"license": "MIT"} | one for one in RARE + [row] * count]})
    user.mix({"a": {"allowed_spdx_licenses": "MIT"}}, status=status)


def test_small_files_that_are_named_one_by_one_count_together(user):
    user.save({f"in/{n}.jsonl": [RARE[n], *[{"body": "a"}] * 4] for n in range(30)})
    assert "120 of the 150 rows" in user.tokenize(*Path("in").iterdir(), status=2).printed


def test_a_long_run_of_empty_records_does_not_end_a_file(user):
    user.save({"a.jsonl": RARE, "b.jsonl": [{}] * 10_001 + RARE})
    told = user.tokenize("a.jsonl", "b.jsonl", "--max-dropped-percent", 100, status=2).printed
    assert "b.jsonl: none of its first 10,000 rows has the field" in told


def test_a_line_break_in_an_unquoted_cell_is_a_bad_row(user):
    user.save({"a.csv": "id,text\n1,first half\nsecond half\n2,whole\n"})
    assert "a.csv: line 3 has 1 cells" in user.tokenize("a.csv", status=2).printed
    assert user.tokenize("a.csv", "--quoting", "standard").ids() == ["1", "2"]


@pytest.mark.parametrize("wrong", [5000, -100])
def test_an_id_that_the_tokenizer_lacks_is_not_decoded(release, wrong):
    with pytest.raises(ValueError, match=str(wrong)):
        Release.open(release).decode([43, wrong])


SOURCES = [{"name": name, "path": f"{name}.jsonl", "weight_percent": 50} for name in ("web", "rare")]
MIX = {
    "sources": SOURCES,
    "token_budget": 8000,
    "outputs": {"pack": 64},
    "decontaminate": "quiz.jsonl",
    "dedup": "near",
}
OTHER_VALUES = {
    "sources": SOURCES[::-1],
    "token_budget": "max",
    "on_shortfall": "shrink",
    "validation_percent": 5,
    "test_percent": 5,
    "shuffle": "full",
    "scan": "heads",
    "dedup": "exact",
    "min_similarity": 0.9,
    "decontaminate": ["quiz.jsonl", "held_out"],
    "shard_tokens": 5000,
    "seed": 1,
    "validation_tokens": 500,
    "report": {"passages": False},
    "flat": True,
}
OTHER_OUTPUTS = {
    "format": "arrow",
    "name": "mine",
    "pack": 32,
    "rows_per_chunk": 10,
    "dtype": "int64",
    "add_bos": True,
    "provenance": True,
    "by_source": True,
    "packing": "best_fit",
}
OTHER_READINGS = {
    "path": "quiz.jsonl",
    "max_epochs": 2,
    "where": "id != ''",
    "text_field": "id",
    "text_template": "{text}!",
    "parent_field": "text",
    "encoding": "latin-1",
    "max_bad_rows": 1,
    "max_dropped_percent": 1,
}


def test_any_changed_setting_makes_another_plan(user, two):
    def run(mix, tokenizer=user.release, status=2):
        Path("mix.json").write_text(json.dumps(mix))
        return user.cli("tokenize", "--mix", "mix.json", "--tokenizer", tokenizer, "--out", "out", status=status).err

    assert MixFile.model_fields.keys() - OTHER_VALUES == {
        "outputs",
        "tokenizers",
        "out",
        "keep_parts",
        "format_version",
        "chat_template",  # these two are changed where there are conversations
        "template_options",
    }
    unpacked = {"add_eos": True, "column": "tokens"}
    assert Output.model_fields.keys() - OTHER_OUTPUTS == {*unpacked, "tokenizer_name", "long_conversations"}
    user.save({"quiz.jsonl": records("quiz", 3)})
    run(MIX, status=0)
    changes = [
        *({key: value} for key, value in OTHER_VALUES.items()),
        *({"outputs": MIX["outputs"] | {key: value}} for key, value in OTHER_OUTPUTS.items()),
        *({"outputs": {"format": "mds", key: value}} for key, value in unpacked.items()),
        *({"sources": [SOURCES[0], SOURCES[1] | {key: value}]} for key, value in OTHER_READINGS.items()),
        {"sources": [SOURCES[0] | {"weight_percent": 60}, SOURCES[1] | {"weight_percent": 40}]},
        {"decontaminate": {"name": "quiz", "path": "quiz.jsonl", "text_field": "id"}},
        {"decontaminate": []},
    ]
    assert [change for change in changes if "never mixed" not in run(MIX | change)] == []
    assert "never mixed" in run(MIX, user.release / "candidates/superword-1000")
    run(MIX | {"keep_parts": "parts"}, status=0)
