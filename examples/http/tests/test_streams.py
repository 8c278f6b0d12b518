"""Server-sent events, clients that read slowly, and clients that hang up."""

import json
import select
import socket
import struct
import time

from served import reply_on, response_on, wait_until


def produce(server, count):
    return server.connect(b"GET /produce?count=%d HTTP/1.1\r\n\r\n" % count)


def test_each_event_arrives_before_the_next_is_sent(start):
    server = start()
    connection = server.hold()
    server.tell_held("event", "one")
    stream = response_on(connection)
    assert stream.headers["Content-Type"].startswith("text/event-stream")
    assert stream.read(11) == b"data: one\n\n"
    server.tell_held("event", "a\n\nid: b\r\nc\rd")
    server.tell_held("end")
    assert stream.read() == b"data: a\ndata: \ndata: id: b\ndata: c\ndata: d\n\n"
    connection.sendall(b"GET /counts HTTP/1.1\r\n\r\n")
    assert reply_on(connection).body["hang_ups"] == 0


def test_failure_has_its_status_before_a_stream_and_is_an_event_after(start):
    server = start()
    streaming = server.hold()
    server.tell_held("event", "one")
    waiting = server.hold()
    server.tell_held("fail", "too late")
    refusal = reply_on(waiting)
    refusal.assert_error(503, "request_expired", "too late")
    first, last, rest = response_on(streaming).read().split(b"\n\n")
    assert (first, json.loads(last.removeprefix(b"data: ")), rest) == (
        b"data: one",
        refusal.body,
        b"",
    )


def test_stream_to_an_http_1_0_client_has_no_chunks(start):
    server = start()
    connection = server.hold(b"1.0\r\nConnection: keep-alive")
    server.tell_held("event", "one")
    server.tell_held("end")
    assert connection.makefile("rb").read().endswith(b"close\r\n\r\ndata: one\n\n")


def test_slow_reader_pauses_its_handler_and_holds_up_nobody(start):
    server = start()
    slow = produce(server, 3000)
    server.wait_for("slow", 1)
    assert reply_on(produce(server, 100), parse=bytes).body.count(b"data: ") == 100
    paused = server.counts()
    assert paused["produced"] < 3000

    events = reply_on(slow, parse=bytes).body.split(b"\n\n")[:-1]
    assert [int(event.removeprefix(b"data: ")) for event in events] == list(range(3000))
    counts = server.counts()
    assert 0 < counts["caught_up"] <= counts["slow"]


def test_hang_up_is_noticed_during_a_wait_and_during_a_stream(start):
    server = start()
    for number, is_stream in enumerate([False, True]):
        closing, resetting = server.hold(), server.hold()
        if is_stream:
            server.tell_held("event", "one")
            assert response_on(closing).read(11) == b"data: one\n\n"
        resetting.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        closing.close()
        resetting.close()
        server.wait_for("hang_ups", 2 * (number + 1))
    server.tell_held("send", "to nobody")
    assert server.counts()["hang_ups"] == 4
    # A notice that is set too late runs at once.
    server.tell_held("watch")
    assert server.counts()["hang_ups"] == 8
    server.process.terminate()
    assert server.process.wait() == 0


def test_hang_up_is_noticed_while_the_handler_is_paused(start):
    server = start()
    connection = produce(server, 10**9)
    server.wait_for("slow", 1)
    connection.close()
    server.wait_for("hang_ups", 1)


def test_client_that_stops_reading_is_cut_off_as_a_hang_up(start):
    server = start("--send-ms", 50)
    produce(server, 10**9)
    server.wait_for("hang_ups", 1)


def test_hang_up_ends_a_trace(start):
    server = start()
    rivals = [server.connect(b"GET /debug/trace?seconds=60 HTTP/1.1\r\n\r\n") for _ in range(2)]
    (refused,), _, _ = select.select(rivals, [], [])
    reply_on(refused).assert_error(409, "trace_unavailable", "another trace")
    for rival in rivals:
        rival.close()
    began = time.monotonic()
    wait_until(lambda: server.request("GET", "/debug/trace?seconds=0.001").status == 200)
    assert time.monotonic() < began + 50
