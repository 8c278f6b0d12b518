"""Recordings of a real generator, whose engine is the one in record_load.cpp."""

import json
import subprocess
from pathlib import Path

import pytest

from support import BIN, lines, refusal, replay, run

COSTS = {
    "step_time": 5e-3,
    "prompt_token_time": 0.2e-3,
    "generated_token_time": 0.5e-3,
    "read_time": 1e-6,
}
# It stands for what users have stored, so it must never change.
VERSION_1 = Path(__file__).with_name("recording-version-1.jsonl")


def record(requests, milliseconds_apart):
    text = subprocess.check_output([BIN / "record_load", str(requests), str(milliseconds_apart)])
    return [json.loads(line) for line in text.splitlines()]


def fit_to(events):
    Path("fit").write_text(lines(events))
    return "--fit=fit"


def total(events, kind, field):
    return sum(it[field] for it in events if it.get("event") == kind)


def test_a_recording_replays_with_its_own_settings_lengths_and_prefixes():
    events = record(100, 500)
    result = replay(lines(events))
    assert result["finished"] == 100
    assert result["prompt_tokens"] == total(events, "arrival", "prompt_tokens")
    assert result["generated_tokens"] == total(events, "ending", "new_tokens")
    assert result["reused_tokens"] == total(events, "ending", "cached_tokens") == 99 * 64
    assert [it["name"] for it in sorted(result["tenants"], key=str)] == ["0", "1"]
    assert (result["settings"]["cache_tokens"], result["settings"]["max_running"]) == (8000, 24)
    assert replay(lines(events), "--max-running=2")["settings"]["max_running"] == 2


def test_a_fit_finds_the_costs_in_spite_of_noise_and_a_stall():
    events = record(400, 150)
    next(it for it in events if it.get("event") == "step")["duration_ns"] = 30 * 10**9
    result = replay(lines(events), fit_to(events))
    assert {name: result["settings"][name] for name in COSTS} == pytest.approx(COSTS, rel=0.1)
    assert result["fit"]["stalls"] == 1


def test_a_fit_on_a_light_load_predicts_an_overload():
    result = replay(lines(record(200, 30)), fit_to(record(200, 200)))
    real = result["recorded"]
    assert result["tokens_per_second"] == pytest.approx(real["tokens_per_second"], rel=0.05)
    assert result["first_token"]["p50"] == pytest.approx(real["first_token"]["p50"], rel=0.1)
    assert real["first_token"]["p50"] > 1
    assert "Record a heavier load" in result["notes"][0]


def test_too_few_steps_make_no_fit():
    assert "a fit needs 20 steps" in refusal(VERSION_1, fit_to(record(1, 0)[:5]))


def test_a_recording_that_was_stopped_early_says_what_is_missing():
    events = [it for it in record(10, 500) if (it.get("event"), it.get("id")) != ("ending", 9)]
    events[0]["lost_events"] = 7
    summary = run(lines(events)).stdout
    assert "10 finished" in summary and "have no answer" in summary and "was full: 7" in summary


def test_version_1_stays_readable():
    result = replay(VERSION_1)
    figures = [result[it] for it in ("finished", "prompt_tokens", "generated_tokens")]
    assert figures == [2, 71, 3] and result["reused_tokens"] == 32


def test_what_a_later_release_adds_is_skipped_but_a_later_version_is_refused():
    events = [{**it, "new": [1]} for it in map(json.loads, VERSION_1.read_text().splitlines())]
    assert replay(lines([*events, {"event": "new"}])) == replay(VERSION_1)
    assert "line 1: this is version 2" in refusal(lines([{**events[0], "version": 2}]))
    assert "must start with its header" in refusal(lines(events[1:]))
    assert f"line {len(events) + 1}: a second recording" in refusal(lines(events + events))
