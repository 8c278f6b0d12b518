"""tools/abi.py, on a copy of the headers that is changed after its baseline was taken."""

import shutil
import sys

import pytest

from support import ROOT, run

CORE, MPI = "include/weir.h", "adapters/mpi/include/weir/mpi.h"
FROM, TO = "    int64_t from;\n", "    int64_t to;\n"
END = "} weir_edge;"


def check(tree, *arguments, **options):
    return run(sys.executable, ROOT / "tools" / "abi.py", "--root", tree, *arguments, **options)


def edit(header, old, new):
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    tree = tmp_path_factory.mktemp("released")
    for folder in ["include", "adapters/mpi/include"]:
        shutil.copytree(ROOT / folder, tree / folder)
    # Two shapes that the real structs need not have.
    spare = "uint32_t struct_size; uint32_t reserved; uint32_t small; uint64_t large;"
    edit(tree / CORE, END, f"{END} typedef struct weir_spare {{ {spare} }} weir_spare;")
    check(tree, "--update")
    return tree


@pytest.fixture
def tree(released, tmp_path):
    return shutil.copytree(released, tmp_path / "a tree")


BREAKS = {
    "moved_field": (CORE, FROM + TO, TO + FROM, "field weir_edge.from was '8+8 int64_t', and is"),
    "retyped_field": (CORE, TO, "uint64_t to;", "field weir_edge.to was"),
    "field_in_padding": (CORE, "uint32_t small;", "uint32_t small, gap;", "spare.gap is new, but"),
    "tail_padding": (CORE, END, f"uint32_t last; {END}", "weir_edge has tail padding"),
    "embedded": (CORE, "} weir_carrier_options;", "weir_edge e; } weir_carrier_options;", "value"),
    "fixed_struct": (CORE, "} weir_packet;", "void* more; } weir_packet;", "weir_packet was '80"),
    "constant": (CORE, "#define WEIR_FULL 2", "#define WEIR_FULL 99", "WEIR_FULL was '2'"),
    "lost_function": (CORE, "*weir_version(void)", "*weir_release(void)", "(void)', and is gone"),
    "parameter": (CORE, "*weir_version(void)", "*weir_version(int)", "weir_version was"),
    "callback": (CORE, "destroy_fn)(void *context", "destroy_fn)(void *c, int", "destroy_fn was"),
    "adapter": (MPI, "WEIR_MPI_POLLED 1", "WEIR_MPI_POLLED 2", "WEIR_MPI_POLLED was '1'"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_abi_check_refuses(tree, name):
    header, old, new, complaint = BREAKS[name]
    edit(tree / header, old, new)
    assert complaint in check(tree, fails=True)


def test_an_update_does_not_record_a_break(tree, released):
    edit(tree / CORE, FROM + TO, TO + FROM)
    check(tree, "--update", fails=True)
    assert (tree / "abi/baseline.txt").read_text() == (released / "abi/baseline.txt").read_text()


def test_the_abi_may_grow_and_what_is_recorded_must_stay(tree):
    edit(tree / CORE, END, f"uint64_t more; {END} void weir_new(void);\n#define WEIR_NEW 1\n")
    edit(tree / CORE, "uint32_t reserved; uint32_t small;", "uint32_t used; uint32_t small;")
    added = ["constant WEIR_NEW", "function weir_new", "field weir_edge.more"]
    assert check(tree).splitlines() == [f"added: {n}" for n in [*added, "field weir_spare.used"]]
    check(tree, "--update")
    edit(tree / CORE, "void weir_new(void);", "")
    assert "function weir_new was" in check(tree, fails=True)
