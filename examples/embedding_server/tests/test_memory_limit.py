"""--memory-limit. A text of 256 tokens needs 6.4 MiB at its peak, and a batch of four 25.5."""

from harness import hold_until, texts_of

MIB = 1 << 20
LONG = ["truncated", "truncated_too", "truncated_late", "truncated"]
TIGHT = "--instances", 2, "--memory-limit", "10M", "--max-delay-ms", 200


def send_burst(server, background):
    replies = [background(server.embed, texts_of(LONG)) for _ in range(3)]
    return [reply.result() for reply in replies]


def test_burst_fails_a_plain_cap(start, background):
    server = start(*TIGHT, "--no-memory-retry")
    failures = [reply for reply in send_burst(server, background) if reply.status != 200]
    assert failures
    for reply in failures:
        reply.assert_error(503, "out_of_memory", "10 MiB")


def test_same_burst_is_served_within_the_limit(start, background):
    server = start(*TIGHT)
    for reply in send_burst(server, background):
        reply.assert_embeds(LONG)
    memory = server.stats()["memory"]
    assert 6 * MIB < memory["peak_bytes"] <= memory["limit_bytes"] == 10 * MIB
    assert memory["splits"] > 0
    assert memory["bytes_in_use"] == 0


def test_rolled_back_batch_runs_again(start, background):
    # Either batch fits alone, but two that overlap soon each hold what the other needs.
    server = start("--instances", 2, "--memory-limit", "7M", "--max-batch", 1)
    while server.stats()["memory"]["roll_backs"] == 0:
        server.embed(texts_of(LONG)).assert_embeds(LONG)
    assert server.stats()["memory"]["peak_bytes"] <= 7 * MIB


def test_text_that_never_fits_fails_alone(start, background):
    server = start("--memory-limit", "4M", "--no-length-buckets", *hold_until(2))
    names = ["word", "truncated", "sentence", "question"]
    replies = []
    for text in texts_of(names):
        replies.append(background(server.embed, text))
        server.wait_for("accepted", len(replies))

    # The long text is in two batches: once behind a short one, and once ahead of one.
    for reply, name in zip(replies, names, strict=True):
        if name == "truncated":
            reply.result().assert_error(400, "text_exceeds_memory", "256 tokens", "input")
        else:
            reply.result().assert_embeds([name])
    assert server.counts()["batch_sizes"] == {"1": 1, "2": 1}


def test_failed_text_cancels_the_rest_of_its_request(start):
    server = start("--memory-limit", "4M", *hold_until(2))
    reply = server.embed(texts_of(["word", "truncated", "truncated"]))
    reply.assert_error(400, "text_exceeds_memory", "input[1]", "input")
    counts = server.wait_for("cancelled", 2)["minilm"]
    assert (counts["accepted"], counts["embedded"], counts["failed"]) == (3, 0, 1)


def test_memory_limit_takes_each_spelling(start):
    for size, expected in ("64M", 64), ("64MiB", 64), ("1g", 1024), ("0.5 GB", 512), (MIB, 1):
        assert start("--memory-limit", size).stats()["memory"]["limit_bytes"] == expected * MIB
