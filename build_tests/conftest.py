import os
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, run

# `./run test packages` runs these.
collect_ignore = ["slow", "conan"]
FIRST_RELEASE = "a597d4abfe898edb448ce05182ee0076faf712a9"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A prefix that Weir was installed beside and then moved to."""
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed here")
    return (folder / "installed here").rename(folder / "moved here")


@pytest.fixture(scope="session")
def without_rust(tmp_path_factory):
    """The environment of a machine that has this one's programs, but for Rust's."""
    home = tmp_path_factory.mktemp("home")
    programs = tmp_path_factory.mktemp("bin")
    for folder in map(Path, os.get_exec_path()):
        for program in folder.glob("*"):
            link = programs / program.name
            if not program.name.startswith(("cargo", "rust")) and not link.is_symlink():
                link.symlink_to(program)
    return {"PATH": programs, "HOME": home, "CARGO_HOME": home, "RUSTUP_HOME": home}


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The sources of 1.0.0."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        pytest.skip(f"1.0.0 is commit {FIRST_RELEASE[:7]}, which this checkout's history lacks")
    folder = tmp_path_factory.mktemp("1.0.0")
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    return folder
