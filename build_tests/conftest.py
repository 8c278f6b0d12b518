import pytest

from support import BUILD, run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A prefix that Weir was installed beside and then moved to."""
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed here")
    return (folder / "installed here").rename(folder / "moved here")
