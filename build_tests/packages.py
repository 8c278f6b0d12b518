"""What the tests of the packages share."""

import re
from pathlib import Path

from support import ROOT, VERSION, run

TRACE = '{"timestamp": 0, "input_length": 10, "output_length": 3}'


def set_up(command):
    """Returns the folder that a function of scripts/setup/ prints."""
    output = run("bash", "-c", f'source "$0"; {command}', ROOT / "scripts" / "setup" / "common.sh")
    return Path(output.splitlines()[-1])


def make_packages(folder, arch):
    dist = folder / "a dist"
    run(ROOT / "run", "package", "--arch", arch, dist, env={"WEIR_SYSROOT": ""}, timeout=1800)
    debian_arch = {"x86_64": "amd64", "aarch64": "arm64"}[arch]
    found = {
        "tarball": dist / f"weir-{VERSION}-linux-{arch}.tar.gz",
        "deb": dist / f"weir_{VERSION}_{debian_arch}.deb",
    }
    assert set(dist.iterdir()) == set(found.values())
    assert run("dpkg-deb", "--field", found["deb"], "Architecture") == f"{debian_arch}\n"
    return found


def unpack(package, folder):
    """Returns the prefix."""
    folder /= "unpacked here"
    folder.mkdir()
    if package.suffix == ".deb":
        run("dpkg-deb", "--extract", package, folder)
        return folder / "usr"
    run("tar", "--extract", "--file", package, "--directory", folder)
    return folder / package.name.removesuffix(".tar.gz")


def hello(prefix):
    return prefix / "share" / "doc" / "weir" / "examples" / "hello.c"


def glibc_needed(binary):
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", run("readelf", "--version-info", binary))
    return max((int(major), int(minor)) for major, minor in versions)
