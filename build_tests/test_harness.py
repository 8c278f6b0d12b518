"""The C test harness and the report of ./run test. If they could not fail, nothing could."""

import pytest

from support import HOSTS, LINK_SHARED, ROOT, STRICT, run


@pytest.fixture(scope="module", params=["c", "c++"])
def verdicts(request, tmp_path_factory):
    """hosts/verdicts.c, built in one of the harness's two languages."""
    program = tmp_path_factory.mktemp("harness") / "verdicts"
    harness = ROOT / "c_tests"
    run(
        "gcc",
        *STRICT,
        "-D_GNU_SOURCE",
        f"-I{harness}",
        harness / "harness.c",
        harness / "harness_linux.c",
        harness / "counting_allocator.c",
        "-x",
        request.param,
        HOSTS / "verdicts.c",
        "-x",
        "none",
        *LINK_SHARED,
        "-lstdc++",
        "-o",
        program,
    )
    return program


def test_each_test_gets_the_verdict_that_its_name_says(verdicts):
    names = run(verdicts, "--list").split()
    lines = [line.replace(":", " ").split() for line in run(verdicts, fails=True).splitlines()]
    results = {line[1]: line[0] for line in lines if line[0] in ("ok", "FAILED")}
    assert results == {name: "ok" if name.startswith("passes") else "FAILED" for name in names}
    assert set(results.values()) == {"ok", "FAILED"}


def test_a_failure_says_where_and_why(verdicts):
    output = run(verdicts, "fails_on_unequal_integers", fails=True)
    assert "verdicts.c:" in output
    assert "1 + 1 == 3, but they are 2 and 3" in output
    assert "no test is named absent" in run(verdicts, "absent", fails=True)


CTEST_PASS = "echo '1/2 Test #1: part.a ......   Passed    0.01 sec'"


@pytest.mark.parametrize(
    ("step", "totals"),
    [
        pytest.param("check a true", "1 passed, 0 failed", id="passing_check"),
        pytest.param("check a false; check b true", "1 passed, 1 failed", id="failing_check"),
        pytest.param("false; check a true", "0 passed, 1 failed", id="failing_build"),
        pytest.param("suite s true", "0 passed, 1 failed", id="empty_suite"),
        pytest.param(f"suite s {CTEST_PASS}", "1 passed, 0 failed", id="passing_suite"),
        pytest.param(
            f'suite s sh -c "{CTEST_PASS}; exit 1"', "1 passed, 1 failed", id="crashing_suite"
        ),
        pytest.param(
            "suite s echo '2/2 Test #2: b ...***Timeout 120 sec'",
            "0 passed, 1 failed",
            id="timeout",
        ),
        pytest.param(
            "suite s echo 'test a::b ... FAILED'", "0 passed, 1 failed", id="failing_rust_test"
        ),
    ],
)
@pytest.mark.parametrize("runner", ["run_step", "run_step_in_background"])
def test_the_report_counts(runner, step, totals):
    script = f"""
        set -uo pipefail
        source scripts/setup/common.sh
        source scripts/test/report.sh
        step_it() {{ {step}; }}
        start_report; {runner} it; finish_report
    """
    output = run("bash", "-c", script, cwd=ROOT, fails=not totals.endswith(" 0 failed"))
    assert output.splitlines()[-1] == totals
