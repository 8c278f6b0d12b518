"""The examples of 1.0.0 that need only Weir, unchanged, on today's library.

slow/test_first_release_in_full.py has the others.
"""

import pytest

from support import LINK_SHARED, ROOT, assert_says_hello, run


@pytest.fixture(params=["its_own_headers", "todays_headers"])
def build(request, first_release, tmp_path):
    root = first_release if request.param == "its_own_headers" else ROOT

    def build(compiler, standard, *sources):
        flags = [f"-std={standard}", "-Wall", "-Wextra", "-Werror", f"-I{root / 'include'}"]
        program = tmp_path / "example"
        run(compiler, *flags, *sources, *LINK_SHARED, "-o", program, cwd=first_release / "examples")
        return program

    return build


def test_hello_of_1_0_0_runs(build):
    assert_says_hello(build("gcc", "gnu99", "hello.c"))


def test_the_event_loop_of_1_0_0_runs(build):
    assert run(build("gcc", "gnu99", "event_loop.c"))


def test_the_parameter_server_of_1_0_0_runs(build):
    parts = ["learning", "main", "server", "threads", "worker"]
    program = build("g++", "c++17", *[f"parameter_server/{part}.cpp" for part in parts])
    assert run(program).endswith("this equals the serial result\n")
