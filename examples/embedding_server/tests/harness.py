"""A server process to test, and the reference embeddings to compare its answers with."""

import http.client
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM = os.environ["EMBEDDING_SERVER"]
REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text(encoding="utf-8"))
WATCHDOG_S = 150
DAY_MS = 86_400_000


def hold_until(texts):
    """Flags with which nothing runs until that many texts of similar length wait."""
    return "--max-batch", texts, "--max-delay-ms", DAY_MS


def texts_of(names):
    return [REFERENCE[name]["text"] for name in names]


def assert_matches(embeddings, names):
    for embedding, name in zip(embeddings, names, strict=True):
        pairs = zip(embedding, REFERENCE[name]["embedding"], strict=True)
        assert all(abs(actual - expected) <= 2e-5 for actual, expected in pairs), name


def run_to_end(*flags):
    return subprocess.run([PROGRAM, *flags], capture_output=True, text=True, timeout=WATCHDOG_S)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: dict

    def assert_embeds(self, names):
        assert self.status == 200, self.body
        assert [item["index"] for item in self.body["data"]] == list(range(len(names)))
        assert_matches([item["embedding"] for item in self.body["data"]], names)
        tokens = sum(REFERENCE[name]["tokens"] for name in names)
        assert self.body["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}

    def assert_error(self, status, code, mentions, param=None):
        assert self.status == status, self.body
        error = self.body["error"]
        assert set(error) == {"message", "type", "param", "code"}
        assert (error["code"], error["param"]) == (code, param)
        assert mentions in error["message"]


class Server:
    def __init__(self, *flags, stderr=None):
        command = [PROGRAM, "--port", 0, "--threads", 1, "--timeout-ms", DAY_MS, *flags]
        self.process = subprocess.Popen(
            map(str, command), stdout=subprocess.PIPE, stderr=stderr, text=True
        )
        greeting = self.process.stdout.readline()
        assert greeting.startswith("listening on ")
        self.url = greeting.split()[-1]
        self.port = urlsplit(self.url).port

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def request(self, method, path, body=None, headers=None, parse=json.loads):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=WATCHDOG_S)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, parse(response.read()))
        finally:
            connection.close()

    def get_text(self, path):
        reply = self.request("GET", path, parse=bytes.decode)
        assert reply.status == 200, reply.body
        return reply.body

    def post(self, body, headers=None):
        return self.request("POST", "/v1/embeddings", body, headers)

    def embed(self, texts, model="minilm", **fields):
        request = {"model": model, "input": texts, **fields}
        return self.post(json.dumps(request, ensure_ascii=False).encode())

    def stats(self):
        return self.request("GET", "/stats").body

    def counts(self, model="minilm"):
        return self.stats()["deployments"][model]

    def wait_for(self, counter, least, model="minilm"):
        """Returns the counts of all deployments, as soon as that one has reached `least`."""
        deadline = time.monotonic() + WATCHDOG_S
        while (counts := self.stats()["deployments"])[model][counter] < least:
            assert time.monotonic() < deadline, counts
            time.sleep(0.005)
        return counts
