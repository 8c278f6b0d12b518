import os
from pathlib import Path

import pytest

from support import BUILD, run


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
