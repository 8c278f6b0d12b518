"""A worker in plain Python: grpcio and the code generated from the .proto, and nothing of Weir's.

Usage: worker.py PORT ID, for a server on 127.0.0.1.
"""

import itertools
import math
import os
import struct
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc
from weir.v1 import coordinator_pb2 as pb
from weir.v1.coordinator_pb2_grpc import CoordinatorStub

VECTOR = struct.Struct("=6d")
EXAMPLE = struct.Struct("=7d")
PLAN = struct.Struct("=Q6d")
TIMEOUT = 120
SEND_AGAIN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.ABORTED, grpc.StatusCode.CANCELLED)


def send(method: Any, request: Any) -> Any:
    """A message that is sent twice takes effect once, so it is safe to repeat."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            reply = method(request, timeout=deadline - time.monotonic(), wait_for_ready=True)
            break
        except grpc.RpcError as error:
            if error.code() not in SEND_AGAIN:
                raise
    if reply.status != pb.STATUS_OK:
        raise RuntimeError(f"{pb.Status.Name(reply.status)}: {reply.message}")
    return reply


class Session:
    def __init__(self, channel: grpc.Channel, client: int) -> None:
        self.stub = CoordinatorStub(channel)
        self.key = os.urandom(32)
        self.sequence = itertools.count(1)
        self.is_over = threading.Event()
        reply = send(self.stub.Join, pb.JoinRequest(session=self.key, member=client))
        self.first_round: int = reply.round
        interval = reply.admission.heartbeat_interval_ms / 1000
        self.heart = threading.Thread(target=self.beat, args=[interval], daemon=True)
        self.heart.start()

    def beat(self, interval: float) -> None:
        request = pb.SessionRequest(session=self.key)
        while not self.is_over.wait(interval):
            # One that fails is made up for by the next.
            self.stub.Heartbeat.future(request, timeout=interval).exception()

    def request(self, method: str, **fields: Any) -> bytes:
        request_id = pb.RequestId(session=self.key, sequence=next(self.sequence))
        request = getattr(pb, f"{method}Request")(id=request_id, **fields)
        return bytes(send(getattr(self.stub, method), request).body)

    def close(self) -> None:
        self.is_over.set()
        self.heart.join()
        # The server may have finished first.
        self.stub.Leave.future(pb.SessionRequest(session=self.key), timeout=1).exception()


def gradient(weights: list[float], shard: list[tuple[float, ...]]) -> list[float]:
    """The same operations in the same order as in learning.cpp, and so the same bits."""
    mean = [0.0] * len(weights)
    for *features, label in shard:
        score = 0.0
        for weight, feature in zip(weights, features, strict=True):
            score += weight * feature
        factor = (1 / (1 + math.exp(-score)) - label) / len(shard)
        mean = [total + factor * feature for total, feature in zip(mean, features, strict=True)]
    return mean


def train(session: Session) -> Iterator[int]:
    """Yields in the middle of each round, when the gradient is sent and the others wait."""
    first = session.first_round
    shard = list(EXAMPLE.iter_unpack(session.request("Call", phase="shard")))
    rounds, *weights = PLAN.unpack(session.request("Read", name="plan", after_version=first - 1))
    for number in range(first, first + rounds):
        body = VECTOR.pack(*gradient(weights, shard))
        session.request("Call", phase="send", round=number, body=body)
        yield number
        session.request("Arrive", phase="send", round=number)
        weights = list(VECTOR.unpack(session.request("Call", phase="get", round=number)))
        session.request("Arrive", phase="get", round=number)


def connect(port: int) -> grpc.Channel:
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def main() -> None:
    if len(sys.argv) != 3 or not all(word.isdecimal() for word in sys.argv[1:]):
        sys.exit(__doc__)
    port, client = map(int, sys.argv[1:])
    with connect(port) as channel:
        session = Session(channel, client)
        try:
            print(f"worker {client} completed {len(list(train(session)))} rounds")
        finally:
            session.close()


if __name__ == "__main__":
    main()
