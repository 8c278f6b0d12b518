"""The two library files, as the linker and the loader see them."""

import re

import pytest

from support import (
    BUILD,
    HOSTS,
    LINK_SHARED,
    ROOT,
    SHARED,
    SONAME,
    STATIC,
    STRICT,
    SYSTEM_LIBRARIES,
    assert_host_works,
    run,
)


def symbols(*arguments):
    lines = run("nm", "--portability", *arguments).splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


def declared_functions():
    header = run("gcc", "-E", "-P", ROOT / "include" / "weir.h")
    # A type's name before a bracket is the result of a function pointer.
    functions = set(re.findall(r"\b(weir_\w+)\s*\((?!\*)", header))
    assert "weir_version" in functions
    return functions


def test_the_shared_library_exports_the_headers_functions_and_nothing_else():
    assert symbols("--dynamic", "--defined-only", SHARED) == declared_functions()


def test_the_static_library_exports_the_headers_functions_and_nothing_else():
    assert symbols("--extern-only", "--defined-only", STATIC) == declared_functions()


def test_every_exported_function_is_called_by_a_c_test():
    # Read from the programs and not the sources, so that a name in a comment does not count.
    called = symbols("--undefined-only", *BUILD.glob("bin/test_*"))
    uncalled = " ".join(sorted(declared_functions() - called))
    assert not uncalled, uncalled


def test_the_shared_library_has_its_soname_and_survives_dlclose():
    section = run("readelf", "--dynamic", SHARED)
    assert f"soname: [{SONAME}]" in section
    assert "NODELETE" in section


def test_the_shared_library_needs_only_glibc_and_libgcc():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", SHARED))
    assert "libc.so.6" in needed
    assert [n for n in needed if not re.match(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s)\.", n)] == []


@pytest.mark.parametrize("order", ["weir_first", "weir_last"])
@pytest.mark.parametrize("lto", ["fat", "off"])
def test_the_static_library_links_beside_another_rust_library(tmp_path, lto, order):
    other = tmp_path / "libother.a"
    run(
        "rustc",
        "--edition=2024",
        "--crate-type=staticlib",
        f"-Clto={lto}",
        HOSTS / "other.rs",
        "-o",
        other,
    )
    libraries = [STATIC, other] if order == "weir_first" else [other, STATIC]
    program = tmp_path / "host"
    run(
        "gcc",
        *STRICT,
        "-DWITH_OTHER_RUST",
        HOSTS / "host.c",
        *libraries,
        *SYSTEM_LIBRARIES,
        "-o",
        program,
    )
    assert_host_works(program)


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
