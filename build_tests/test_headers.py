"""The headers, under both compilers and the warnings that strict hosts turn on."""

import os

import pytest

from support import HOSTS, LINK_SHARED, ROOT, STRICT, VERSION, run

PEDANTIC = [*STRICT, "-pedantic"]
PARTS = sorted(path.name for path in (ROOT / "include" / "weir").glob("*.hpp"))
PARTS.remove("coroutine.hpp")


@pytest.mark.parametrize(
    ("compiler", "standard"),
    [("gcc", "c99"), ("clang", "c99"), ("g++", "c++17"), ("clang++", "c++17")],
)
def test_weir_h_compiles_without_a_warning(compiler, standard):
    # Through a host, because a macro is only checked where it is used.
    language = standard.rstrip("0123456789")
    run(compiler, f"-std={standard}", *PEDANTIC, "-fsyntax-only", "-x", language, HOSTS / "host.c")


@pytest.mark.parametrize(
    ("compiler", "options"),
    [
        ("g++", "-std=c++17"),
        ("g++", "-std=c++17 -fno-exceptions -fno-rtti"),
        ("clang++", "-std=c++17 -fno-exceptions"),
        ("clang++", "-std=c++20"),
    ],
)
def test_weir_hpp_works_in_two_units_of_one_program(tmp_path, compiler, options):
    units = [HOSTS / "first_unit.cpp", HOSTS / "second_unit.cpp"]
    run(compiler, *options.split(), *PEDANTIC, *units, *LINK_SHARED, "-o", tmp_path / "host")
    assert run(tmp_path / "host") == f"weir {VERSION}\n"


@pytest.mark.parametrize("part", PARTS)
def test_each_cpp_header_stands_alone(part):
    source = f"#include <weir/{part}>\n"
    run("g++", "-std=c++17", *PEDANTIC, "-fsyntax-only", "-x", "c++", "-", input=source)


@pytest.mark.parametrize("options", ["g++", "clang++", "g++ -fno-exceptions"])
def test_coroutine_header_stands_alone_and_says_that_it_needs_cpp20(options):
    command = [*options.split(), *PEDANTIC, "-fsyntax-only", "-xc++", "-"]
    source = "#include <weir/coroutine.hpp>\n"
    run(*command, "-std=c++20", input=source)
    if options == "g++":
        assert "needs C++20" in run(*command, "-std=c++17", input=source, fails=True)


def test_weir_hpp_includes_every_part():
    rule = run("g++", "-std=c++17", "-MM", "weir.hpp", cwd=ROOT / "include")
    included = {os.path.normpath(path) for path in rule.split()}
    assert [part for part in PARTS if f"weir/{part}" not in included] == []


def test_weir_hpp_says_that_it_needs_cpp17():
    command = ["clang++", "-std=c++14", *STRICT, "-fsyntax-only", "-ferror-limit=1", "-xc++", "-"]
    assert "needs C++17" in run(*command, input="#include <weir.hpp>\n", fails=True)
