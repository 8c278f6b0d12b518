"""./run reference, which fails on any warning."""

import re

import pytest

from support import ROOT, declared_functions, run

HEADERS = [*ROOT.glob("include/**/*.h*"), *ROOT.glob("adapters/*/include/weir/*.h*")]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference") / "a folder"
    assert run(ROOT / "run", "reference", folder) == f"{folder}/index.html\n"
    return folder


def pages(reference, pattern):
    return "".join(path.read_text() for path in reference.glob(pattern))


def test_the_reference_has_an_entry_for_every_c_function(reference):
    entries = re.findall(r'class="memtitle">.*</span>(\w+)\(\)', pages(reference, "*.html"))
    functions = {name for h in HEADERS if h.suffix == ".h" for name in declared_functions(h)}
    assert functions - set(entries) == set()


def test_the_reference_lists_every_public_cpp_class(reference):
    code = "".join(header.read_text() for header in HEADERS if header.suffix == ".hpp")
    public = re.sub(
        r"^namespace detail \{$.*?^\}  // namespace detail$", "", code, flags=re.M | re.S
    )
    classes = set(re.findall(r"^(?:class|struct) (?:\[\[\w+\]\] )?(\w+) [:{f]", public, re.M))
    assert "Model" in classes
    assert classes - set(re.findall(r">(\w+)</a>", pages(reference, "annotated.html"))) == set()


def test_the_reference_keeps_the_rules_that_open_the_header_and_its_sections(reference):
    assert "These rules hold for every function" in pages(reference, "index.html")
    assert "Request threads enqueue payloads" in pages(reference, "group__the__scheduler.html")
