"""The summary, the JSON file and the page."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import ROOT, lines, load, run

QUESTIONS = [[], ["--target=first-token-p99=2s"], ["--sweep=cache-tokens=4k,64k"]]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("question", QUESTIONS, ids=["run", "capacity", "sweep"])
def test_the_same_input_gives_the_same_bytes(question):
    def outputs():
        trace = lines(load(tenant="abc", level=[1, 2]))
        summary = run(trace, *question, "--deadline=3", "--json=figures", "--html=page").stdout
        return summary, Path("figures").read_text(), Path("page").read_text()

    assert outputs() == outputs()


@pytest.mark.parametrize("question", QUESTIONS, ids=["run", "capacity", "sweep"])
def test_the_page_has_its_plots_and_loads_nothing(question):
    run(lines(load()), *question, "--html=page")
    page = Page("page")
    titles = {"Load: requests a second", "Latency: time to first token", "Cache use"}
    assert titles | {"Mean wait before starting, by cause"} <= set(page.texts)
    assert page.tags.count("svg") == page.tags.count("figure") >= 7
    assert "polygon" in page.tags
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import|NaN", Path("page").read_text())


def test_names_stay_text():
    names = ['</td><script>alert("&amp;")</script>', "\x1b[2J日本"]
    trace = Path("<img src=x>.jsonl")
    trace.write_text(lines(load(20, tenant=names)))
    summary = run(trace, "--json=figures", "--html=page", f"--weight={names[0]}=2").stdout
    page = Page("page")
    assert names[0] in page.texts and f"Replay of {trace}" in page.texts
    assert not {"script", "img"} & set(page.tags)
    assert {it["name"] for it in json.loads(Path("figures").read_text())["tenants"]} == set(names)
    assert names[0] in summary and "日本" in summary and "\x1b" not in summary


def test_many_tenants_keep_the_summary_short():
    summary = run(lines(load(tenant=range(200))), "--json=figures").stdout
    assert len(summary.splitlines()) < 40 and "(the others)" in summary
    assert sum(it["requests"] for it in json.loads(Path("figures").read_text())["tenants"]) == 300


def test_the_manual_names_every_flag_and_every_figure():
    manual = (ROOT / "docs" / "replay.md").read_text()
    flags = set(re.findall(r"--[a-z-]+", run("", "--help").stdout)) - {"--version"}
    run(lines(load(5)), "--json=figures", "--target=gap-p99=1s")
    figures = json.loads(Path("figures").read_text())
    assert len(flags) > 30
    assert [it for it in [*flags, *figures, *figures["capacity"]] if f"`{it}" not in manual] == []
