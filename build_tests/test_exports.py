"""Metrics, dumps and traces as other programs read them, with names that try to break out."""

import json
import re

import pytest

from support import HOSTS, LINK_SHARED, ROOT, STRICT, run

NAME = 'a"} 1\nb\\n\t</script>模型🙂'
KINDS = [
    "allocator",
    "barrier",
    "carrier",
    "coordinator",
    "generator",
    "model",
    "monitor",
    "queue",
    "scheduler",
]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    run("g++", "-std=c++17", *STRICT, HOSTS / "exports.cpp", *LINK_SHARED, "-o", folder / "host")
    run(folder / "host", NAME, cwd=folder)
    return lambda name: (folder / name).read_text(encoding="utf-8")


def test_metrics_pass_promtool_and_keep_the_names(exported):
    text = exported("metrics.txt")
    assert run("promtool", "check", "metrics", input=text) == ""
    label = NAME.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    for name in [*KINDS, "pool", "phase"]:
        assert re.search(f'[{{,]{name}="{re.escape(label)}"', text), name
    series = [line.rsplit(" ", 1)[0] for line in text.split("\n") if line.startswith("weir_")]
    assert len(series) == len(set(series))


def test_manual_lists_every_metric_and_no_other(exported):
    manual = (ROOT / "docs" / "observability.md").read_text()
    listed = set()
    for names, kind in re.findall(r"^\| (`weir_.*?) \| (counter|gauge|histogram) \|", manual, re.M):
        for name in re.findall(r"`(\w+)`", names):
            listed |= {
                (name.replace("X", it), kind) for it in ["barrier", "coordinator", "monitor"]
            }
    assert listed == set(re.findall(r"^# TYPE (\w+) (\w+)$", exported("metrics.txt"), re.M))


def test_state_keeps_the_names(exported):
    objects = json.loads(exported("state.json"))["objects"]
    assert [(it["kind"], it["name"]) for it in objects] == [(kind, NAME) for kind in KINDS]
    lines = exported("state.txt").split("\n")[:-1]
    assert [line.split()[0] for line in lines if not line.startswith("  ")] == KINDS
    assert len(lines) == sum(1 + len(it["facts"]) for it in objects)


def test_trace_has_named_tracks_and_whole_arrows(exported):
    events = json.loads(exported("trace.json"))["traceEvents"]
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert {f"{kind} {NAME}" for kind in ["barrier", "carrier", "model"]} <= names
    assert {f"{NAME}/0", f"pool {NAME}", "member 0"} <= names

    slices = [event for event in events if event["ph"] == "X"]
    starts, ends = ({it["id"]: it for it in events if it["ph"] == phase} for phase in "sf")
    assert starts.keys() == ends.keys()
    assert len({it["pid"] for it in starts.values()}) == 2  # the model and the carrier
    for end in [*starts.values(), *ends.values()]:
        assert starts[end["id"]]["ts"] <= end["ts"]
        own = (it for it in slices if it["tid"] == end["tid"])
        assert any(it["ts"] <= end["ts"] <= it["ts"] + it["dur"] for it in own)
