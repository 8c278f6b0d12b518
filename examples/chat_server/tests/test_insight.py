"""Metrics, the dump, traces, and the page in a real browser."""

import json
import re
import subprocess

from harness import said_by_user


def test_key_appears_in_no_output(toy, background, tmp_path):
    key = "sk-a-secret-of-the-tenant"
    with (tmp_path / "log").open("w") as log:
        server = toy("--watchdog-ms", 1, stderr=log)
    server.record()
    server.hold(key)
    trace = background(server.get_text, "/debug/trace?seconds=0.2")
    outputs = [json.dumps(server.complete("X", key, top_k=1).body)]
    while not trace.done():
        outputs.append(json.dumps(server.complete("X", key).body))
    metrics = server.get_text("/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    dumps = [server.get_text(f"/debug/state?format={it}") for it in ("text", "json")]
    assert all("toy" in it for it in [metrics, *dumps])
    assert "traceEvents" in trace.result()
    outputs.append((tmp_path / "log").read_text())
    outputs += [metrics, *dumps, trace.result(), json.dumps(server.recorded())]
    assert not any("secret" in it for it in outputs)


def test_page_draws_the_cache_and_the_steps(smollm2, tmp_path):
    server = smollm2()
    usage = server.chat(said_by_user("Hello"), max_tokens=5, ignore_eos=True).body["usage"]
    steps = server.request("GET", "/debug/steps").body["steps"]
    assert sum(it["prompt_tokens"] for it in steps) == usage["prompt_tokens"]
    assert [it["generation_tokens"] for it in steps][-5:] == [0, 1, 1, 1, 1]

    page = server.show_page(tmp_path)
    section = dict(re.findall(r'<section id="(\w+)"(.*?)</section>', page, re.S))
    cached = usage["total_tokens"] - 1
    assert "live: 5 tokens generated" in page
    assert f"cached prefixes {cached}<" in section["cache"]
    assert f"free {512 - cached}<" in section["cache"]
    assert 0 < len(re.findall(r'<rect [^>]*class="step"', section["steps"])) <= len(steps)
    assert "generator smollm2" in page
    assert "NaN" not in page
