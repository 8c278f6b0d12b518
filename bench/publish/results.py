"""The rows of several runs of the benchmark, brought together."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median


@dataclass
class Comparison:
    """Weir against one peer. Each list has a figure for each run."""

    weir: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)
    # The last run's raw values, of a case that has them for a plot.
    weir_series: list[float] = field(default_factory=list)
    peer_series: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.ratios)


@dataclass
class Case:
    suite: str
    name: str
    unit: str
    target: float | None
    note: str
    peers: dict[str, Comparison] = field(default_factory=dict)

    @property
    def worst_ratios(self) -> list[float]:
        """For each run, the ratio to the peer that was then the best."""
        return [min(run) for run in zip(*(p.ratios for p in self.peers.values()), strict=True)]

    def runs_met(self, ratios: list[float]) -> int:
        return sum(ratio >= (self.target or 0) for ratio in ratios)

    @property
    def always_met(self) -> bool:
        return self.runs_met(self.worst_ratios) == len(self.worst_ratios)


@dataclass
class Results:
    machine: str
    most_stolen_percent: int
    cases: list[Case]

    def of_suite(self, suite: str) -> list[Case]:
        found = [case for case in self.cases if case.suite == suite]
        if not found:
            raise ValueError(f"no run has the suite {suite!r}")
        return found

    def find(self, suite: str, name: str) -> Case:
        for case in self.of_suite(suite):
            if case.name == name:
                return case
        raise ValueError(f"no run has the case {suite}/{name}")

    @property
    def with_targets(self) -> list[Case]:
        return [case for case in self.cases if case.target is not None]

    def latencies(self) -> dict[int, dict[int, dict[str, Comparison]]]:
        """By the batch delay in microseconds, the offered load, and the percentile."""
        found: dict[int, dict[int, dict[str, Comparison]]] = {}
        for case in self.of_suite("sizing"):
            if case.name.startswith("latency_"):
                _, delay, load, percentile = case.name.split("_")
                loads = found.setdefault(int(delay.removesuffix("us")), {})
                loads.setdefault(int(load), {})[percentile] = case.peers["Triton"]
        return found


def read(paths: list[Path]) -> Results:
    cases: dict[tuple[str, str], Case] = {}
    machines = set()
    stolen = 0
    for path in paths:
        try:
            for row in json.loads(path.read_text()):
                key = row["suite"], row["case"]
                new = Case(*key, row["unit"], row.get("target"), row.get("note", ""))
                peers = cases.setdefault(key, new).peers
                comparison = peers.setdefault(row["peer_name"], Comparison())
                comparison.weir.append(row["weir"])
                comparison.peer.append(row["peer"])
                comparison.ratios.append(row["ratio"])
                comparison.weir_series = row.get("weir_series", [])
                comparison.peer_series = row.get("peer_series", [])
                machines.add(row["machine"])
                stolen = max(stolen, row.get("stolen_percent", 0))
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise ValueError(f"{path} is not from ./run bench --json: {error!r}") from error
    if len(machines) != 1:
        raise ValueError(f"the runs must be from one machine, not {sorted(machines)}")
    return Results(machines.pop(), stolen, list(cases.values()))
