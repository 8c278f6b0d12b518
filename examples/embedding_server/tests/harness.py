"""A server process to test, and the reference embeddings to compare its answers with."""

import json
import time
from pathlib import Path

import served
from served import WATCHDOG_S

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text(encoding="utf-8"))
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


class Reply(served.Reply):
    def assert_embeds(self, names):
        assert self.status == 200, self.body
        assert [item["index"] for item in self.body["data"]] == list(range(len(names)))
        assert_matches([item["embedding"] for item in self.body["data"]], names)
        tokens = sum(REFERENCE[name]["tokens"] for name in names)
        assert self.body["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}


class Server(served.Served):
    def __init__(self, *flags, **options):
        super().__init__("--threads", 1, "--timeout-ms", DAY_MS, *flags, **options)

    def post(self, body, headers=None):
        return Reply(**vars(self.request("POST", "/v1/embeddings", body, headers)))

    def embed(self, texts, model="minilm", key=None, **fields):
        request = {"model": model, "input": texts, **fields}
        headers = {"Authorization": f"Bearer {key}"} if key else None
        return self.post(json.dumps(request, ensure_ascii=False).encode(), headers)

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
