"""Many clients, and clients that leave."""

import json

from harness import hold_until, texts_of
from served import reply_on


def send(server, texts, model="minilm"):
    body = json.dumps({"model": model, "input": texts}).encode()
    head = b"POST /v1/embeddings HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    return server.connect(head + body)


def test_idle_connections_and_waiting_requests_take_no_thread(start):
    server = start("--max-requests", 500, *hold_until(500), "--max-batch-tokens", 2000)
    waiting = [send(server, "Hello")]
    server.wait_for("accepted", 1)
    threads = server.count_of("task")
    server.open_idle_connections(5000)
    waiting += [send(server, "Hello") for _ in range(498)]
    server.wait_for("accepted", 499)
    # Weir may start a few threads of its own for its timers.
    assert server.count_of("task") < threads + 8
    assert server.request("GET", "/health").body == {"status": "ok"}
    server.embed(texts_of(["word"])).assert_embeds(["word"])
    assert all(reply_on(connection).status == 200 for connection in waiting)


def test_hang_up_cancels_the_texts_that_wait_and_frees_the_place(start):
    server = start("--max-requests", 1, *hold_until(4))
    leaver = send(server, ["a", "b", "c"])
    server.wait_for("accepted", 3)
    leaver.close()
    server.wait_for("cancelled", 3)
    server.embed(texts_of(["word"] * 4)).assert_embeds(["word"] * 4)
    assert server.counts()["batch_sizes"] == {"4": 1}


def test_hang_up_stops_the_largest_request_while_it_runs(start):
    server = start()
    leaver = send(server, ["word " * 250] * 2048)
    server.wait_for("embedded", 1)
    leaver.close()
    server.wait_for("cancelled", 1024)
    server.embed(texts_of(["word"])).assert_embeds(["word"])
    counts = server.counts()
    assert counts["embedded"] + counts["cancelled"] == counts["accepted"] == 2049
