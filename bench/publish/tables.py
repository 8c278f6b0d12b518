"""Fills the parts of a page that lie between `<!-- bench: NAME -->` and `<!-- end -->`."""

import re
import textwrap
from statistics import median

from results import Case, Comparison, Results

BLOCK = re.compile(r"(<!-- bench: (\w+) -->\n).*?(<!-- end -->)", re.S)
HEADLINE = {
    "round_trip": "One request to a worker and back",
    "throughput_1": "Throughput, 1 model",
    "throughput_128": "Throughput, 128 models",
}

CHAT_HEADLINE = {
    "tokens": "Throughput, 8 clients",
    "second_tenant": "First token, behind another tenant's 40 requests",
    "longest_gap": "Longest gap between tokens, while a long prompt arrives",
    "shared_prompt": "Last first token of 8 requests that share a prompt",
}


def rounded(value: float) -> str:
    """Three significant digits, with k or M for large values."""
    value = float(f"{value:.3g}")
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    return f"{value / 1e3:g}k" if value >= 1e4 else f"{value:g}"


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def figure(values: list[float], unit: str = "") -> str:
    return f"{rounded(median(values))} {unit}".strip()


def row(case: Case, peer: str, comparison: Comparison) -> list[str]:
    ratios = comparison.ratios
    low, high = rounded(min(ratios)), rounded(max(ratios))
    first_peer, first = next(iter(case.peers.items()))
    is_first = peer == first_peer
    cells = [
        f"`{case.name}`" if is_first else "",
        figure(comparison.weir, case.unit) if is_first or comparison.weir != first.weir else "",
        peer,
        figure(comparison.peer, case.unit),
        figure(ratios) + ("" if low == high else f" ({low} to {high})"),
    ]
    if case.target is None:
        return [*cells, "", ""]
    met = case.runs_met(ratios)
    verdict = f"{met} of {len(ratios)}"
    return [*cells, f"{case.target:g}", verdict if met == len(ratios) else f"**{verdict}**"]


def suite(cases: list[Case]) -> str:
    head = ["Case", "Weir", "Peer", "Peer's figure", "Ratio", "Target", "Runs met"]
    if all(case.target is None for case in cases):
        head = head[:-2]
    rows = [row(case, *peer)[: len(head)] for case in cases for peer in case.peers.items()]
    notes: dict[str, list[str]] = {}
    for case in cases:
        if case.note:
            notes.setdefault(case.note, []).append(f"`{case.name}`")
    items = [paragraph(f"- {', '.join(names)}: {note}", "  ") for note, names in notes.items()]
    return "\n".join([table(head, rows), "", *items]).strip()


def latency(results: Results) -> str:
    rows = [
        [
            f"{delay} µs",
            rounded(load),
            *(figure(comparison.weir) for comparison in percentiles.values()),
            *(figure(comparison.peer) for comparison in percentiles.values()),
        ]
        for delay, loads in results.latencies().items()
        for load, percentiles in loads.items()
    ]
    head = ["Batch delay", "Requests/s", "Weir p50", "p99", "p99.9", "Triton p50", "p99", "p99.9"]
    return table(head, rows)


def summary(results: Results) -> str:
    cases = results.with_targets
    missed = [case for case in cases if not case.always_met]
    text = f"Weir met {len(cases) - len(missed)} of its {len(cases)} targets in every run."
    for how_often, names in [
        ("every run", [case.name for case in missed if not case.runs_met(case.worst_ratios)]),
        ("some runs", [case.name for case in missed if case.runs_met(case.worst_ratios)]),
    ]:
        if names:
            text += f" Missed in {how_often}: {', '.join(f'`{name}`' for name in names)}."
    machine = results.machine
    if stolen := results.most_stolen_percent:
        machine += f" The hypervisor withheld up to {stolen} % of a run's CPU time."
    return paragraph(text) + "\n\n" + paragraph(machine)


def against(peer: str, suite_name: str, works: dict[str, str], results: Results) -> str:
    rows = []
    for name, work in works.items():
        case = results.find(suite_name, name)
        pair = case.peers[peer]
        sides = [figure(pair.weir, case.unit), figure(pair.peer, case.unit)]
        rows.append([work, *sides, figure(pair.ratios)])
    return table(["", "Weir", peer, "Ratio"], rows)


def headline(results: Results) -> str:
    return against("Triton", "scheduler", HEADLINE, results)


def chat_headline(results: Results) -> str:
    return against("llama-server", "chat", CHAT_HEADLINE, results)


def block(name: str, results: Results) -> str:
    special = {it.__name__: it for it in (summary, headline, chat_headline, latency)}
    if name in special:
        return special[name](results)
    return suite([case for case in results.of_suite(name) if not case.name.startswith("latency_")])


def fill(page: str, results: Results) -> str:
    return BLOCK.sub(lambda found: f"{found[1]}\n{block(found[2], results)}\n\n{found[3]}", page)


def omissions(page: str, results: Results) -> list[str]:
    """What the page of figures leaves out: a suite's table, or the reason for a loss."""
    shown = {found[2] for found in BLOCK.finditer(page)}
    reasons = page.partition("## Where Weir loses")[2].partition("\n## ")[0]
    suites = sorted({case.suite for case in results.cases} - shown)
    return [f"no table for the suite {name}" for name in suites] + [
        f"no reason why `{case.name}` loses"
        for case in results.with_targets
        if (not case.always_met or is_behind(case)) and f"`{case.name}`" not in reasons
    ]


def is_behind(case: Case) -> bool:
    """Whether some peer other than Weir itself was better."""
    return any(c.ratio < 1 and not peer.startswith("Weir") for peer, c in case.peers.items())
