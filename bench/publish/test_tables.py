"""A slip here would publish a miss as met."""

import json

import pytest

import results
import tables

PAGE = "<!-- bench: summary -->\nold\n<!-- end -->\nkept\n<!-- bench: queue -->\n<!-- end -->\n"


def read(folder, *runs, machines="aaa"):
    """Each run maps a peer to its ratio, in one case whose target is 2."""
    case = {"suite": "queue", "case": "small", "unit": "ns", "weir": 10, "target": 2}
    paths = [folder / f"{index}.json" for index in range(len(runs))]
    for path, run, machine in zip(paths, runs, machines, strict=False):
        rows = [
            {**case, "peer_name": peer, "peer": 10 * ratio, "ratio": ratio, "machine": machine}
            for peer, ratio in run.items()
        ]
        path.write_text(json.dumps(rows))
    return results.read(paths)


def test_a_row_has_the_median_the_range_and_the_runs_that_met_the_target(tmp_path):
    runs = read(tmp_path, {"TBB": 9}, {"TBB": 1.5}, {"TBB": 2})
    page = tables.fill(PAGE, runs)
    assert "| `small` | 10 ns | TBB | 20 ns | 2 (1.5 to 9) | 2 | **2 of 3** |" in page
    assert "met 0 of its 1 targets in every run. Missed in some runs: `small`." in page
    assert "old" not in page and "kept" in page
    assert tables.fill(page, runs) == page


def test_the_worst_peer_of_each_run_counts(tmp_path):
    runs = read(tmp_path, {"TBB": 1, "deque": 3}, {"TBB": 3, "deque": 1})
    assert "Missed in every run: `small`." in tables.fill(PAGE, runs)


def test_the_summary_says_how_much_the_hypervisor_withheld(tmp_path):
    assert "hypervisor" not in tables.fill(PAGE, read(tmp_path, {"TBB": 3}))
    path = tmp_path / "0.json"
    path.write_text(json.dumps([{**json.loads(path.read_text())[0], "stolen_percent": 7}]))
    assert "withheld up to 7 %" in tables.fill(PAGE, results.read([path]))


def test_a_loss_needs_a_reason(tmp_path):
    runs = read(tmp_path, {"TBB": 1.5})
    assert tables.omissions(tables.fill(PAGE, runs), runs) == ["no reason why `small` loses"]
    assert tables.omissions(PAGE + "## Where Weir loses\n`small` is slow", runs) == []


def test_runs_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(ValueError, match="one machine"):
        read(tmp_path, {"TBB": 3}, {"TBB": 3}, machines="ab")
    with pytest.raises(ValueError, match="no run has the suite 'ranks'"):
        tables.fill("<!-- bench: ranks -->\n<!-- end -->", read(tmp_path, {"TBB": 3}))
