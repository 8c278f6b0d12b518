"""What the tests of the build share: paths, running commands, and host projects."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOSTS = ROOT / "build_tests" / "hosts"
BUILD = Path(os.environ.get("WEIR_BUILD_DIR", ROOT / "build" / "release"))
VERSION = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.M)[1]
SONAME = "libweir.so.1"
SHARED = BUILD / "lib" / SONAME
STATIC = BUILD / "lib" / "libweir.a"

STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
LINK_SHARED = [SHARED, f"-Wl,-rpath,{SHARED.parent}", "-pthread"]
COMPILERS = ["gcc", "clang"]
SYSTEM_LIBRARIES = ["-pthread", "-ldl", "-lm", "-lrt"]


def run(*command, fails=False, env=None, timeout=600, **options):
    """Returns all that the command printed. It must succeed, or with `fails` it must not."""
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert (result.returncode != 0) == fails, f"{command}: {result.returncode}\n{result.stdout}"
    return result.stdout


def assert_host_works(program, version=VERSION, **options):
    """Runs a build of hosts/host.c."""
    assert run(program, **options) == f"weir {version}\n"


def needs_shared_weir(program):
    return SONAME in needed_libraries(program)


def assert_says_hello(*command, **options):
    """Runs examples/hello.c or hello.py, whose batches depend on timing."""
    lines = [line.split() for line in run(*command, **options).splitlines()]
    assert all(line[0] == "batch:" and 1 <= len(line[1:]) <= 4 for line in lines)
    assert [int(request) for line in lines for request in line[1:]] == list(range(10))


def declared_functions(header=ROOT / "include" / "weir.h"):
    code = re.sub(r"//.*|/\*(?s:.*?)\*/|^#(.*\\\n)*.*", "", header.read_text(), flags=re.M)
    # A type's name before a bracket is the result of a function pointer.
    functions = set(re.findall(r"\b(weir_\w+)\s*\((?!\*)", code))
    assert functions
    return functions


def needed_libraries(library):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", library))


class HostProject:
    """A CMake project outside the tree. Its sources, host.c and host.cpp, are hosts/host.c."""

    def __init__(self, folder, body, language="C"):
        self.source = folder / "a host"
        self.tree = folder / "its build"
        self.source.mkdir()
        self.add_source("host.c")
        self.add_source("host.cpp")
        (self.source / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.21)\nproject(host {language})\n{body}\n"
        )

    def add_source(self, name):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text((HOSTS / "host.c").read_text())

    def configure(self, *arguments, generator="Ninja", **options):
        output = run(
            "cmake", "-S", self.source, "-B", self.tree, "-G", generator, *arguments, **options
        )
        # CMake wraps its messages.
        return " ".join(output.split())

    def build(self, *arguments, **options):
        return run("cmake", "--build", self.tree, *arguments, **options)


# Spares a host project the minute that cargo has already spent on the library under test.
REUSE_CARGO_BUILD = f"-DWEIR_CARGO_TARGET_DIR={ROOT / 'target'}"
