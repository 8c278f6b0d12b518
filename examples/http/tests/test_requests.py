"""Whole requests and replies, and what is refused."""

import gzip
import json
import zlib

from served import reply_on, wait_until

HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


def post_head(path, length, extra=b""):
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n%s\r\n" % (path, length, extra)


def read_to_end(connection):
    return connection.makefile("rb").read()


def test_reply_may_come_later_from_any_thread_and_only_the_first_counts(start):
    server = start()
    connection = server.hold()
    server.tell_held("send", "1")
    assert reply_on(connection).body == 1
    server.tell_held("send", "2")
    connection.sendall(HEALTH)
    assert reply_on(connection).body == {"status": "ok"}
    connection.close()
    server.tell_held("watch")
    assert server.counts()["hang_ups"] == 0


def test_handler_that_throws_or_loses_its_reply_gives_500(start):
    server = start()
    server.request("POST", "/throw").assert_error(500, "internal_error", "a bug")
    server.request("GET", "/lose").assert_error(500, "internal_error", "lost")
    server.request("PUT", "/echo", b"a").assert_error(404, "unknown_url", "try GET /counts")


def test_pipelined_requests_are_answered_in_order(start, background):
    server = start()
    connection = server.hold()
    bodies = [b"<%d>" % number + b"." * 5000 for number in range(100)]
    requests = b"".join(post_head(b"/echo", len(body)) + body for body in bodies)
    last = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    background(connection.sendall, requests + last)
    server.tell_held("send", "first")
    replies = read_to_end(connection).split(b"HTTP/1.1 200 OK")[1:]
    assert [it.split(b"\r\n\r\n")[1] for it in replies] == [b"first", *bodies, b'{"status":"ok"}']


def test_head_has_no_body_and_http_1_0_ends_its_connection(start):
    replies = read_to_end(start().connect(b"HEAD / HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n"))
    assert replies.count(b"Content-Length: 8\r\n") == 2
    assert replies.count(b"the page") == 1
    assert replies.endswith(b"Connection: close\r\n\r\nthe page")


def test_client_that_expects_leave_to_send_gets_it_or_a_refusal(start):
    server = start("--max-body", 10)
    expect = b"Expect: 100-continue\r\n"
    connection = server.connect(post_head(b"/echo", 1, expect))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"7")
    assert reply_on(connection).body == 7
    assert read_to_end(server.connect(post_head(b"/echo", 11, expect))).startswith(b"HTTP/1.1 413")


def test_compressed_body_is_read_up_to_the_limit(start):
    server = start("--max-body", "1M")
    body = b"text" * (1 << 18)
    assert server.echo(gzip.compress(body), {"Content-Encoding": "gzip"}).body == body
    assert server.echo(zlib.compress(body), {"Content-Encoding": "Deflate"}).body == body
    for packed, encoding, status, code, cause in [
        (gzip.compress(body * 64), "gzip", 413, "body_too_large", "1048576 bytes"),
        (gzip.compress(body)[:-9], "gzip", 400, "invalid_request", "cut short"),
        (gzip.compress(b"a") + b"more", "gzip", 400, "invalid_request", "badly encoded"),
        (b"a", "br", 415, "invalid_http", "'br'"),
    ]:
        reply = server.request("POST", "/echo", packed, {"Content-Encoding": encoding})
        reply.assert_error(status, code, cause)


def test_what_is_not_http_is_refused_and_ends_the_connection(start):
    server = start()
    for request, status, cause in [
        (b"\x16\x03\x01\x02\x00 hello", 400, "bad method"),
        (b"GET / HTTP/9.9\r\n\r\n", 400, "bad version"),
        (b"POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400, "Content-Length"),
        (post_head(b"/echo", 1, b"Transfer-Encoding: chunked\r\n"), 400, "Transfer-Encoding"),
        (b"POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "Transfer-Encoding"),
        (b"GET / HTTP/1.1\r\nA: " + b"b" * 1_000_000 + b"\r\n\r\n", 431, "32768 bytes"),
    ]:
        connection = server.connect(request + HEALTH)
        reply_on(connection).assert_error(status, "invalid_http", cause)
        assert read_to_end(connection) == b""


def test_large_bodies_together_have_a_limit_that_small_ones_pass(start):
    server = start("--max-buffered", "1M")
    large = b"x" * 100_000
    hog = server.connect(post_head(b"/echo", 3 << 20) + b"x" * (2 << 20))
    refused = wait_until(lambda: (reply := server.echo(large)).status != 200 and reply)
    assert json.loads(refused.body)["error"]["code"] == "too_many_requests"
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert server.echo(b"small").body == b"small"
    hog.close()
    wait_until(lambda: server.echo(large).status == 200)
    assert all(server.echo(large).status == 200 for _ in range(30))


def test_key_gives_a_tenant_number_that_differs_in_each_process(start):
    def tenant(server, authorization):
        return server.request("GET", "/tenant", headers={"Authorization": authorization}).body

    server = start()
    numbers = [tenant(server, f"Bearer sk-{key}") for key in range(100)]
    assert len(set(numbers)) == 100
    assert all(0 < number < 2**53 for number in numbers)
    assert tenant(server, "bearer   sk-0 ") == numbers[0]
    assert tenant(start(), "Bearer sk-0") != numbers[0]
    assert server.request("GET", "/tenant").body == 0
    assert tenant(server, "Bearer ") == tenant(server, "Basic YTpi") == 0


def test_key_is_in_no_reply_and_no_output(start, tmp_path):
    with (tmp_path / "log").open("w") as log:
        server = start(stderr=log)
    shown = b""
    for line in "GET /metrics", "GET /debug/state", "GET /none", "POST /throw", "GET / /":
        for damage in "", "\x01":
            head = f"{line} HTTP/1.0\r\nAuthorization: Bearer sk-secret{damage}\r\n\r\n"
            with server.connect(head.encode()) as connection:
                shown += read_to_end(connection)
    server.process.terminate()
    assert shown.count(b"HTTP/1.1 ") == 10
    assert "secret" not in shown.decode() + server.process.stdout.read()
    assert "secret" not in (tmp_path / "log").read_text()
