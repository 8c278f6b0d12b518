"""Runs the embedding server at ten times the load that it can serve, with clients that hang up.

Every client that waits must get its own embeddings or a refusal, every accepted text must end, and
the server must not grow. A machine's speed drifts, so the last tenth is judged in turns against
the first tenth of a fresh server.

With --useful-work, the server has its default flags and no client hangs up. Nine tenths of the
model's work must then go into requests that are answered.
"""

import argparse
import asyncio
import base64
import json
import random
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

OVERLOAD = 10
TEXTS_PER_REQUEST = 8
# One thread leaves a core for the clients. The queues fill at once, and one of them expires.
SERVER_FLAGS = ["--threads=1", "--queue-limit=48", "--bulk-deadline-ms=500"]
KEYS = 3
LEAST_USEFUL_WORK = 0.9
REFUSALS = {(429, "queue_full"), (429, "too_many_requests"), (503, "request_expired")}
ENDINGS = ("embedded", "expired", "cancelled", "failed")
PATIENCE_S = 120
MOST_GROWTH_KIB = 8 << 10
LEAST_SPEED_RATIO = 0.8
# Under this, the turns are too short for their median to be steady.
LEAST_TIMED_SECONDS = 25
TURNS = 7

SENTENCES = Path(__file__).parents[1] / "examples/embedding_server/client/sentences.txt"


class BrokenPromiseError(Exception):
    pass


def check(condition: bool, message: str) -> None:
    if not condition:
        raise BrokenPromiseError(message)


def encode_request(path: str, body: object = None, key: int = 0) -> bytes:
    content = b"" if body is None else json.dumps(body).encode()
    method = "POST" if content else "GET"
    head = f"{method} {path} HTTP/1.1\r\nConnection: close\r\nAuthorization: Bearer key{key}\r\n"
    head += f"Content-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


def embedding_request(texts: list[str], model: str = "minilm", key: int = 0) -> bytes:
    fields = {"model": model, "input": texts, "encoding_format": "base64"}
    return encode_request("/v1/embeddings", fields, key)


def fingerprints(reply: Any) -> list[tuple[float, ...]]:
    """The first numbers of each embedding, which are enough to tell the texts apart."""
    return [struct.unpack_from("<8f", base64.b64decode(it["embedding"])) for it in reply["data"]]


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        greeting = process.stdout.readline()
        check(greeting.startswith("listening on "), "the server did not start")
        self.port = int(greeting.rsplit(":", 1)[1])
        self.proc = Path(f"/proc/{process.pid}")

    def send(self, request: bytes) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        connection.sendall(request)
        return connection

    async def ask(self, request: bytes) -> tuple[int, Any]:
        reader, writer = await asyncio.open_connection(sock=self.send(request))
        with closing(writer):
            reply = await asyncio.wait_for(reader.read(), PATIENCE_S)
        head, _, body = reply.partition(b"\r\n\r\n")
        check(bool(body), "a client that waited got no answer")
        return int(head.split()[1]), json.loads(body)

    async def hang_up(self, request: bytes, after_s: float, resets: bool) -> None:
        with self.send(request) as connection:
            if resets:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            await asyncio.sleep(after_s)

    async def settle(self) -> Counter[str]:
        """Waits until every accepted text has ended, and returns the counts."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            counts: Counter[str] = Counter()
            for deployment in (await self.ask(encode_request("/stats")))[1]["deployments"].values():
                counts.update({name: deployment[name] for name in ("accepted", *ENDINGS)})
            if counts["accepted"] == sum(counts[name] for name in ENDINGS):
                return counts
            check(time.monotonic() < deadline, f"accepted texts never ended: {dict(counts)}")
            await asyncio.sleep(0.02)

    async def await_descriptors(self, most: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while (count := self.descriptors()) > most:
            check(time.monotonic() < deadline, f"{count - most} descriptors were left open")
            await asyncio.sleep(0.02)

    def descriptors(self) -> int:
        return len(list((self.proc / "fd").iterdir()))

    def resident_kib(self) -> int:
        return int((self.proc / "status").read_text().split("VmRSS:")[1].split()[0])


@contextmanager
def running(program: str, flags: list[str]) -> Iterator[Server]:
    command = [program, "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
            process.terminate()
            check(process.wait(PATIENCE_S) == 0, "the server did not exit with 0")
        finally:
            process.kill()


class Clients:
    def __init__(self, seed: int) -> None:
        self.choices = random.Random(seed)
        lines = SENTENCES.read_text(encoding="utf-8").splitlines()
        self.texts = [" ".join(self.choices.sample(lines, 3)) for _ in range(32)]
        self.expected: dict[str, tuple[float, ...]] = {}
        self.outcomes: Counter[str] = Counter()

    async def learn_answers(self, server: Server) -> None:
        for text in self.texts:
            status, reply = await server.ask(embedding_request([text]))
            check(status == 200, f"an idle server answered {reply}")
            self.expected.setdefault(text, fingerprints(reply)[0])

    async def request(self, server: Server) -> None:
        texts = self.choices.sample(self.texts, TEXTS_PER_REQUEST)
        model = self.choices.choice(["minilm", "minilm-bulk"])
        status, reply = await server.ask(
            embedding_request(texts, model, self.choices.randrange(KEYS))
        )
        if status != 200:
            code = reply["error"]["code"]
            check((status, code) in REFUSALS, f"a client got {status}: {reply}")
            self.outcomes[f"refused with {code}"] += 1
            return
        for text, got in zip(texts, fingerprints(reply), strict=True):
            error = max(abs(a - b) for a, b in zip(got, self.expected[text], strict=True))
            check(error < 1e-4, f"a client got a wrong embedding for {text!r}")
        self.outcomes["answered"] += 1

    async def abandon(self, server: Server) -> None:
        request = embedding_request(self.choices.sample(self.texts, TEXTS_PER_REQUEST))
        if self.choices.random() < 0.3:
            request = request[: self.choices.randrange(len(request))]
        after_s = self.choices.choice([0, 0.01, 0.2])
        await server.hang_up(request, after_s, resets=self.choices.random() < 0.5)
        self.outcomes["hung up"] += 1

    async def measure_capacity(self, server: Server, seconds: float) -> float:
        """Requests a second, for clients that keep the server busy and never overfill it."""
        start, before = time.monotonic(), (await server.settle())["embedded"]

        async def keep_asking() -> None:
            while time.monotonic() < start + seconds:
                await self.request(server)

        await asyncio.gather(*(keep_asking() for _ in range(6)))
        texts = (await server.settle())["embedded"] - before
        return max(1, texts / TEXTS_PER_REQUEST) / (time.monotonic() - start)

    async def overload(self, server: Server, rate: float, seconds: float) -> float:
        """Sends at the rate whatever the answers, and returns the texts embedded a second."""
        start, before = time.monotonic(), (await server.settle())["embedded"]
        tasks = []
        for number in range(max(1, round(rate * seconds))):
            await asyncio.sleep(start + number / rate - time.monotonic())
            client = self.abandon if self.choices.random() < 0.25 else self.request
            tasks.append(asyncio.create_task(client(server)))
        await asyncio.gather(*tasks)
        return ((await server.settle())["embedded"] - before) / (time.monotonic() - start)


def report(figure: float, what: str) -> None:
    print(f"{figure:12.{0 if isinstance(figure, int) else 2}f} {what}", flush=True)


async def compare_with_fresh(
    program: str, old: Server, clients: Clients, rate: float, seconds: float
) -> None:
    with running(program, SERVER_FLAGS) as fresh:
        await clients.learn_answers(fresh)
        ratios = []
        for _ in range(TURNS):
            speed = await clients.overload(old, rate, seconds / TURNS)
            ratios.append(speed / await clients.overload(fresh, rate, seconds / TURNS))
    ratio = statistics.median(ratios)
    report(ratio, f"times as fast in the last tenth as in a first, over {TURNS} turns")
    check(ratio >= LEAST_SPEED_RATIO, f"the last tenth ran at {ratio:.2f} of the first's speed")


async def soak(program: str, seed: int, seconds: float) -> None:
    clients = Clients(seed)
    with running(program, SERVER_FLAGS) as server:
        idle_descriptors = server.descriptors()
        await clients.learn_answers(server)
        capacity = await clients.measure_capacity(server, min(max(seconds / 25, 1), 5))
        rate = OVERLOAD * capacity
        report(capacity, f"requests a second can be served; sending {rate:.0f}")

        resident = []
        for _ in range(9):
            await clients.overload(server, rate, 0.1 * seconds)
            resident.append(server.resident_kib())
        if seconds >= LEAST_TIMED_SECONDS:
            await compare_with_fresh(program, server, clients, rate, 0.1 * seconds)
        else:
            print("too short a run to judge its speed or its memory")

        await server.await_descriptors(idle_descriptors)
        counts = await server.settle()
        for outcome, count in sorted(clients.outcomes.items()):
            report(count, f"requests {outcome}")
        for name, count in counts.items():
            report(count, f"texts {name}")
        print("resident memory by tenths, in KiB:", *resident)
        check(counts["failed"] == 0, "some texts failed")
        if seconds >= LEAST_TIMED_SECONDS:
            check(clients.outcomes["refused with queue_full"] > 0, "the server was not overloaded")
            check(counts["cancelled"] > 0, "no text of a client that hung up was cancelled")
            growth = resident[-1] - resident[2]
            check(growth <= MOST_GROWTH_KIB, f"the server grew by {growth} KiB")


async def measure_useful_work(program: str, seed: int, seconds: float, keys: int) -> None:
    """One request takes a small part of a deadline, and a full queue takes several."""
    choices, size = random.Random(seed), 32
    lines = SENTENCES.read_text(encoding="utf-8").splitlines()
    waits: dict[int, list[float]] = {200: [], 429: [], 503: []}
    with running(program, []) as server:

        async def ask() -> None:
            texts = [" ".join(choices.sample(lines, choices.randint(4, 12))) for _ in range(size)]
            request, start = embedding_request(texts, key=choices.randrange(keys)), time.monotonic()
            status, reply = await server.ask(request)
            check(status in waits, f"a client got {status}: {reply}")
            waits[status].append(time.monotonic() - start)

        start = time.monotonic()
        await asyncio.gather(ask(), ask())
        capacity = 2 / (time.monotonic() - start)
        report(
            capacity,
            f"requests of {size} paragraphs a second can be served; sending {OVERLOAD} times that",
        )
        tasks, start = [], time.monotonic()
        for number in range(round(OVERLOAD * capacity * seconds)):
            await asyncio.sleep(start + number / (OVERLOAD * capacity) - time.monotonic())
            tasks.append(asyncio.create_task(ask()))
        await asyncio.gather(*tasks)
        useful = size * len(waits[200]) / (await server.settle())["embedded"]
    for status, times in waits.items():
        report(len(times), f"requests got {status}, the slowest in {max(times, default=0):.2f} s")
    report(useful, "of the embedded texts were in requests that were answered")
    check(useful >= LEAST_USEFUL_WORK, f"only {useful:.2f} of the work was of use")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built embedding_server")
    parser.add_argument("--seconds", type=float, default=75, help="of overload")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--useful-work", type=int, metavar="KEYS", help="with so many API keys")
    arguments = parser.parse_args()
    common = (arguments.program, arguments.seed, arguments.seconds)
    keys = arguments.useful_work
    print(f"server: seed {arguments.seed}", flush=True)
    try:
        asyncio.run(measure_useful_work(*common, keys) if keys else soak(*common))
    except (BrokenPromiseError, OSError, asyncio.TimeoutError) as error:
        sys.exit(f"FAILED with seed {arguments.seed}: {error!r}")


if __name__ == "__main__":
    main()
