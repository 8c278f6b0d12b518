"""The example as its users run it: a process for the server, and one for each worker."""

import os
import re
import subprocess
import sys

import pytest
import worker

PROGRAM = os.environ["PROGRAM"]


@pytest.fixture
def start():
    processes = []

    def start(*command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(list(map(str, command)), **output))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def serve(start, *flags):
    server = start(PROGRAM, "serve", *flags)
    return server, int(server.stdout.readline().removeprefix("listening on port "))


def work(start, port, number):
    return start(PROGRAM, "work", "--server", f"127.0.0.1:{port}", "--id", number)


def output_of(process, status=0):
    output = process.stdout.read()
    assert process.wait() == status, output
    return output


def rounds_by_worker(server):
    output = output_of(server)
    assert "this equals the serial result" in output
    return [int(count) for count in re.findall(r"took part in (\d+)", output)]


def test_processes_give_the_serial_result(start, tmp_path):
    server, port = serve(start, "--workers", 3, "--rounds", 100, "--port-file", tmp_path / "port")
    assert (tmp_path / "port").read_text() == f"{port}\n"
    for process in [work(start, port, number) for number in range(3)]:
        assert "completed 100 rounds" in output_of(process)
    assert rounds_by_worker(server) == [100, 100, 100]


def test_a_python_worker_takes_part(start):
    server, port = serve(start, "--workers", 2, "--rounds", 20)
    for process in work(start, port, 0), start(sys.executable, worker.__file__, port, 1):
        assert "completed 20 rounds" in output_of(process)
    assert rounds_by_worker(server) == [20, 20]


def test_a_worker_that_is_killed_in_mid_round_is_evicted_and_comes_back(start):
    server, port = serve(start, "--workers", 3, "--rounds", 20, "--silence-ms", 2000)
    survivor, victim = work(start, port, 0), work(start, port, 1)
    with worker.connect(port) as channel:
        # This worker holds each round open while the test acts.
        session = worker.Session(channel, 2)
        for number in worker.train(session):
            if number == 5:
                victim.kill()
            elif number == 6:
                assert server.stdout.readline() == "worker 1 is silent, and is evicted\n"
            elif number == 10:
                reborn = work(start, port, 1)
                first = int(reborn.stdout.readline().removeprefix("worker 1 counts from round "))
        session.close()

    assert first in (10, 11)
    assert "completed 20 rounds" in output_of(survivor)
    assert f"completed {21 - first} rounds" in output_of(reborn)
    # Its fifth gradient may or may not have been sent when it died.
    assert rounds_by_worker(server) in [[20, before + 21 - first, 20] for before in (4, 5)]


def test_workers_fail_when_the_server_is_killed(start):
    server, port = serve(start, "--workers", 2, "--silence-ms", 2000)
    orphan = work(start, port, 0)
    assert "counts from round 1" in orphan.stdout.readline()
    server.kill()
    assert "has stopped answering" in output_of(orphan, status=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["serve", "--port", "70000"], '--port cannot be "70000"'),
        (["serve", "--rounds"], "needs a value"),
        (["serve", "--round", "3"], "unknown option --round"),
        (["serve", "--token-file", os.devnull], "is empty"),
        (["work", "--id", "1"], "--server is required"),
    ],
)
def test_a_bad_flag_is_named(start, flags, cause):
    assert cause in output_of(start(PROGRAM, *flags), status=1)
