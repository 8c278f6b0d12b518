"""The chat server and llama.cpp's own, as processes to test."""

import json
import re
from pathlib import Path

import served
from served import response_on, wait_until

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
REFERENCE_FILE = Path(__file__).parent / "reference.json"
# What the toy model says.
SCRIPT = "abé€cd🦜ef"
# An answer that goes on for longer than any test.
ENDLESS = {"max_tokens": 1_000_000, "ignore_eos": True, "stream": True}


def said_by_user(text):
    return [{"role": "user", "content": text}]


def text_of(reply):
    assert reply.status == 200, reply.body
    (choice,) = reply.body["choices"]
    return choice["message"]["content"] if "message" in choice else choice["text"]


def events_on(connection):
    """Yields the JSON of each event of a stream, which must end with [DONE]."""
    response = response_on(connection)
    assert response.status == 200, response.read()
    assert response.headers.get_content_type() == "text/event-stream"
    for line in response:
        if line == b"data: [DONE]\n":
            return
        if line != b"\n":
            yield json.loads(line.removeprefix(b"data: "))
    raise AssertionError("the stream has no [DONE]")


class Client(served.Served):
    """Its requests ask for the likeliest tokens, unless they say otherwise."""

    def post(self, route, fields, key="key"):
        body = json.dumps({"temperature": 0, **fields})
        return self.request("POST", route, body, {"Authorization": f"Bearer {key}"})

    def chat(self, messages, key="key", **fields):
        return self.post(CHAT, {"messages": messages, **fields}, key)

    def complete(self, prompt, key="key", **fields):
        return self.post(TEXT, {"prompt": prompt, **fields}, key)

    def send(self, prompt, key="key", **fields):
        """The socket of a completion whose answer has not been read."""
        body = json.dumps({"prompt": prompt, "temperature": 0, **fields})
        head = f"POST {TEXT} HTTP/1.1\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}"
        return self.connect(f"{head}\r\n\r\n{body}".encode())


class Server(Client):
    def __init__(self, *flags, **options):
        # llama.cpp's threads spin while they wait for each other, which a loaded machine punishes.
        super().__init__("--threads", 1, *flags, **options)

    def metric(self, name, label=""):
        """`label` is the value of the label that the metric has besides its generator's name."""
        ending = f'="{label}"' if label else ""
        line = rf"^weir_generator_{name}{{.*{ending}}} (\S+)$"
        (value,) = re.findall(line, self.get_text("/metrics"), re.M)
        return float(value)

    def wait_for(self, value, name, label=""):
        wait_until(lambda: self.metric(name, label) == value)

    def hold(self, key="key"):
        """The socket of an answer that runs until that is closed. Its client is never slow."""
        running = self.metric("sequences", "running")
        connection = self.send("X", key, **ENDLESS | {"stream": False})
        self.wait_for(running + 1, "sequences", "running")
        return connection

    def record(self):
        assert self.request("POST", "/debug/recording/start").status == 200

    def recorded(self):
        reply = self.request("POST", "/debug/recording/stop", parse=bytes.splitlines)
        assert reply.status == 200
        return [json.loads(line) for line in reply.body]


class LlamaServer(Client):
    """One request at a time, with the arithmetic of `--weights f32`."""

    program = Path(served.PROGRAM).with_name("llama_server")

    def __init__(self):
        flags = "--model f32.gguf --threads 1 --ctx-size 512 --parallel 1 --flash-attn off"
        super().__init__(*flags.split(), "--cache-type-k", "f32", "--cache-type-v", "f32")

    def answer(self, route, **fields):
        """The reply, and by how much its closest token beat the next likeliest."""
        reply = self.post(route, {**fields, "n_probs": 4})
        assert reply.status == 200, reply.body
        return reply, min(
            abs(token["logprob"] - rival["logprob"])
            for token in reply.body["choices"][0]["logprobs"]["content"]
            for rival in token["top_logprobs"]
            if rival["id"] != token["id"]
        )
