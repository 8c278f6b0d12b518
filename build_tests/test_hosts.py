"""Host projects outside the tree, getting Weir in each supported way. Every path has a space."""

import filecmp
import shlex
import shutil

import pytest

from support import (
    HOSTS,
    REUSE_CARGO_BUILD,
    ROOT,
    SONAME,
    VERSION,
    HostProject,
    assert_host_works,
    needs_shared_weir,
    run,
)

BOTH_PROGRAMS = """
add_executable(on_shared host.c)
target_link_libraries(on_shared PRIVATE weir::weir)
add_executable(on_static host.c)
target_link_libraries(on_static PRIVATE weir::static)
"""
FROM_SOURCE = f'add_subdirectory("{ROOT}" weir)'


def assert_both_programs_work(host):
    assert_host_works(host.tree / "on_shared")
    assert_host_works(host.tree / "on_static")
    assert needs_shared_weir(host.tree / "on_shared")
    assert not needs_shared_weir(host.tree / "on_static")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_add_subdirectory_gives_both_libraries(tmp_path, compiler):
    host = HostProject(tmp_path, FROM_SOURCE + BOTH_PROGRAMS)
    host.configure(REUSE_CARGO_BUILD, f"-DCMAKE_C_COMPILER={compiler}")
    host.build()
    assert_both_programs_work(host)
    assert "no work to do" in host.build()


def test_a_debug_host_gets_optimised_rust_and_only_what_it_links(tmp_path):
    body = "add_executable(host host.c)\ntarget_link_libraries(host weir::weir)"
    host = HostProject(tmp_path, f"{FROM_SOURCE}\n{body}")
    host.configure(REUSE_CARGO_BUILD, "-DCMAKE_BUILD_TYPE=Debug")
    assert "[optimized" in host.build()
    libraries = host.tree / "weir" / "lib"
    assert [path.name for path in libraries.iterdir()] == [SONAME]
    assert filecmp.cmp(
        libraries / SONAME, ROOT / "target" / "release" / "libweir.so", shallow=False
    )
    run("cmake", "--install", host.tree, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_a_host_can_install_weir_beside_itself(tmp_path):
    body = """
        add_executable(host host.c)
        target_link_libraries(host weir::weir)
        set_target_properties(host PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
        install(TARGETS host)
        install(IMPORTED_RUNTIME_ARTIFACTS weir::weir LIBRARY DESTINATION lib)
    """
    host = HostProject(tmp_path, FROM_SOURCE + body)
    host.configure(REUSE_CARGO_BUILD)
    host.build()
    run("cmake", "--install", host.tree, "--prefix", tmp_path / "prefix")
    shutil.rmtree(host.tree)
    assert_host_works(tmp_path / "prefix" / "bin" / "host")


def git_repository_of_the_working_tree(folder):
    folder.mkdir()
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}"]
    run("git", "init", "--bare", "--initial-branch=main", folder)
    run(*git, "add", "--all")
    run(
        *git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
        "commit",
        "--no-verify",
        "--message=Snapshot",
    )
    return f"file://{folder}"


def test_fetch_content_builds_from_a_git_url_and_follows_its_sources(tmp_path):
    """The one build from nothing, so in the quickest profile, and with Make for a change."""
    url = git_repository_of_the_working_tree(tmp_path / "weir repository.git")
    body = f"""
        include(FetchContent)
        FetchContent_Declare(weir GIT_REPOSITORY "{url}" GIT_TAG main)
        FetchContent_MakeAvailable(weir)
    """
    host = HostProject(tmp_path, body + BOTH_PROGRAMS)
    host.configure("-DWEIR_CARGO_PROFILE=dev", generator="Unix Makefiles")
    assert "[unoptimized" in host.build()
    assert_both_programs_work(host)
    sources = host.tree / "_deps" / "weir-src"
    assert run("git", "status", "--porcelain", "--ignored", cwd=sources) == ""
    assert "cargo" not in host.build()

    library = sources / "src" / "ffi" / "library.rs"
    library.write_text(library.read_text().replace('env!("CARGO_PKG_VERSION")', '"edited"'))
    host.build()
    assert_host_works(host.tree / "on_shared", version="edited")
    assert_host_works(host.tree / "on_static", version="edited")


def test_find_package_works_after_the_prefix_is_moved(tmp_path, installed):
    finds = f"find_package(weir 1.0 REQUIRED)\nfind_package(weir {VERSION} EXACT REQUIRED)"
    host = HostProject(tmp_path, finds + BOTH_PROGRAMS)
    host.configure(f"-DCMAKE_PREFIX_PATH={installed}")
    host.build()
    assert_both_programs_work(host)


@pytest.mark.parametrize("wanted", ["1.999", "2.0"])
def test_find_package_refuses_a_version_that_it_cannot_serve(tmp_path, installed, wanted):
    host = HostProject(tmp_path, f"find_package(weir {wanted} REQUIRED)")
    assert f"version: {VERSION}" in host.configure(f"-DCMAKE_PREFIX_PATH={installed}", fails=True)


def test_the_installed_package_does_not_name_the_source_tree(installed):
    files = [*installed.rglob("*.cmake"), *installed.rglob("*.pc")]
    assert files
    assert [path.name for path in files if f"{ROOT}/" in path.read_text()] == []


@pytest.mark.parametrize("library", ["shared", "static"])
def test_pkg_config_works_after_the_prefix_is_moved(tmp_path, installed, library):
    folder = next(installed.rglob("weir.pc")).parent
    env = {"PKG_CONFIG_PATH": folder, "LD_LIBRARY_PATH": folder.parent}
    assert run("pkg-config", "--modversion", "weir", env=env) == f"{VERSION}\n"
    query = ["--static"] if library == "static" else []
    flags = shlex.split(run("pkg-config", *query, "--cflags", "--libs", "weir", env=env))
    if library == "static":
        flags[flags.index("-lweir")] = "-l:libweir.a"
    run("gcc", HOSTS / "host.c", *flags, "-o", tmp_path / "host")
    assert_host_works(tmp_path / "host", env=env)
    assert needs_shared_weir(tmp_path / "host") == (library == "shared")


def test_cross_compiling_needs_rusts_target_and_passes_it_on(tmp_path):
    host = HostProject(tmp_path, FROM_SOURCE + BOTH_PROGRAMS)
    assert "-DWEIR_RUST_TARGET=" in host.configure("-DCMAKE_SYSTEM_NAME=Linux", fails=True)
    # This machine's own triple, the only one that is sure to be installed.
    triple = run("rustc", "--print", "host-tuple").strip()
    host.configure(f"-DWEIR_RUST_TARGET={triple}", "-DWEIR_CARGO_PROFILE=dev", REUSE_CARGO_BUILD)
    host.build("--target", "on_shared")
    assert_host_works(host.tree / "on_shared")
    built = ROOT / "target" / triple / "debug" / "libweir.so"
    assert filecmp.cmp(host.tree / "weir" / "lib" / SONAME, built, shallow=False)


def test_a_missing_cargo_is_explained(tmp_path):
    hide_programs = (
        "set(CMAKE_FIND_ROOT_PATH /nonexistent)\nset(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)"
    )
    message = HostProject(tmp_path, f"{hide_programs}\n{FROM_SOURCE}").configure(fails=True)
    assert "cargo was not found" in message
    assert "Install Rust 1.85 or later" in message


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo 'cargo 1.63.0 (abc 2022-07-01)'", "Rust 1.63.0 is too old"),
        ("echo 'no default toolchain' >&2; exit 1", "does not run. no default toolchain"),
    ],
    ids=["old", "broken"],
)
def test_an_unusable_cargo_is_explained(tmp_path, script, complaint):
    cargo = tmp_path / "cargo"
    cargo.write_text(f"#!/bin/sh\n{script}\n")
    cargo.chmod(0o755)
    message = HostProject(tmp_path, FROM_SOURCE).configure(f"-DWEIR_CARGO={cargo}", fails=True)
    assert complaint in message
    assert "Install Rust 1.85 or later" in message
