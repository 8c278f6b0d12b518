"""conanfile.py, with a home of its own and no remote."""

import shutil

import pytest

from support import ROOT, VERSION, needs_shared_weir, run


@pytest.fixture(scope="module")
def conan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conan")

    def conan(*arguments):
        return run("conan", *arguments, env={"CONAN_HOME": folder / "home"}, cwd=folder)

    conan("remote", "remove", "*")
    conan("profile", "detect")
    return conan


@pytest.mark.parametrize("shared", [False, True], ids=["static", "shared"])
def test_conan_create_gives_a_package_that_hosts_link(tmp_path, conan, shared):
    # Conan writes into a test package's folder, so it gets a copy.
    for folder in ["conan", "hosts"]:
        ignore = shutil.ignore_patterns("build", "CMakeUserPresets.json")
        shutil.copytree(ROOT / "build_tests" / folder, tmp_path / folder, ignore=ignore)
    # The recipe is under test, and not the library, so the quickest profile will do.
    quick = {"WEIR_CARGO_PROFILE": "dev", "WEIR_CARGO_TARGET_DIR": f"{tmp_path.parent}/cargo"}
    output = conan(
        "create",
        ROOT,
        "--no-remote",
        f"--options=weir/*:shared={shared}",
        f"--test-folder={tmp_path / 'conan'}",
        f"--conf=weir/*:tools.cmake.cmaketoolchain:extra_variables={quick}",
    )
    assert f"\nweir {VERSION}\n" in output
    [program] = tmp_path.glob("conan/build/*/in_c")
    assert needs_shared_weir(program) == shared
