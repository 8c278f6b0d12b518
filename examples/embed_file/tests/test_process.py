"""Memory, progress, arguments, and files that cannot be read or written."""

import json
import os
import pty
import resource
import subprocess
from pathlib import Path

import pytest

from support import PROGRAM, WATCHDOG_S, embed, run

MIB = 1 << 20


def resident_bytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * resource.getpagesize()


def most_memory(folder, piece, count):
    """Sampled at each record, because the peak of loading the model would hide a growth."""
    with (folder / "in.txt").open("wb") as file:
        file.writelines(piece for _ in range(count))
    pipe = subprocess.PIPE
    samples = []
    with subprocess.Popen([PROGRAM, "--quiet", folder / "in.txt"], stdout=pipe) as process:
        for _ in process.stdout:
            samples.append(resident_bytes(process))
    (folder / "in.txt").unlink()
    assert (process.returncode, len(samples)) == (0, count)
    # The model is still loaded at some sample: the output is more than a pipe holds.
    assert max(samples) > 20 * MIB
    return max(samples)


def test_memory_is_the_same_at_ten_times_the_input(tmp_path):
    # Blank lines go through every stage too, and take no time in the model.
    piece = b"Hello\n" + b"\n" * 149
    small, large = (most_memory(tmp_path, piece, count) for count in (100, 1000))
    assert large < small + 4 * MIB


def test_memory_does_not_grow_with_a_line():
    pipe = subprocess.PIPE
    with subprocess.Popen([PROGRAM, "--quiet", "-"], stdin=pipe, stdout=pipe) as process:
        samples = []
        for _ in range(100):
            process.stdin.write(b"word " * 200_000)
            samples.append(resident_bytes(process))
        assert json.loads(process.communicate(timeout=WATCHDOG_S)[0])["tokens"] == 256
    assert max(samples) < samples[0] + 4 * MIB


def test_a_pipe_is_answered_line_by_line():
    pipe = subprocess.PIPE
    with subprocess.Popen([PROGRAM, "--quiet", "-"], stdin=pipe, stdout=pipe, bufsize=0) as process:
        for number in (1, 2):
            process.stdin.write(b"a\n")
            assert json.loads(process.stdout.readline())["line"] == number
        process.stdin.close()
        assert process.wait(WATCHDOG_S) == 0


def test_progress_goes_to_standard_error(tmp_path):
    log = embed(tmp_path, b"one\ntwo\nsix\nten\n").log
    assert log.startswith("embed_file: at line 1, 25 %\n")
    assert "lines 4, embedded 4," in log.splitlines()[-1]
    assert run("-", data=b"one\n").log.startswith("embed_file: at line 1\n")
    assert run("--quiet", tmp_path / "in.txt").log == ""


def test_progress_on_a_terminal_is_rewritten():
    screen, terminal = pty.openpty()
    command = [PROGRAM, "-", os.devnull]
    subprocess.run(command, input=b"one\n", stderr=terminal, check=True, timeout=WATCHDOG_S)
    shown = b""
    while b"\n" not in shown:
        shown += os.read(screen, 4096)
    assert shown.startswith(b"embed_file: at line 1\r\x1b[Kembed_file: lines 1,")


@pytest.mark.parametrize(
    ("output", "reason"),
    [("/dev/full", "No space left on device"), ("missing/out", "No such file or directory")],
)
def test_unwritable_output_ends_the_run(tmp_path, output, reason):
    # Far more lines than could be embedded before the watchdog.
    (tmp_path / "in.txt").write_bytes(b"Hello\n" * 5_000_000)
    result = run(tmp_path / "in.txt", tmp_path / output)
    assert result.status == 1
    assert f"cannot write {tmp_path / output}: {reason}" in result.log


def test_a_failure_ends_the_run_while_the_pipe_is_quiet():
    pipe = subprocess.PIPE
    command = [PROGRAM, "--quiet", "-", "/dev/full"]
    with subprocess.Popen(command, stdin=pipe, stderr=pipe, bufsize=0) as process:
        process.stdin.write(b"a\n")
        assert process.wait(WATCHDOG_S) == 1
        assert b"No space left on device" in process.stderr.read()


def test_unwritable_output_is_noticed_without_any_line(tmp_path):
    result = run("-", tmp_path)
    assert (result.status, result.log) == (
        1,
        f"embed_file: cannot write {tmp_path}: Is a directory\n",
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing", "out"], 1, "cannot read missing: No such file or directory"),
        ([".", "out"], 1, "cannot read .: Is a directory"),
        (["--model-dir", ".", "-", "out"], 1, "there is no tokenizer.json in ."),
        (["out", "./out"], 2, "the output is the same file as the input"),
        (["--threads", "0", "-", "out"], 2, "--threads is '0'"),
        (["-", "out", "--threads"], 2, "--threads needs a value"),
        (["--fast", "-", "out"], 2, "unknown flag '--fast'"),
        (["-", "out", "--", "more"], 2, "got 3 files"),
        ([], 2, "Usage:"),
    ],
)
def test_a_mistake_is_named_and_costs_no_output(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").write_text("earlier output")
    result = run(*arguments, data=b"Hello\n")
    assert result.status == status
    assert message in result.log
    assert (tmp_path / "out").read_text() == "earlier output"
