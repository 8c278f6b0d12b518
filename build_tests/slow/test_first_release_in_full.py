"""All the examples of 1.0.0 on today's headers, and its own tests on today's library."""

import os

import pytest

from support import LINK_SHARED, ROOT, STRICT, run

EXAMPLES = ["embed_file", "embedding_server", "parameter_server_grpc"]
PARTS = ["allocator", "barrier", "interceptor", "observe", "queue", "scheduler"]
CHANGED = {
    "allocator": [
        # It expects the wording of the text dump, which no release promises.
        "dump_says_who_waits_for_how_much_and_who_holds_it",
        # It expects WEIR_NO_WAIT to wait for another's attempt. CHANGELOG.md has the step to take.
        "request_that_the_backend_refuses_never_fails_a_small_one",
    ],
    # It counts heap calls from the first wait on, and now only a warm queue makes none.
    "queue": ["queue_allocates_nothing"],
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_example_compiles_unchanged(first_release, example):
    examples = first_release / "examples"
    onnxruntime = f"{os.environ['ONNXRUNTIME_ROOT']}/include"
    others = [onnxruntime, f"{onnxruntime}/onnxruntime", *run("mpicc", "--showme:incdirs").split()]
    others += [f"{onnxruntime}/onnxruntime/core/session"]
    flags = [f"-isystem{folder}" for folder in others]
    flags += [f"-I{folder}" for folder in ROOT.glob("adapters/*/include")]
    flags += [f"-I{examples}", f"-I{examples / 'parameter_server'}", "-I."]
    # The build of 1.0.0 makes this file from the server's page.
    (examples / example / "page.html.inc").write_text('""')
    sources = sorted((examples / example).glob("*.cpp"))
    run("g++", "-std=c++17", *STRICT, *flags, "-fsyntax-only", *sources, cwd=examples / example)


@pytest.mark.parametrize("part", PARTS)
def test_its_tests_pass_when_built_with_its_headers(tmp_path, first_release, part):
    tests = first_release / "c_tests"
    flags = ["-D_GNU_SOURCE", f"-I{first_release / 'include'}", f"-I{tests}"]
    objects = []
    for source in [
        *tests.glob("*.c"),
        *(tests / part).rglob("*.c"),
        *(tests / part).rglob("*.cpp"),
    ]:
        compiler = ["gcc", "-std=gnu99"] if source.suffix == ".c" else ["g++", "-std=c++17"]
        objects.append(tmp_path / f"{source.name}.o")
        run(*compiler, *flags, "-c", source, "-o", objects[-1])
    archived = [path for path in objects if list(tests.glob(f"{part}/archive/{path.stem}"))]
    run("ar", "rcs", tmp_path / "archive.a", *archived)
    objects = [path for path in objects if path not in archived]
    program = tmp_path / "tests"
    run("g++", *objects, tmp_path / "archive.a", *LINK_SHARED, "-ldl", "-o", program)

    names = set(run(program, "--list").split())
    assert names > set(CHANGED.get(part, []))
    for name in sorted(names - set(CHANGED.get(part, []))):
        run(program, name)
