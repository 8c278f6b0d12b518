"""The packages for this machine and for AArch64."""

import functools
import platform
import re

import pytest

from packages import TRACE, glibc_needed, hello, make_packages, unpack
from support import SONAME, HostProject, assert_says_hello, run

QEMU = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return functools.cache(lambda arch: make_packages(tmp_path_factory.mktemp(arch), arch))


@pytest.fixture(scope="module", params=["tarball", "deb"])
def prefix(request, packages, tmp_path_factory):
    return unpack(packages("aarch64")[request.param], tmp_path_factory.mktemp("unpacked"))


@pytest.mark.parametrize("arch", [platform.machine(), "aarch64"])
def test_lintian_has_no_error_and_no_warning(packages, arch):
    run("lintian", "--no-cfg", "--fail-on", "error,warning", packages(arch)["deb"])


def test_aarch64_binaries_need_no_later_glibc_than_2_17(prefix):
    for binary in [next(prefix.rglob(SONAME)), prefix / "bin" / "weir-replay"]:
        assert re.search(r"Machine: +AArch64", run("readelf", "--file-header", binary))
        assert glibc_needed(binary) <= (2, 17)


def test_a_cross_built_host_runs_on_each_aarch64_library(tmp_path, prefix):
    body = f"""
        find_package(weir 1.0 REQUIRED)
        foreach(library weir static)
          add_executable(on_${{library}} "{hello(prefix)}")
          target_link_libraries(on_${{library}} PRIVATE weir::${{library}} pthread)
        endforeach()
    """
    host = HostProject(tmp_path, body)
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]
    host.configure(*cross, f"-DCMAKE_PREFIX_PATH={prefix}")
    host.build()
    assert_says_hello(*QEMU, host.tree / "on_weir")
    assert_says_hello(*QEMU, host.tree / "on_static")


def test_weir_replay_runs_on_aarch64(prefix):
    assert "1 finished" in run(*QEMU, prefix / "bin" / "weir-replay", "/dev/stdin", input=TRACE)
