"""./run package. Its files are unpacked, never installed, and used on a machine with no Rust."""

import platform
import re
import shlex
import tarfile

import pytest

from support import (
    ROOT,
    SONAME,
    VERSION,
    HostProject,
    assert_says_hello,
    needed_libraries,
    needs_shared_weir,
    run,
)

NAME = f"weir-{VERSION}-linux-{platform.machine()}"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    dist = tmp_path_factory.mktemp("packages") / "a dist"
    run(ROOT / "run", "package", dist)
    [deb] = dist.glob(f"weir_{VERSION}_*.deb")
    found = {"tarball": dist / f"{NAME}.tar.gz", "deb": deb}
    assert set(dist.iterdir()) == set(found.values())
    return found


@pytest.fixture(scope="module", params=["tarball", "deb"])
def prefix(request, packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "unpacked here"
    folder.mkdir()
    if request.param == "deb":
        run("dpkg-deb", "--extract", packages["deb"], folder)
        return folder / "usr"
    run("tar", "--extract", "--file", packages["tarball"], "--directory", folder)
    return folder / NAME


def hello(prefix):
    return prefix / "share" / "doc" / "weir" / "examples" / "hello.c"


@pytest.mark.parametrize("name", ["weir", "weir-static"])
def test_hello_builds_with_pkg_config_and_no_rust(tmp_path, prefix, without_rust, name):
    run("sh", "-c", "command -v cargo || command -v rustc", env=without_rust, fails=True)
    env = without_rust | {"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", name, env=env))
    run("cc", hello(prefix), *flags, "-pthread", "-o", tmp_path / "hello", env=env)
    assert needs_shared_weir(tmp_path / "hello") == (name == "weir")
    assert_says_hello(tmp_path / "hello", env=env | {"LD_LIBRARY_PATH": prefix / "lib"})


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
    trace = '{"timestamp": 0, "input_length": 10, "output_length": 3}'
    program = prefix / "bin" / "weir-replay"
    assert "1 finished" in run(program, "/dev/stdin", input=trace, env=without_rust)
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
    library = prefix / "lib" / SONAME
    assert ".symtab" not in run("readelf", "--sections", library)
    assert library.stat().st_size < 2_250_000


def test_the_shared_library_needs_only_libc_libm_and_libgcc(prefix):
    needed = {name.split(".")[0] for name in needed_libraries(prefix / "lib" / SONAME)}
    allowed = {"libc", "libm", "libgcc_s"}
    if [int(number) for number in platform.libc_ver()[1].split(".")] < [2, 34]:
        allowed |= {"libdl", "libpthread", "librt"}  # parts of libc since then
    assert "libc" in needed
    # The loader is glibc's too, and in every process.
    assert {name for name in needed if not name.startswith("ld-linux")} <= allowed


def test_the_deb_names_its_version_and_needs(packages):
    assert run("dpkg-deb", "--field", packages["deb"], "Version") == f"{VERSION}\n"
    depends = run("dpkg-deb", "--field", packages["deb"], "Depends")
    assert re.fullmatch(r"libc6 \(>= 2\.\d+\), libgcc-s1\n", depends)


def test_the_tarball_is_one_folder_that_anybody_can_read(packages):
    with tarfile.open(packages["tarball"]) as tarball:
        members = tarball.getmembers()
    assert {member.name.split("/")[0] for member in members} == {NAME}
    assert {(m.uid, m.mode & 0o006) for m in members if not m.issym()} == {(0, 0o004)}
