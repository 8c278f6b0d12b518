"""./run package. Its files are used on a machine with no Rust, and on the oldest glibc."""

import os
import platform
import re
import shlex
import subprocess
import tarfile

import pytest

from packages import TRACE, glibc_needed, hello, make_packages, set_up, unpack
from support import (
    HOSTS,
    ROOT,
    SONAME,
    VERSION,
    HostProject,
    assert_says_hello,
    needed_libraries,
    needs_shared_weir,
    run,
)

ARCH = platform.machine()
NAME = f"weir-{VERSION}-linux-{ARCH}"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return make_packages(tmp_path_factory.mktemp("packages"), ARCH)


@pytest.fixture(scope="module", params=["tarball", "deb"])
def prefix(request, packages, tmp_path_factory):
    return unpack(packages[request.param], tmp_path_factory.mktemp("unpacked"))


def libraries(prefix):
    return prefix / "lib" / (f"{ARCH}-linux-gnu" if prefix.name == "usr" else "")


@pytest.mark.parametrize("name", ["weir", "weir-static"])
def test_hello_builds_with_pkg_config_and_no_rust(tmp_path, prefix, without_rust, name):
    run("sh", "-c", "command -v cargo || command -v rustc", env=without_rust, fails=True)
    env = without_rust | {"PKG_CONFIG_PATH": libraries(prefix) / "pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", name, env=env))
    run("cc", hello(prefix), *flags, "-pthread", "-o", tmp_path / "hello", env=env)
    assert needs_shared_weir(tmp_path / "hello") == (name == "weir")
    assert_says_hello(tmp_path / "hello", env=env | {"LD_LIBRARY_PATH": libraries(prefix)})


def test_hello_builds_with_cmake_and_no_rust(tmp_path, prefix, without_rust):
    body = f"""
        find_package(weir 1.0 REQUIRED)
        add_executable(hello "{hello(prefix)}")
        target_link_libraries(hello PRIVATE weir::weir pthread)
    """
    host = HostProject(tmp_path, body)
    host.configure(f"-DCMAKE_PREFIX_PATH={prefix}", env=without_rust)
    host.build(env=without_rust)
    assert_says_hello(host.tree / "hello", env=without_rust)


def test_weir_replay_runs_with_no_rust_and_has_its_crates_licences(prefix, without_rust):
    program = prefix / "bin" / "weir-replay"
    assert "1 finished" in run(program, "/dev/stdin", input=TRACE, env=without_rust)
    assert list(prefix.glob("share/doc/weir/third-party/csv-*/*"))


def test_every_header_is_there(prefix):
    def headers(root):
        return {path.relative_to(root): path.read_text() for path in root.glob("include/**/*.h*")}

    assert headers(prefix) == headers(ROOT)


def test_the_licences_of_weir_its_crates_and_rust_are_there(prefix):
    docs = prefix / "share" / "doc" / "weir"
    assert (docs / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    licensed = {path.parent.name.rsplit("-", 1)[0] for path in docs.glob("third-party/*/*")}
    dependencies = (ROOT / "Cargo.toml").read_text().split("[dependencies]")[1].split("\n[")[0]
    assert licensed >= {"rust-std", *re.findall(r"^([\w-]+) =", dependencies, re.M)}


def test_the_stripped_shared_library_stays_near_two_megabytes(prefix):
    library = libraries(prefix) / SONAME
    assert ".symtab" not in run("readelf", "--sections", library)
    assert library.stat().st_size < 2_250_000


def test_the_shared_library_needs_only_glibc_and_libgcc(prefix):
    needed = {name.split(".")[0] for name in needed_libraries(libraries(prefix) / SONAME)}
    allowed = {"libc", "libdl", "libm", "libpthread", "librt", "libgcc_s"}
    assert "libc" in needed
    # The loader is glibc's too, and in every process.
    assert {name for name in needed if not name.startswith("ld-linux")} <= allowed


def test_the_deb_names_its_version_and_needs(packages):
    assert run("dpkg-deb", "--field", packages["deb"], "Version") == f"{VERSION}\n"
    depends = run("dpkg-deb", "--field", packages["deb"], "Depends")
    assert re.fullmatch(r"libc6 \(>= 2\.1[0-7]\), libgcc-s1 \| libgcc1\n", depends)


def test_the_tarball_is_one_folder_that_anybody_can_read(packages):
    with tarfile.open(packages["tarball"]) as tarball:
        members = tarball.getmembers()
    assert {member.name.split("/")[0] for member in members} == {NAME}
    assert {(m.uid, m.mode & 0o006) for m in members if not m.issym()} == {(0, 0o004)}


def test_nothing_needs_a_later_glibc_than_2_17(prefix):
    assert glibc_needed(libraries(prefix) / SONAME) <= (2, 17)
    assert glibc_needed(prefix / "bin" / "weir-replay") <= (2, 17)


@pytest.fixture(scope="module")
def old_glibc():
    """The sysroot of glibc 2.17, and the start of a command that runs a program on it."""
    sysroot = set_up(f"ensure_sysroot {ARCH}")
    folders = f"{sysroot}/lib64:{set_up('ensure_old_libgcc')}"
    return sysroot, [sysroot / "lib64" / "ld-2.17.so", "--inhibit-cache", "--library-path", folders]


@pytest.mark.parametrize("name", ["weir", "weir-static"])
def test_hello_links_and_runs_on_glibc_2_17(tmp_path, prefix, old_glibc, name):
    sysroot, loader = old_glibc
    env = {"PKG_CONFIG_PATH": libraries(prefix) / "pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", name, env=env))
    flags += [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{set_up('ensure_old_libgcc')}"]
    flags += ["-pthread", f"-Wl,-rpath,{libraries(prefix)}", f"-Wl,-rpath-link,{loader[-1]}"]
    run("cc", hello(prefix), *flags, "-o", tmp_path / "hello")
    assert_says_hello(*loader, tmp_path / "hello", env={"LD_BIND_NOW": 1})


def test_weir_replay_runs_on_glibc_2_17(prefix, old_glibc):
    command = *old_glibc[1], prefix / "bin" / "weir-replay", "/dev/stdin"
    assert "1 finished" in run(*command, input=TRACE, env={"LD_BIND_NOW": 1})


def test_the_deb_is_installed_used_and_removed(tmp_path, packages):
    """With the real dpkg and ldconfig, in a copy of this system that ends with the test."""
    in_copy = ["unshare", "--mount", "sh", HOSTS / "in_a_copy.sh", tmp_path, packages["deb"]]
    probe = subprocess.run(
        [*in_copy, "dpkg --status libc6; cc --version; cmake --version"], capture_output=True
    )
    if probe.returncode != 0:
        pytest.skip("it needs Debian, and root's right to mount an overlay")
    library = f"/usr/lib/{ARCH}-linux-gnu/{SONAME}"
    was_installed = os.path.exists(library)
    script = f"""
        dpkg --purge weir
        list_files() {{ find /usr/bin /usr/include /usr/share/doc /usr/lib/*-linux-gnu | sort; }}
        list_files > before
        dpkg --path-include='/usr/share/*' --install *.deb
        test -z "$(dpkg --verify weir)"
        ldconfig -p | grep '{SONAME} .*/lib/{ARCH}-linux-gnu/{SONAME}$'

        cp /usr/share/doc/weir/examples/hello.c .
        cc hello.c -lweir -pthread -o on_shared
        ./on_shared
        cc hello.c $(pkg-config --cflags --libs weir-static) -o on_static
        echo 'cmake_minimum_required(VERSION 3.21)
              project(host C)
              find_package(weir 1.0 REQUIRED)
              add_executable(host hello.c)
              target_link_libraries(host weir::weir pthread)' > CMakeLists.txt
        cmake -G Ninja -B build
        cmake --build build
        build/host
        echo '{TRACE}' | weir-replay /dev/stdin

        dpkg --remove weir
        list_files | diff before -
        test -z "$(ldconfig -p | grep libweir)"
        ./on_static
        ./on_shared || echo 'the library is gone'
    """
    output = run(*in_copy, script)
    assert "1 finished" in output
    assert output.endswith("the library is gone\n")
    assert os.path.exists(library) == was_installed


@pytest.mark.parametrize("arguments", ["--arch", "--arch sparc", "one two", "--help"])
def test_wrong_arguments_are_refused(tmp_path, arguments):
    assert "usage:" in run(ROOT / "run", "package", *arguments.split(), cwd=tmp_path, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_machine_without_conda_is_told_its_choices(tmp_path):
    hide_conda = 'type() { return 1; }; export -f type; exec "$0" package "$1"'
    env = {"WEIR_CACHE_DIR": tmp_path / "empty", "WEIR_SYSROOT": ""}
    output = run("bash", "-c", hide_conda, ROOT / "run", tmp_path / "dist", env=env, fails=True)
    assert "Install micromamba" in output
    assert "WEIR_SYSROOT=/" in output
