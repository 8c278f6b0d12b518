"""API keys as tenants, and deadlines. soak/server.py measures the work that is of use."""

from harness import hold_until, texts_of

LONG = "word " * 250


def test_flood_is_refused_before_it_runs_and_delays_no_other_key(start, background):
    # No processor embeds these half a million tokens on one thread in 15 seconds.
    server = start("--deadline-ms", 30_000)
    background(server.embed, [LONG] * 2048, key="flood")
    server.wait_for("accepted", 2048)
    server.wait_for("embedded", 8)
    server.embed([LONG] * 4, key="flood").assert_error(429, "queue_full", "finish in time")
    server.embed(texts_of(["word", "medium"]), key="other").assert_embeds(["word", "medium"])
    counts = server.counts()
    assert counts["accepted"] == 2050
    assert counts["embedded"] < 512


def test_key_that_fills_the_queue_gives_way_with_its_newest_request(start, background):
    server = start("--queue-limit", 6, *hold_until(7))
    flood = []
    for accepted in 3, 6:
        flood.append(background(server.embed, ["a"] * 3, key="flood"))
        server.wait_for("accepted", accepted)
    server.embed("a", key="flood").assert_error(429, "queue_full", "is full")
    background(server.embed, ["a"] * 2, key="other")
    flood[1].result().assert_error(429, "queue_full", "is full")
    assert server.wait_for("accepted", 8)["minilm"]["embedded"] == 0
    assert server.wait_for("cancelled", 3)["minilm"]["cancelled"] == 3
    assert not flood[0].done()


def test_key_that_has_all_open_requests_leaves_others_their_share(start, background):
    server = start("--max-requests", 2, *hold_until(4))
    for accepted, key in enumerate(["flood", "flood", "other"], 1):
        background(server.embed, "a", key=key)
        server.wait_for("accepted", accepted)
    for key in "flood", "other", "third":
        server.embed("a", key=key).assert_error(429, "too_many_requests", "2 open requests")


def test_deadline_ends_the_wait_for_a_fuller_batch(start):
    server = start("--bulk-deadline-ms", 10_000, *hold_until(4))
    server.embed(texts_of(["word"]), "minilm-bulk").assert_embeds(["word"])


def test_texts_of_a_request_share_one_deadline(start):
    server = start("--deadline-ms", 200)
    server.embed([LONG] * 512).assert_error(503, "request_expired", "200 ms")
    server.wait_for("expired", 1)
    assert server.counts()["embedded"] < 256
