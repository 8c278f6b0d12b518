"""The protocol as a client in another language meets it, and as a faulty one does."""

import os
import queue
import random
import re
import subprocess
from pathlib import Path

import grpc
import pytest
from weir.v1 import coordinator_pb2 as pb
from weir.v1.coordinator_pb2_grpc import CoordinatorStub

TOKEN = [("authorization", "Bearer a-token-for-the-tests")]
OPTIONS = {"metadata": TOKEN, "timeout": 120}
METHODS = list(pb.DESCRIPTOR.services_by_name["Coordinator"].methods_by_name)


@pytest.fixture
def server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([os.environ["PROGRAM"]], **pipes) as server:
        server.address = f"127.0.0.1:{int(server.stdout.readline())}"
        yield server
    assert server.returncode == 0


def connect(server):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.address, options)


@pytest.fixture
def channel(server):
    with connect(server) as channel:
        yield channel


class Client:
    def __init__(self, channel, number):
        self.stub = CoordinatorStub(channel)
        self.key = os.urandom(16)
        self.sequence = 0
        reply = self.stub.Join(pb.JoinRequest(session=self.key, member=number), **OPTIONS)
        assert reply.status == pb.STATUS_OK

    def request_id(self):
        self.sequence += 1
        return pb.RequestId(session=self.key, sequence=self.sequence)

    def call(self, phase):
        return self.stub.Call.future(pb.CallRequest(id=self.request_id(), phase=phase), **OPTIONS)

    def monitor_arrive(self):
        request = pb.MonitorArriveRequest(id=self.request_id(), round=1)
        return self.stub.MonitorArrive.future(request, **OPTIONS)

    def wait_for_waits(self, count):
        for _ in range(100_000):
            if int(self.call("waiting").result().body) == count:
                return
        pytest.fail(f"the server never had {count} waits")


class Stream:
    def __init__(self, client):
        self.outbox = queue.SimpleQueue()
        self.replies = client.stub.Requests(iter(self.outbox.get, None), **OPTIONS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.outbox.put(None)
        self.replies.cancel()

    def send(self, **fields):
        self.outbox.put(pb.Request(**fields))

    def ask(self, **fields):
        self.send(**fields)
        return next(self.replies)


@pytest.fixture
def other(channel):
    """Client 2, while client 1 waits for it in a round that the test must leave unharmed."""
    first, second = Client(channel, 1), Client(channel, 2)
    waiting = first.monitor_arrive()
    second.wait_for_waits(1)
    yield second
    assert not waiting.done()
    for reply in second.monitor_arrive().result(), waiting.result():
        assert (reply.status, reply.round, reply.member_count) == (pb.STATUS_OK, 1, 2)


def error_of(channel, method, message, **options):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(f"/weir.v1.Coordinator/{method}")(data, **{**OPTIONS, **options})
    return f"{caught.value.code().name}: {caught.value.details()}"


def test_statuses_have_the_numbers_of_the_header():
    header = (Path(__file__).parents[3] / "include" / "weir.h").read_text()
    for name, number in pb.Status.items():
        assert re.search(rf"#define WEIR_{name.removeprefix('STATUS_')} {number}\n", header)


def test_a_malformed_message_gets_an_error(channel, other):
    for method in METHODS:
        for data in b"\xff" * 11, b"\x0a\x7f", b"\x0a\xff\xff\xff\xff\x07", b"\x0b" * 5000:
            assert error_of(channel, method, data) == "INVALID_ARGUMENT: the message is malformed"
        assert error_of(channel, method, b"").startswith("INVALID_ARGUMENT")
        assert error_of(channel, method, bytes(70_000)).startswith("RESOURCE_EXHAUSTED")
    for method in set(METHODS) - {"Requests"}:
        with pytest.raises(grpc.RpcError):
            channel.stream_unary(f"/weir.v1.Coordinator/{method}")(iter([]), **OPTIONS)
    assert error_of(channel, "Other", b"").startswith("UNIMPLEMENTED")


def test_a_bad_field_is_named(channel, other):
    request_id = other.request_id()
    for method, message, cause in [
        ("Join", pb.JoinRequest(session=b"short", member=3), "session"),
        ("Join", pb.JoinRequest(session=bytes(16), member=2**64 - 1), "member"),
        ("Call", pb.CallRequest(id=pb.RequestId(session=other.key), phase="add"), "sequence"),
        ("Call", pb.CallRequest(id=request_id, phase="add\0more"), "name"),
        ("Arrive", pb.ArriveRequest(id=request_id), "name"),
        ("Read", pb.ReadRequest(id=request_id, name="x" * 1025), "name"),
        ("MonitorArrive", pb.MonitorArriveRequest(id=request_id, round=1, kind=7), "kind"),
        ("MonitorArrive", pb.MonitorArriveRequest(id=request_id), "round"),
        ("Requests", pb.Request(monitor_arrive={"id": request_id}), "round"),
        ("Requests", pb.Request(read={"id": request_id}), "name"),
        ("Requests", pb.Request(timeout_ns=1), "verb"),
    ]:
        assert re.match(f"INVALID_ARGUMENT: .*{cause}", error_of(channel, method, message))
    far = pb.MonitorArriveRequest(id=request_id, round=2**64 - 1)
    assert other.stub.MonitorArrive(far, **OPTIONS).status == pb.STATUS_INVALID_STATE


def test_damaged_messages_harm_no_round(channel, other):
    generator = random.Random(1)
    faulty = Client(channel, 3)
    for _ in range(500):
        message = pb.CallRequest(id=faulty.request_id(), phase="add", round=1, body=b"body")
        data = bytearray(message.SerializeToString())
        data[generator.randrange(len(data))] = generator.randrange(256)
        call = channel.unary_unary(f"/weir.v1.Coordinator/{generator.choice(['Call', 'Arrive'])}")
        future = call.future(bytes(data), metadata=TOKEN, timeout=0.5)
        assert future.code().name in ("OK", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED")
    faulty.stub.Leave(pb.SessionRequest(session=faulty.key), **OPTIONS)


def peak_mib(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize("method", ["Call", "Requests"])
def test_a_huge_message_is_refused_before_it_fills_the_memory(server, channel, method):
    client, before = Client(channel, 3), peak_mib(server)
    with connect(server) as flood:
        assert error_of(flood, method, bytes(400 << 20)).startswith("RESOURCE_EXHAUSTED")
    assert peak_mib(server) - before < 200
    assert client.call("add").result().body == b"1"


def test_a_compressed_message_is_refused(channel, other):
    message = pb.CallRequest(id=other.request_id(), phase="add", body=bytes(1000))
    error = error_of(channel, "Call", message, compression=grpc.Compression.Gzip)
    assert error.startswith("UNIMPLEMENTED")
    error = error_of(
        channel, "Requests", pb.Request(call=message), compression=grpc.Compression.Gzip
    )
    assert error.startswith("UNIMPLEMENTED")


def test_every_method_needs_the_token(channel, other):
    for method in METHODS:
        message = pb.SessionRequest(session=other.key)
        assert error_of(channel, method, message, metadata=[]).startswith("UNAUTHENTICATED")


def test_a_client_cannot_act_as_another(other):
    stub, guess = other.stub, os.urandom(16)
    taken = stub.Join(pb.JoinRequest(session=guess, member=2), **OPTIONS)
    assert taken.status == pb.STATUS_ALREADY_EXISTS
    renamed = stub.Join(pb.JoinRequest(session=other.key, member=1), **OPTIONS)
    assert renamed.status == pb.STATUS_INVALID_ARGUMENT
    arrival = pb.MonitorArriveRequest(id=pb.RequestId(session=guess, sequence=1), round=1)
    assert stub.MonitorArrive(arrival, **OPTIONS).status == pb.STATUS_REMOVED
    stub.Leave(pb.SessionRequest(session=guess), **OPTIONS)
    assert stub.Heartbeat(pb.SessionRequest(session=other.key), **OPTIONS).status == pb.STATUS_OK


def test_copies_of_a_request_run_once_and_a_stale_one_never(other):
    old = pb.CallRequest(id=other.request_id(), phase="add")
    copies = [other.stub.Call.future(old, **OPTIONS) for _ in range(50)]
    answered = [copy for copy in copies if copy.code() != grpc.StatusCode.ABORTED]
    assert {copy.result().body for copy in answered} == {b"1"}
    assert other.call("add").result().body == b"2"
    assert other.stub.Call(old, **OPTIONS).status == pb.STATUS_EXPIRED
    assert other.call("add").result().body == b"3"


def test_cancelling_or_a_later_request_ends_a_wait(channel, other):
    client = Client(channel, 3)
    cancelled = client.call("never")
    other.wait_for_waits(2)
    cancelled.cancel()
    other.wait_for_waits(1)

    replaced = client.call("never")
    other.wait_for_waits(2)
    assert client.call("add").result().body == b"1"
    assert replaced.code() == grpc.StatusCode.ABORTED
    other.wait_for_waits(1)


def test_single_calls_arrive_and_read(channel):
    client = Client(channel, 3)
    arrival = pb.ArriveRequest(id=client.request_id(), phase="add")
    assert client.stub.Arrive(arrival, **OPTIONS).round == 1
    read = pb.ReadRequest(id=client.request_id(), name="plan")
    assert client.stub.Read(read, **OPTIONS).body == b"bytes"


def test_a_stream_answers_in_order_and_ends_when_the_client_does(channel):
    client = Client(channel, 3)
    first = pb.Request(call={"id": client.request_id(), "phase": "add"})
    requests = [
        first,
        first,
        pb.Request(read={"id": client.request_id(), "name": "never"}, timeout_ns=1),
        pb.Request(read={"id": client.request_id(), "name": "plan"}, timeout_ns=2**64 - 1),
        pb.Request(call={"id": client.request_id(), "phase": "add"}),
    ]
    replies = client.stub.Requests(iter(requests), **OPTIONS)
    assert [(reply.status, reply.body) for reply in replies] == [
        (pb.STATUS_OK, b"1"),
        (pb.STATUS_OK, b"1"),
        (pb.STATUS_TIMEOUT, b""),
        (pb.STATUS_OK, b"bytes"),
        (pb.STATUS_OK, b"2"),
    ]
    assert replies.code() == grpc.StatusCode.OK


def test_cancelling_a_stream_or_a_later_request_ends_its_wait(channel, other):
    client = Client(channel, 3)
    with Stream(client) as stream:
        stream.send(call={"id": client.request_id(), "phase": "never"}, timeout_ns=2**63)
        other.wait_for_waits(2)
    other.wait_for_waits(1)

    with Stream(client) as stream:
        stream.send(call={"id": client.request_id(), "phase": "never"})
        other.wait_for_waits(2)
        assert client.call("add").result().body == b"1"
        assert stream.replies.code() == grpc.StatusCode.ABORTED
    other.wait_for_waits(1)


def test_a_server_that_stops_answers_a_wait_and_ends_an_idle_stream(server, channel):
    idle, busy = Client(channel, 1), Client(channel, 2)
    with Stream(idle) as idle_stream, Stream(busy) as busy_stream:
        assert idle_stream.ask(call={"id": idle.request_id(), "phase": "add"}).body == b"1"
        busy_stream.send(call={"id": busy.request_id(), "phase": "never"})
        idle.wait_for_waits(1)
        server.stdin.close()
        assert next(busy_stream.replies).status == pb.STATUS_CLOSED
        for stream in idle_stream, busy_stream:
            assert stream.replies.code() == grpc.StatusCode.UNAVAILABLE
            assert stream.replies.details() == "the server is stopping"
