"""Runs embed_file, and compares its output with embeddings that PyTorch made."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

PROGRAM = os.environ["EMBED_FILE"]
WATCHDOG_S = 300
SERVER = Path(__file__).parents[2] / "embedding_server"
REFERENCE = json.loads((SERVER / "tests/reference.json").read_text(encoding="utf-8"))
SENTENCES = (SERVER / "client/sentences.txt").read_text(encoding="utf-8").splitlines()


def text(name):
    return REFERENCE[name]["text"]


@dataclass
class Run:
    status: int
    output: str
    log: str

    @property
    def records(self):
        return [json.loads(line) for line in self.output.splitlines()]

    def assert_has(self, expected):
        """`expected` maps line numbers to the name of a reference, or to a part of an error."""
        assert [record["line"] for record in self.records] == list(expected), self.log
        for record, name in zip(self.records, expected.values(), strict=True):
            if name in REFERENCE:
                assert record["tokens"] == REFERENCE[name]["tokens"], name
                assert record["embedding"] == pytest.approx(REFERENCE[name]["embedding"], abs=2e-5)
            else:
                assert name in record["error"]
                assert f"line {record['line']}: {record['error']}\n" in self.log
        assert self.status == (0 if set(expected.values()) <= set(REFERENCE) else 3)


def run(*arguments, data=b"", launcher=(PROGRAM,)):
    command = [*launcher, *arguments]
    done = subprocess.run(command, input=data, capture_output=True, timeout=WATCHDOG_S)
    return Run(done.returncode, done.stdout.decode(), done.stderr.decode())


def embed(folder, data):
    (folder / "in.txt").write_bytes(data)
    return run(folder / "in.txt")
