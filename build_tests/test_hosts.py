"""Host projects outside the tree, getting Weir in each supported way. Every path has a space."""

import filecmp
import re
import shlex
import shutil
import uuid

import pytest

from support import (
    COMPILERS,
    HOSTS,
    REUSE_CARGO_BUILD,
    ROOT,
    SONAME,
    SYSTEM_LIBRARIES,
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
LINKING = ROOT / "docs" / "linking.md"
MULTI_CONFIG = "Ninja Multi-Config"
each_compiler = pytest.mark.parametrize("compiler", COMPILERS)
each_generator = pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles", MULTI_CONFIG])
each_library = pytest.mark.parametrize("library", ["shared", "static"])


def assert_both_programs_work(folder):
    assert_host_works(folder / "on_shared")
    assert_host_works(folder / "on_static")
    assert needs_shared_weir(folder / "on_shared")
    assert not needs_shared_weir(folder / "on_static")


def build_and_run_both_programs(host, compiler, generator, *arguments):
    host.configure(f"-DCMAKE_C_COMPILER={compiler}", *arguments, generator=generator)
    for config in ["Release", "Debug"] if generator == MULTI_CONFIG else [""]:
        host.build(*([f"--config={config}"] if config else []))
        assert_both_programs_work(host.tree / config)


@each_compiler
@each_generator
def test_add_subdirectory_gives_both_libraries(tmp_path, compiler, generator):
    host = HostProject(tmp_path, FROM_SOURCE + BOTH_PROGRAMS)
    build_and_run_both_programs(host, compiler, generator, REUSE_CARGO_BUILD)
    again = host.build()
    assert "with cargo" not in again
    assert "Linking" not in again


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


def vendored_repository(folder):
    """A git repository of the working tree, with its crates vendored as docs/linking.md says."""
    folder.mkdir()
    files = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in files.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    [commands] = re.findall(r"```sh\n([^`]*cargo vendor[^`]*)```", LINKING.read_text())
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("bash", "-ec", commands, cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", cwd=folder)
    return f"file://{folder}"


def test_fetch_content_builds_offline_from_a_git_url_and_follows_its_sources(tmp_path):
    """The one build from nothing, so in the quickest profile."""
    url = vendored_repository(tmp_path / "weir repository")
    body = f"""
        include(FetchContent)
        FetchContent_Declare(weir GIT_REPOSITORY "{url}" GIT_TAG main)
        FetchContent_MakeAvailable(weir)
    """
    offline = {"CARGO_HOME": tmp_path / "no crates", "CARGO_NET_OFFLINE": "true"}
    host = HostProject(tmp_path, body + BOTH_PROGRAMS)
    for compiler in COMPILERS:
        # The second starts afresh, but for the clone and what cargo has built.
        for stale in [*host.tree.glob("on_*"), *host.tree.glob("CMakeCache.txt")]:
            stale.unlink()
        for stale in [*host.tree.glob("CMakeFiles"), *host.tree.glob("_deps/weir-build/lib")]:
            shutil.rmtree(stale)
        options = [f"-DCMAKE_C_COMPILER={compiler}", "-DWEIR_CARGO_PROFILE=dev"]
        host.configure(*options, generator="Unix Makefiles")
        assert "[unoptimized" in host.build(env=offline)
        assert_both_programs_work(host.tree)
    sources = host.tree / "_deps" / "weir-src"
    assert run("git", "status", "--porcelain", "--ignored", cwd=sources) == ""
    assert "cargo" not in host.build()

    library = sources / "src" / "ffi" / "library.rs"
    library.write_text(library.read_text().replace('env!("CARGO_PKG_VERSION")', '"edited"'))
    host.build(env=offline)
    assert_host_works(host.tree / "on_shared", version="edited")
    assert_host_works(host.tree / "on_static", version="edited")


@each_compiler
@each_generator
def test_find_package_works_after_the_prefix_is_moved(tmp_path, installed, compiler, generator):
    finds = f"find_package(weir 1.0 REQUIRED)\nfind_package(weir {VERSION} EXACT REQUIRED)"
    host = HostProject(tmp_path, finds + BOTH_PROGRAMS)
    build_and_run_both_programs(host, compiler, generator, f"-DCMAKE_PREFIX_PATH={installed}")


@pytest.mark.parametrize("wanted", ["1.999", "2.0"])
def test_find_package_refuses_a_version_that_it_cannot_serve(tmp_path, installed, wanted):
    host = HostProject(tmp_path, f"find_package(weir {wanted} REQUIRED)")
    assert f"version: {VERSION}" in host.configure(f"-DCMAKE_PREFIX_PATH={installed}", fails=True)


def test_the_installed_package_does_not_name_the_source_tree(installed):
    files = [*installed.rglob("*.cmake"), *installed.rglob("*.pc")]
    assert files
    assert [path.name for path in files if f"{ROOT}/" in path.read_text()] == []


def link_and_run(tmp_path, compiler, library, flags, library_folder):
    run(compiler, HOSTS / "host.c", *flags, "-o", tmp_path / "host")
    assert_host_works(tmp_path / "host", env={"LD_LIBRARY_PATH": library_folder})
    assert needs_shared_weir(tmp_path / "host") == (library == "shared")


@each_compiler
@each_library
def test_pkg_config_works_after_the_prefix_is_moved(tmp_path, installed, compiler, library):
    folder = next(installed.rglob("weir.pc")).parent
    env = {"PKG_CONFIG_PATH": folder}
    name = "weir" if library == "shared" else "weir-static"
    assert run("pkg-config", "--modversion", name, env=env) == f"{VERSION}\n"
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", name, env=env))
    link_and_run(tmp_path, compiler, library, flags, folder.parent)


@each_compiler
@each_library
def test_a_plain_compiler_line_works(tmp_path, installed, compiler, library):
    archive = next(installed.rglob("libweir.a"))
    shared, static = [f"-L{archive.parent}", "-lweir"], [archive, *SYSTEM_LIBRARIES]
    flags = [f"-I{installed / 'include'}", *(shared if library == "shared" else static)]
    link_and_run(tmp_path, compiler, library, flags, archive.parent)


def toolchain_file(folder, **settings):
    settings = {"CMAKE_SYSTEM_NAME": "Linux", **settings}
    file = folder / "a toolchain.cmake"
    file.write_text("".join(f"set({name} [[{value}]])\n" for name, value in settings.items()))
    return f"--toolchain={file}"


def test_a_cross_build_needs_only_its_toolchain_file(tmp_path):
    """The target is this machine, the only one that Rust is sure to have."""
    triple = run("rustc", "--print", "host-tuple").strip()
    compiler = tmp_path / "a compiler"
    compiler.write_text('#!/bin/sh\nexec clang --target=sparc64-linux-gnu "$@"\n')
    compiler.chmod(0o755)
    sysroot = tmp_path / "a sysroot"
    sysroot.mkdir()
    for folder in ["usr", "lib", "lib64"]:
        (sysroot / folder).symlink_to(f"/{folder}")
    # With a name that no earlier run had, cargo must link again.
    link_map = tmp_path / f"map {uuid.uuid4()}"
    toolchain = toolchain_file(
        tmp_path,
        CMAKE_C_COMPILER=compiler,
        CMAKE_C_COMPILER_TARGET=triple,
        CMAKE_SYSROOT=sysroot,
        CMAKE_SHARED_LINKER_FLAGS_INIT=f'"-Wl,-Map={link_map}"',
    )
    host = HostProject(tmp_path, FROM_SOURCE + BOTH_PROGRAMS)
    host.configure(toolchain, "-DWEIR_CARGO_PROFILE=dev", REUSE_CARGO_BUILD)
    host.build("--target", "on_shared")
    assert_host_works(host.tree / "on_shared")
    built = ROOT / "target" / triple / "debug" / "libweir.so"
    assert filecmp.cmp(host.tree / "weir" / "lib" / SONAME, built, shallow=False)
    assert re.search(rf"{re.escape(str(sysroot))}/\S*/crti\.o", link_map.read_text())


def configure_for(tmp_path, machine, *arguments, **options):
    """Configures for a machine whose libraries are not here, so nothing is linked."""
    toolchain = toolchain_file(
        tmp_path,
        CMAKE_C_COMPILER="clang",
        CMAKE_C_COMPILER_TARGET=machine,
        CMAKE_TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
    )
    host = HostProject(tmp_path, FROM_SOURCE + BOTH_PROGRAMS)
    output = host.configure(toolchain, *arguments, **options)
    return output if options else (host.tree / "build.ninja").read_text()


@pytest.mark.parametrize("machine", ["aarch64-linux-gnu", "aarch64-poky-linux"])
def test_rusts_target_follows_from_the_compilers(tmp_path, machine):
    assert "--target aarch64-unknown-linux-gnu " in configure_for(tmp_path, machine)


def test_a_target_that_weir_does_not_know_is_explained(tmp_path):
    message = configure_for(tmp_path, "riscv64-linux-gnu", fails=True)
    assert "builds for 'riscv64-unknown-linux-gnu'" in message
    assert "-DWEIR_RUST_TARGET=" in message


def test_rusts_target_can_be_named(tmp_path):
    triple = "riscv64gc-unknown-linux-gnu"
    rules = configure_for(tmp_path, "riscv64-linux-gnu", f"-DWEIR_RUST_TARGET={triple}")
    assert f"--target {triple} " in rules


def test_a_missing_cargo_is_explained(tmp_path, without_rust):
    # CMake would also look in the system's folders, where a distribution's cargo may be.
    only_path = "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"
    message = HostProject(tmp_path, FROM_SOURCE).configure(only_path, env=without_rust, fails=True)
    assert "cargo was not found" in message
    assert "Install Rust 1.85 or later (see https://rustup.rs)" in message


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
