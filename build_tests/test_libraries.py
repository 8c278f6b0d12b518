"""The two library files, as the linker and the loader see them."""

import re
import sys

import pytest

from support import (
    BUILD,
    COMPILERS,
    HOSTS,
    LINK_SHARED,
    ROOT,
    SHARED,
    SONAME,
    STATIC,
    STRICT,
    SYSTEM_LIBRARIES,
    assert_host_works,
    assert_says_hello,
    declared_functions,
    run,
)

ADAPTER_HEADERS = sorted(ROOT.glob("adapters/*/include/weir/*.h"))


def symbols(*arguments):
    lines = run("nm", "--portability", *arguments).splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


def test_the_shared_library_exports_the_headers_functions_and_nothing_else():
    assert symbols("--dynamic", "--defined-only", SHARED) == declared_functions()


def test_the_static_library_exports_the_headers_functions_and_nothing_else():
    assert symbols("--extern-only", "--defined-only", STATIC) == declared_functions()


@pytest.mark.parametrize("header", ADAPTER_HEADERS, ids=lambda h: h.stem)
def test_an_adapter_defines_its_headers_functions_and_no_others(header):
    archive = BUILD / "adapters" / header.stem / f"libweir_{header.stem}.a"
    defined = symbols("--extern-only", "--defined-only", archive)
    assert {name for name in defined if name.startswith("weir_")} == declared_functions(header)


def test_every_exported_function_is_called_by_a_c_test():
    # Read from the programs and not the sources, so that a name in a comment does not count.
    called = symbols("--undefined-only", *BUILD.glob("bin/test_*"))
    uncalled = " ".join(sorted(declared_functions() - called))
    assert not uncalled, uncalled


def test_the_shared_library_has_its_soname_and_survives_dlclose():
    section = run("readelf", "--dynamic", SHARED)
    assert f"soname: [{SONAME}]" in section
    assert "NODELETE" in section


def test_one_file_makes_the_calls_that_only_linux_has():
    linux = re.compile(r"libc::(syscall|SYS_|sched_(?!yield)|prctl|gettid|epoll_|eventfd)")
    sources = [path for path in (ROOT / "src").rglob("*.rs") if path.parent.name != "tests"]
    users = [path for path in sources if linux.search(path.read_text())]
    assert users == [ROOT / "src" / "sync" / "os" / "linux.rs"]


def test_python_drives_the_shared_library_through_cffi():
    example = ROOT / "examples" / "hello.py"
    assert_says_hello(sys.executable, "-Werror", example, ROOT / "include" / "weir.h", SHARED)


def test_cffi_sees_every_constant_but_the_version():
    header = (ROOT / "include" / "weir.h").read_text()
    before, _, after = header.split("/* WEIR_DECLARATIONS */")
    unseen = re.findall(r"^#define (WEIR_(?!VERSION|C_LINKAGE)\w+) ", before + after, re.M)
    assert unseen == []


@pytest.fixture(scope="module", params=["fat", "off"])
def other_rust_library(request, tmp_path_factory):
    library = tmp_path_factory.mktemp("other") / "libother.a"
    options = ["--edition=2024", "--crate-type=staticlib", f"-Clto={request.param}"]
    run("rustc", *options, HOSTS / "other.rs", "-o", library)
    return library


@pytest.mark.parametrize("order", ["weir_first", "weir_last"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_static_library_links_beside_another_rust_library(
    tmp_path, other_rust_library, compiler, order
):
    libraries = [STATIC, other_rust_library][:: 1 if order == "weir_first" else -1]
    sources = ["-DWITH_OTHER_RUST", HOSTS / "host.c"]
    run(compiler, *STRICT, *sources, *libraries, *SYSTEM_LIBRARIES, "-o", tmp_path / "host")
    assert_host_works(tmp_path / "host")


def test_the_static_library_links_into_a_fully_static_program(tmp_path):
    program = tmp_path / "host"
    run("gcc", *STRICT, "-static", HOSTS / "host.c", STATIC, *SYSTEM_LIBRARIES, "-o", program)
    assert_host_works(program)


def test_the_static_library_links_into_a_hosts_shared_library(tmp_path):
    plugin = tmp_path / "libplugin.so"
    run(
        "gcc",
        *STRICT,
        "-shared",
        "-fPIC",
        HOSTS / "host.c",
        STATIC,
        *SYSTEM_LIBRARIES,
        "-Wl,--no-undefined,--exclude-libs=libweir.a",
        "-o",
        plugin,
    )
    assert not any(name.startswith("weir_") for name in symbols("--dynamic", plugin))
    # The plugin brings main.
    run("gcc", plugin, "-o", tmp_path / "host")
    assert_host_works(tmp_path / "host")


@pytest.mark.parametrize("library", ["shared", "static"])
def test_thread_sanitizer_reports_a_hosts_own_race_and_no_other(tmp_path, library):
    link = LINK_SHARED if library == "shared" else [STATIC, *SYSTEM_LIBRARIES]
    program = tmp_path / "race"
    run("gcc", *STRICT, "-g", "-fsanitize=thread", HOSTS / "race.c", *link, "-o", program)
    assert run(program, "write-before-enqueue") == ""
    report = run(program, "write-after-enqueue", fails=True)
    assert report.count("WARNING: ThreadSanitizer: data race") == 1
    assert "global 'request'" in report
