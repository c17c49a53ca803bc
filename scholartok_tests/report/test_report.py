import html
import json
import re
import shutil
import textwrap

import pytest
import yaml

from scholartok_assets.util.text import markdown
from scholartok_tests.support.running import freeze, read
from scholartok_tests.support.text import HOSTILE, jsonl, records, write_recipe

NAME = "<b onclick=x>=1+1|{x}[red]"


def hostile(folder, **keys):
    (folder / "a.jsonl").write_bytes(
        jsonl([{"id": HOSTILE + r["id"], "text": HOSTILE.join(textwrap.wrap(r["text"], 100))} for r in records("a")])
    )
    return freeze(write_recipe(folder, [{"name": NAME, "path": "a.jsonl"}], **keys), folder / "home")


@pytest.mark.browser
def test_hostile_text_stays_text_and_no_request_leaves_the_page(page, tmp_path):
    report, requests, dialogs = hostile(tmp_path) / "report.html", [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", dialogs.append)
    page.goto(report.as_uri(), wait_until="networkidle")
    assert (requests, dialogs) == ([report.as_uri()], [])
    assert page.locator("script, img, [onclick]").count() == 0
    assert page.locator("h1").inner_text().startswith("Use ")
    assert "<script>alert(1)</script>" in page.locator(".passage").first.inner_text()
    assert NAME in page.locator("td").all_inner_texts()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_card_keeps_text_as_text_and_passages_can_be_left_out(tmp_path):
    folder = hostile(tmp_path, report={"passages": False})
    _, front, body = (folder / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front)["library_name"] == "transformers"
    assert markdown(NAME) == r"&lt;b onclick=x&gt;=1+1\|{x}\[red\]"
    assert markdown(NAME) in body
    assert "alert(1)" not in (folder / "report.html").read_text() + (folder / "evidence.json").read_text()


def test_every_figure_in_the_reports_tables_is_in_the_json_files(release):
    stored = set()

    def note(number):
        stored.update(f"{float(number):,.{places}f}" for places in range(4))

    for path in release.glob("*.json"):
        if path.name != "tokenizer.json":
            json.loads(path.read_text(), parse_int=note, parse_float=note)
    page = (release / "report.html").read_text()
    shown = re.findall(r"<(?:td|b)>(-?[\d,.]+)%?</", page)
    assert len(shown) > 80
    assert set(shown) - {"1000", "1200"} <= stored


def test_the_report_says_what_the_release_was_made_of(release):
    page, manifest = html.unescape((release / "report.html").read_text()), read(release / "manifest.json")
    revisions = [source["revision"] for source in manifest["sources"].values()]
    pattern = manifest["candidates"][manifest["selected"]]["pattern"]
    for fact in (release.name, "a.jsonl", *revisions, "20261016", pattern, "<|eos|>", "293.0 KiB"):
        assert fact in page


def test_it_marks_who_did_not_compete_and_gives_the_break_even_beside_the_rule(release):
    page, cost = (release / "report.html").read_text(), read(release / "evidence.json")["cost"]
    assert re.findall(r"<td>([\w-]+)<small>did not compete", page) == ["superword-1000"]
    assert page.index("did not compete") < page.index("superword-1000") + 30
    assert (
        f"asks for 10%. The larger vocabulary breaks even at {cost['1200']['break_even_saving_percent']:.2f}%" in page
    )
    assert page.index("<b>parent</b>") < page.index("parents")
    assert re.findall(r"([\w-]+) has [\d,]+ entries, which is not a multiple of 64", page)[:2] == ["1000", "1200"]


OVERLAPS = """[...document.querySelectorAll("svg")].flatMap(svg => {
    const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")].filter(one => one.textContent);
    const boxes = texts.map(one => one.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    const isBad = (a, n) => a.left < frame.left || a.right > frame.right || boxes.slice(0, n).some(b => meet(a, b));
    return texts.filter((_, n) => isBad(boxes[n], n)).map(one => one.textContent);
})"""


@pytest.mark.browser
def test_twelve_long_names_and_seven_tokenizers_fit_the_page(page, release, tmp_path):
    names = [f"common_pile_arxiv_papers_filtered_and_deduplicated_{year}" for year in range(2010, 2022)]
    for name in names:
        (tmp_path / f"{name}.jsonl").write_bytes(jsonl(records(name[-4:], 60)))
    models = [
        shutil.copytree(release, tmp_path / f"a-model-with-a-long-name-{size}B-Instruct").name for size in (1, 70)
    ]
    models.append("openai-community/gpt2")
    keys = {"training_utf8_bytes": 120_000, "validation_utf8_bytes": 6000, "vocab_sizes": [900, 920, 940, 1200]}
    recipe = write_recipe(
        tmp_path, [{"name": name, "path": f"{name}.jsonl"} for name in names], baselines=models, **keys
    )
    page.goto((freeze(recipe, tmp_path / "home") / "report.html").as_uri())
    assert re.search("gpt2 is openai-community/gpt2 at commit [0-9a-f]{40}", page.inner_text("body"))
    assert page.locator(".warning", has_text="few parents").count() == 1
    assert all(name in page.locator("svg").first.text_content() for name in names)
    for width in (800, 1440):
        page.set_viewport_size({"width": width, "height": 900})
        assert (
            page.evaluate(
                "[...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth).length"
            )
            == 0
        )
        assert page.evaluate(OVERLAPS) == []
