"""Draws the plots of docs/."""

from itertools import pairwise
from pathlib import Path
from statistics import median

from matplotlib import rcParams
from matplotlib.figure import Figure

from results import Results
from tables import rounded

WEIR, PEER, MISSED = "#0b62a4", "#7a7a7a", "#d1495b"

# Text stays text, which keeps the files small, and the same figures give the same bytes.
rcParams.update(
    {
        "svg.fonttype": "none",
        "svg.hashsalt": "weir",
        "font.size": 9,
        "font.sans-serif": ["DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#e6e6e6",
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


def tick(value: float, _position: int) -> str:
    return rounded(value)


def throughput(results: Results) -> Figure:
    figure = Figure(figsize=(6.4, 2.4))
    axes = figure.subplots()
    models = {1: "1 model", 16: "16 models", 128: "128 models"}
    pairs = [results.find("scheduler", f"throughput_{n}").peers["Triton"] for n in models]
    for name, colour, offset, rates in [
        ("Weir", WEIR, -0.2, [median(pair.weir) for pair in pairs]),
        ("Triton", PEER, 0.2, [median(pair.peer) for pair in pairs]),
    ]:
        bars = axes.barh([i + offset for i in range(len(rates))], rates, 0.38, color=colour)
        axes.bar_label(bars, [f"{name} {rounded(rate)}" for rate in rates], padding=4)
    axes.set_yticks(range(len(models)), models.values())
    axes.invert_yaxis()
    axes.margins(x=0.18)
    axes.xaxis.set_major_formatter(tick)
    axes.set_xlabel("Requests a second, with models that do nothing")
    return figure


def latency(results: Results) -> Figure:
    figure = Figure(figsize=(8, 3.4))
    delays = results.latencies()
    panels = figure.subplots(1, len(delays), sharey=True, squeeze=False)[0]
    for axes, (delay, loads) in zip(panels, delays.items(), strict=True):
        for percentile, style in {"p50": "-", "p99": "--", "p99.9": ":"}.items():
            pairs = [load[percentile] for load in loads.values()]
            for name, colour, times in [
                ("Weir", WEIR, [median(pair.weir) for pair in pairs]),
                ("Triton", PEER, [median(pair.peer) for pair in pairs]),
            ]:
                axes.loglog(list(loads), times, style, color=colour, label=f"{name} {percentile}")
        axes.set_title(f"Batch delay of {delay} µs" if delay else "No batch delay")
        axes.set_xlabel("Requests offered each second")
        axes.xaxis.set_major_formatter(tick)
        axes.yaxis.set_major_formatter(tick)
        axes.minorticks_off()
        axes.grid()
    panels[0].set_ylabel("Added latency, µs")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def gaps(results: Results) -> Figure:
    figure = Figure(figsize=(8, 2.8))
    peers = (
        results.find("chat", "longest_gap").peers | results.find("chat", "long_prompt_gap").peers
    )
    sides = {"Weir": peers["llama-server"].weir_series}
    sides |= {name: comparison.peer_series for name, comparison in peers.items()}
    panels = figure.subplots(1, len(sides), sharex=True, sharey=True)
    for axes, (name, times) in zip(panels, sides.items(), strict=True):
        lengths = [later - earlier for earlier, later in pairwise(times)]
        axes.semilogy(times[1:], lengths, ".", color=WEIR if name == "Weir" else PEER, markersize=4)
        axes.axvline(0, color=MISSED, linewidth=0.8)
        axes.set_title(f"{name}\nlongest gap {rounded(max(lengths))} s")
        axes.yaxis.set_major_formatter(tick)
        axes.set_ylim(0.01, 50)
        axes.minorticks_off()
        axes.grid()
    panels[0].set_ylabel("Gap before each token, s")
    figure.supxlabel("Seconds since another client sent a prompt of 1,500 tokens", fontsize=9)
    return figure


def ratios(results: Results) -> Figure:
    cases = results.with_targets
    figure = Figure(figsize=(7.2, 0.9 + 0.17 * len(cases)))
    axes = figure.subplots()
    dots = [
        (ratio, place, ratio >= (case.target or 0))
        for place, case in enumerate(cases)
        for ratio in case.worst_ratios
    ]
    for label, colour, met in [
        ("met in a run", WEIR, True),
        ("missed in a run", MISSED, False),
    ]:
        chosen = [dot for dot in dots if dot[2] == met]
        across, down = [dot[0] for dot in chosen], [dot[1] for dot in chosen]
        axes.plot(across, down, "o", color=colour, markersize=4, label=label)
    axes.plot(
        [case.target for case in cases], range(len(cases)), "k|", markersize=9, label="target"
    )
    axes.axvline(1, color=PEER, linewidth=0.8, zorder=1)
    axes.set_xscale("log")
    axes.set_yticks(range(len(cases)), [f"{case.suite}: {case.name}" for case in cases])
    axes.set_ylim(len(cases) - 0.3, -0.7)
    axes.xaxis.set_major_formatter(tick)
    axes.minorticks_off()
    axes.set_xlabel("Ratio to the best peer; above 1, Weir is better")
    axes.grid()
    axes.legend(loc="lower right", reverse=True)
    return figure


def draw(results: Results, folder: Path) -> None:
    figures = {plot.__name__: plot(results) for plot in (throughput, latency, gaps, ratios)}
    for name, figure in figures.items():
        figure.savefig(folder / f"performance-{name}.svg", metadata={"Date": None, "Creator": None})
