"""Overload, tenants, and clients that go away or do not read."""

import json
import socket
import subprocess
from itertools import islice
from pathlib import Path

from harness import ENDLESS, SCRIPT, events_on, text_of
from served import PROGRAM, WATCHDOG_S, reply_on


def queue_up(server, keys):
    """Sockets whose requests wait, in that order."""
    sockets = []
    for key in keys:
        accepted = server.metric("accepted_total")
        sockets.append(server.send("X", key))
        server.wait_for(accepted + 1, "accepted_total")
    return sockets


def test_full_queue_refuses_at_once_but_lets_another_tenant_in(toy):
    server = toy("--max-running", 1, "--queue-limit", 4)
    held = server.hold("flood")
    *flood, displaced = queue_up(server, ["flood"] * 4)
    refused = server.complete("X", "flood", stream=True)
    refused.assert_error(429, "queue_full", "waiting")
    assert "Retry-After" in refused.headers

    (newcomer,) = queue_up(server, ["other"])
    reply_on(displaced).assert_error(429, "queue_full", "waiting")
    held.close()
    assert [text_of(reply_on(it)) for it in [*flood, newcomer]] == [SCRIPT] * 4


def test_second_tenant_passes_the_backlog_of_the_first(toy):
    server = toy("--max-running", 1)
    held = server.hold("flood")
    server.record()
    sockets = queue_up(server, ["flood"] * 8 + ["other"])
    held.close()
    assert {text_of(reply_on(it)) for it in sockets} == {SCRIPT}
    begun = [it["id"] for it in server.recorded()[1:] if it["event"] == "first_token"]
    assert len(begun) == 9
    assert max(begun) in begun[:2]


def test_request_that_cannot_start_in_time_is_told(toy):
    server = toy("--max-running", 1, "--first-token-ms", 3000)
    server.hold()
    server.complete("X", stream=True).assert_error(503, "request_expired", "busy")


def test_hang_up_frees_answers_that_run_or_wait(toy):
    server = toy("--max-running", 2)
    connection = server.send("X", n=3, **ENDLESS | {"stream": False})
    server.wait_for(2, "sequences", "running")
    connection.close()
    server.wait_for(3, "ended_total", "cancelled")
    assert server.metric("cache_blocks", "used") == 0
    assert server.metric("sequences", "waiting") == 0


def test_slow_reader_is_paused_holds_up_nobody_and_loses_nothing(toy):
    server = toy("--max-running", 1)
    slow = server.send("X", **ENDLESS)
    # Otherwise the kernel would take in megabytes for it.
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    server.wait_for(1, "paused_sequences")
    assert text_of(server.complete("Y", "other")) == SCRIPT

    # It reads more than had been made for it, so it must have been resumed.
    characters = int(server.metric("tokens_total", "generated"))
    text = "".join(it["choices"][0]["text"] for it in islice(events_on(slow), characters))
    assert text == (SCRIPT * characters)[:characters]


def test_load_generator_saves_the_servers_recording(toy, tmp_path):
    server = toy()
    flags = f"--port {server.port} --requests 6 --interval-ms 1 --prompt-tokens 4 --tenants 2"
    command = [Path(PROGRAM).with_name("chat_load"), *flags.split(), "--record", tmp_path / "load"]
    report = subprocess.check_output(command, text=True, timeout=WATCHDOG_S)
    assert report.startswith("6 of 6 requests answered")
    header, *events = map(json.loads, (tmp_path / "load").read_text().splitlines())
    assert (header["format"], header["slot_count"]) == ("weir-generator-recording", 256)
    assert sorted(it["tenant"] for it in events if it["event"] == "arrival") == [0] * 3 + [1] * 3
    assert server.request("POST", "/debug/recording/stop").status == 409
