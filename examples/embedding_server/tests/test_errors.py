"""Every refusal has its status, OpenAI's shape, and a message that names the cause."""

import gzip
import json
from concurrent.futures import as_completed
from itertools import islice

from harness import hold_until, texts_of
from served import WATCHDOG_S


def test_bad_json_or_utf8_is_400(start):
    server = start()
    for body, cause in [
        (b"", "unexpected end of input"),
        (b'{"model": "minilm",\n "input": }', "line 2, column 11"),
        (b'{"model": "minilm", "input": "caf\xe9"}', "UTF-8"),
        (b'{"model": "minilm", "input": "\\ud800"}', "surrogate"),
        ('{"model": "minilm", "input": "a"}'.encode("utf-16"), "line 1, column 1"),
    ]:
        server.post(body).assert_error(400, "invalid_json", cause)
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    server.post(b"--x--\r\n", form).assert_error(400, "invalid_json", "multipart")
    assert server.counts()["accepted"] == 0


def test_bad_field_is_400_and_named(start):
    server = start()
    for fields, param, cause in [
        ({"model": None}, "model", "required"),
        ({"input": None}, "input", "required"),
        ({"input": []}, "input", "0 texts"),
        ({"input": ["a"] * 2049}, "input", "1 to 2048"),
        ({"input": ["a", ""]}, "input", "input[1] is an empty string"),
        ({"input": ["a", None]}, "input", "input[1] must be a string"),
        ({"input": [[9906, 1917]]}, "input", "token ids"),
        ({"input": [{}] * 1_000_000}, "input", "too many JSON values"),
        ({"encoding_format": "hex"}, "encoding_format", "base64"),
        ({"dimensions": 256}, "dimensions", "384"),
    ]:
        reply = server.post(json.dumps({"model": "minilm", "input": "a", **fields}))
        reply.assert_error(400, "invalid_request", cause, param)
    server.post(b"[" * 1_000_000).assert_error(400, "invalid_request", "too many", "input")
    server.post(b'["a"]').assert_error(400, "invalid_request", "object")
    assert server.counts()["accepted"] == 0


def test_unknown_model_or_url_is_404(start):
    server = start()
    server.embed("a", 'g"pt\n').assert_error(404, "model_not_found", 'g"pt\n', "model")
    server.request("GET", "/v1/models/x").assert_error(404, "model_not_found", "minilm", "model")
    server.request("GET", "/v2/%ff").assert_error(404, "unknown_url", "POST /v1/embeddings")


def test_body_past_the_limit_is_413(start):
    server = start("--max-body", "16k")
    full = b'{"model": "minilm", "input": "Hello"}'.ljust(16384)
    # The type that curl -d sends.
    server.post(full, {"Content-Type": "application/x-www-form-urlencoded"}).assert_embeds(["word"])
    for reply in [
        server.post(full + b" "),
        server.post(full * 500),
        server.post(iter([full, b" "])),
        server.post(gzip.compress(full + b" "), {"Content-Encoding": "gzip"}),
    ]:
        reply.assert_error(413, "body_too_large", "16384 bytes")


def test_full_queue_is_429_for_the_whole_request(start, background):
    server = start("--queue-limit", 4, *hold_until(4))
    waiting = background(server.embed, texts_of(["word"] * 3))
    server.wait_for("accepted", 3)

    refused = server.embed(texts_of(["word"] * 2))
    refused.assert_error(429, "queue_full", "minilm")
    assert refused.headers["Retry-After"] == "1"
    assert server.counts()["accepted"] == 3
    # Trying again would never help these, so they are not told to.
    server.embed(["a"] * 5).assert_error(400, "invalid_request", "holds 4", "input")

    server.embed(texts_of(["word"] * 4), "minilm-bulk").assert_embeds(["word"] * 4)
    server.embed(texts_of(["blank"])).assert_embeds(["blank"])
    waiting.result().assert_embeds(["word"] * 3)


def test_too_many_requests_are_429_and_do_not_stall(start, background):
    server = start("--max-requests", 8, *hold_until(32))
    replies = [background(server.embed, "Hello") for _ in range(400)]
    for reply in islice(as_completed(replies, WATCHDOG_S), 400 - 8):
        reply.result().assert_error(429, "too_many_requests", "8 open requests")
    assert server.wait_for("accepted", 8)["minilm"]["accepted"] == 8
    assert server.request("GET", "/health").body == {"status": "ok"}


def test_expired_request_is_503(start):
    server = start("--timeout-ms", 20, "--bulk-timeout-ms", 30, *hold_until(4))
    server.embed(["a", "b"]).assert_error(503, "request_expired", "20 ms")
    server.embed("a", "minilm-bulk").assert_error(503, "request_expired", "30 ms")
    assert server.counts()["embedded"] == 0
