"""The stages on different ranks."""

import os
from pathlib import Path

import pytest

from support import SENTENCES, run, text

MPIRUN = Path(__file__).parents[3] / "scripts/mpirun-local.sh"


def run_on(ranks, *arguments):
    return run(*arguments, launcher=(MPIRUN, str(ranks), os.environ["EMBED_FILE_MPI"]))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """An input with more lines than the buffers hold, and what one process makes of it."""
    lines = [line.encode() for line in [*SENTENCES, "", text("truncated") * 3, *["Hi"] * 600]]
    path = tmp_path_factory.mktemp("input") / "in.txt"
    path.write_bytes(b"\n".join([*lines, b"caf\xe9", b"Hello"]))
    result = run(path)
    assert len(result.records) == len(lines) + 1
    return path, result


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_output_is_the_same_byte_for_byte(tmp_path, alone, ranks):
    path, expected = alone
    result = run_on(ranks, path, tmp_path / "out")
    assert result.status == expected.status == 3
    assert (tmp_path / "out").read_text().splitlines() == expected.output.splitlines()
    assert result.log.count("not valid UTF-8") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "cannot read missing"),
        (["--model-dir", ".", "in.txt"], "there is no model.onnx"),
        (["in.txt", "/dev/full"], "cannot write /dev/full"),
    ],
)
def test_a_failure_on_one_rank_ends_all(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_bytes(b"Hello\n" * 5_000_000)
    result = run_on(4, *arguments)
    assert result.status == 1
    assert result.log.count(message) == 1
