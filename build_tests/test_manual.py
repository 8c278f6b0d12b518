"""The code and the links in the manual."""

import re
import textwrap

import pytest

from support import REUSE_CARGO_BUILD, ROOT, STRICT, HostProject, assert_host_works, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(r"^( *)```(\S+)\n(.*?)^\1```$", re.M | re.S)
ADAPTERS = [f"-I{folder}" for folder in ROOT.glob("adapters/*/include")]
ADAPTERS += [f"-I{ROOT / 'examples'}"]
ADAPTERS += [f"-isystem{folder}" for folder in run("mpicc", "--showme:incdirs").split()]


def blocks(language):
    found = []
    for page in PAGES:
        text = page.read_text()
        for match in FENCE.finditer(text):
            if re.fullmatch(language, match[2]):
                line = text.count("\n", 0, match.start()) + 1
                place = f"{page.relative_to(ROOT)}:{line}"
                found.append(pytest.param(textwrap.dedent(match[3]), id=place))

    return found


def test_every_link_between_files_leads_to_one():
    link = re.compile(r"\]\(([^):#\s]+)[)#]")
    links = [(page, to) for page in PAGES for to in link.findall(FENCE.sub("", page.read_text()))]
    assert links
    assert [f"{page.name}: {to}" for page, to in links if not (page.parent / to).exists()] == []


def compile_block(code, *compiler):
    run(*compiler, *STRICT, *ADAPTERS, "-Wno-unused-function", "-fsyntax-only", "-", input=code)


@pytest.mark.parametrize("code", blocks("c"))
def test_c_block_compiles(code):
    compile_block(code, "gcc", "-std=gnu99", "-x", "c")


@pytest.mark.parametrize("code", blocks(r"cpp|c\+\+"))
def test_cpp_block_compiles(code):
    standard = "c++20" if "<weir/coroutine.hpp>" in code else "c++17"
    compile_block(code, "g++", f"-std={standard}", "-x", "c++")


@pytest.mark.parametrize("code", blocks("cmake"))
def test_cmake_block_builds_a_working_host(tmp_path, installed, code):
    """The block is made a whole project by adding only what it leaves out."""
    programs = re.findall(r"target_link_libraries\(\s*([\w-]+)", code)
    before = [
        f"add_executable({p} host.cpp)" for p in programs if f"add_executable({p}" not in code
    ]
    if not re.search(r"find_package\(weir|add_subdirectory|FetchContent_MakeAvailable", code):
        before.append("find_package(weir REQUIRED)")
    after = []
    if not programs:
        programs = ["host"]
        after = ["add_executable(host host.cpp)", "target_link_libraries(host PRIVATE weir::weir)"]

    host = HostProject(tmp_path, "\n".join([*before, code, *after]), language="CXX")
    for source in re.findall(r"[\w/]+\.(?:cpp|cc|c)\b", code):
        host.add_source(source)
    for folder in re.findall(r"add_subdirectory\(([\w/-]+)", code):
        (host.source / folder).parent.mkdir(parents=True, exist_ok=True)
        (host.source / folder).symlink_to(ROOT)
    host.configure(
        f"-DCMAKE_PREFIX_PATH={installed}",
        f"-DWEIR_URL={ROOT}",
        f"-DFETCHCONTENT_SOURCE_DIR_WEIR={ROOT}",
        REUSE_CARGO_BUILD,
    )
    host.build()
    for program in programs:
        assert_host_works(host.tree / program)
