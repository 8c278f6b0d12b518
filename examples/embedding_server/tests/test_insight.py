"""Metrics, the state dump, traces, the watchdog, and the page in a real browser."""

import json
import re
import signal
import subprocess
from concurrent.futures import FIRST_COMPLETED, wait

from harness import hold_until
from served import WATCHDOG_S

LONG_TEXTS = ["word " * 250] * 8


def test_metrics_pass_promtool_and_count_the_texts(start):
    server = start("--memory-limit", "64M", *hold_until(4))
    assert server.embed(["a", "b", "c", "d"]).status == 200
    # The answer may come before its batch is released.
    while 'completed_total{model="minilm"} 4\n' not in (metrics := server.get_text("/metrics")):
        pass
    assert 'weir_model_batch_rows_bucket{model="minilm",le="2"} 0\n' in metrics
    assert 'weir_model_batch_rows_bucket{model="minilm",le="4"} 1\n' in metrics
    assert f'weir_allocator_limit_bytes{{allocator="activations"}} {64 << 20}\n' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_state_shows_a_text_that_waits(start, background):
    server = start(*hold_until(2))
    background(server.embed, "alone")
    server.wait_for("accepted", 1)
    objects = server.request("GET", "/debug/state?format=json").body["objects"]
    (model,) = (it for it in objects if it["name"] == "minilm")
    (fact,) = (it for it in model["facts"] if it["what"] == "its batch to fill")
    assert fact["verb"] == "waits"
    assert re.search(
        f"{fact['who']} has waited .* for {fact['what']}", server.get_text("/debug/state")
    )
    server.request("GET", "/debug/state?format=xml").assert_error(
        400, "invalid_request", "xml", "format"
    )


def test_trace_has_arrows_from_enqueue_to_batch(start, background):
    server = start()
    phases = set()
    while "f" not in phases:
        trace = background(server.get_text, "/debug/trace?seconds=0.2")
        while not trace.done():
            assert server.embed("a text").status == 200
        events = json.loads(trace.result())["traceEvents"]
        phases = {event["ph"] for event in events}
    starts, ends = ({event["id"] for event in events if event["ph"] == it} for it in "sf")
    assert starts == ends
    assert "model minilm" in [event["args"]["name"] for event in events if event["ph"] == "M"]


def test_trace_refuses_bad_lengths_and_a_rival_and_ends_at_shutdown(start, background):
    server = start()
    for seconds in ["0", "-1", "61", "nan", "1e999", "2s", ""]:
        reply = server.request("GET", f"/debug/trace?seconds={seconds}")
        reply.assert_error(400, "invalid_request", f"'{seconds}'", "seconds")
    rivals = [background(server.request, "GET", "/debug/trace?seconds=60") for _ in range(2)]
    (refused,), (running,) = wait(rivals, return_when=FIRST_COMPLETED)
    refused.result().assert_error(409, "trace_unavailable", "another trace")
    server.process.send_signal(signal.SIGTERM)
    assert "traceEvents" in running.result(timeout=50).body
    assert server.process.wait(WATCHDOG_S) == 0


def test_watchdog_prints_the_dump(start):
    server = start("--watchdog-ms", 1, stderr=subprocess.PIPE)
    assert server.embed(LONG_TEXTS).status == 200
    assert re.match(r"stuck: model minilm: minilm/0 has ", server.process.stderr.readline())


def test_page_draws_the_live_figures(start, background, tmp_path):
    server = start("--memory-limit", "64M", *hold_until(4))
    assert server.embed(["a", "b", "c", "d"]).status == 200
    background(server.embed, ["e", "f", "g"], "minilm-bulk")
    server.wait_for("accepted", 3, "minilm-bulk")
    page = server.show_page(tmp_path)
    section = dict(re.findall(r'<section id="(\w+)"(.*?)</section>', page, re.S))
    assert "live: 4 texts have run" in page
    assert "minilm 0<" in section["queues"] and "minilm-bulk 3<" in section["queues"]
    heights = [float(it) for it in re.findall(r'<rect [^>]*height="([\d.]+)"', section["sizes"])]
    assert [index for index, height in enumerate(heights) if height] == [4]  # minilm, 3 to 4
    assert re.search(
        r"minilm: filling [\d.]+ ms, instance [\d.]+ ms, pool [\d.]+ ms", section["waits"]
    )
    assert "limit 64<" in section["memory"]
    assert "minilm/0" in section["timeline"]
    assert "model minilm-bulk: " in page
    assert "NaN" not in page
    assert not re.search(r'(src|href)="(https?:)?//', server.get_text("/"))
