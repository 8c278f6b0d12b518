"""Many connections, clients that stall, and stopping."""

import resource
import select
import time

import pytest
from served import WATCHDOG_S, reply_on, response_on, wait_until

HEALTH = b"GET /health HTTP/1.1\r\n\r\n"
FOR_EVER_MS = 10**9


def test_thousands_of_idle_connections_take_no_thread_and_stay_usable(start):
    server = start(file_limits=(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    assert server.echo(b"a").status == 200
    threads = server.count_of("task")
    connections = server.open_idle_connections(5000)
    assert server.count_of("task") == threads
    assert server.request("GET", "/health").status == 200
    for connection in connections:
        connection.sendall(HEALTH)
        assert reply_on(connection).status == 200
    server.process.terminate()
    assert server.process.wait(WATCHDOG_S) == 0


def test_longest_idle_connection_gives_way_when_descriptors_run_out(start):
    server = start(file_limits=(64, 64))
    waiting = server.hold()
    oldest, *_, newest = server.open_idle_connections(100)
    assert oldest.recv(1) == b""
    newest.sendall(HEALTH)
    assert reply_on(newest).status == 200
    server.tell_held("send", "1")
    assert reply_on(waiting).body == 1


def test_health_answers_while_every_helper_is_busy(start):
    server = start()
    blocked = [server.connect(b"POST /block HTTP/1.1\r\n\r\n") for _ in range(20)]
    server.wait_for("blocked", 2)
    assert server.request("GET", "/health").status == 200
    assert server.counts()["blocked"] <= 8
    server.request("GET", "/unblock")
    assert all(reply_on(connection).status == 200 for connection in blocked)


def test_idle_connection_is_closed(start):
    assert start("--idle-ms", 50).connect().recv(1) == b""


def test_request_that_trickles_gets_408(start):
    server = start("--receive-ms", 100)
    for beginning in b"GET /", b"POST /echo HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n":
        connection = server.connect(beginning)
        # It never falls silent for as long as the timeout.
        while not select.select([connection], [], [], 0.02)[0]:
            connection.sendall(b"a")
        reply_on(connection).assert_error(408, "request_timeout", "in time")


def test_request_that_keeps_coming_and_a_slow_handler_have_no_deadline(start):
    server = start("--receive-ms", 2000, "--send-ms", 2000, "--idle-ms", 2000)
    waiting = server.hold()
    piece = b"a" * 20_000
    sending = server.connect(
        b"POST /echo HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (30 * len(piece))
    )
    for _ in range(30):
        time.sleep(0.1)
        sending.sendall(piece)
    assert reply_on(sending, parse=bytes).body == 30 * piece
    server.tell_held("send", "1")
    assert reply_on(waiting).body == 1


def test_client_that_does_not_read_its_reply_is_closed(start):
    server = start("--send-ms", 50)
    before = server.count_of("fd")
    connection = server.connect(b"GET /large HTTP/1.1\r\n\r\n")
    assert connection.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: server.count_of("fd") == before)


def test_sigterm_finishes_what_has_begun_and_takes_nothing_new(start):
    server = start("--stop-ms", FOR_EVER_MS)
    (idle,) = server.open_idle_connections(1)
    blocked = server.connect(b"POST /block HTTP/1.1\r\n\r\n")
    streaming = server.connect(b"GET /produce?count=3000 HTTP/1.1\r\n\r\n")
    unblocking = server.connect(b"GET /unblock HTTP/1.1\r\n")
    server.wait_for("blocked", 1)
    server.wait_for("slow", 1)

    server.process.terminate()
    assert idle.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    unblocking.sendall(b"\r\n")
    for reply in reply_on(unblocking), reply_on(blocked):
        assert (reply.status, reply.headers["Connection"]) == (200, "close")
    assert response_on(streaming).read().count(b"data: ") == 3000
    assert server.process.wait(WATCHDOG_S) == 0


def test_clients_that_stall_do_not_hold_up_a_stop(start):
    server = start("--stop-ms", 50, "--send-ms", FOR_EVER_MS, "--receive-ms", FOR_EVER_MS)
    server.connect(b"GET /hea")
    server.connect(b"GET /produce?count=1000000000 HTTP/1.1\r\n\r\n")
    server.wait_for("slow", 1)
    server.process.terminate()
    assert server.process.wait(WATCHDOG_S) == 0
