"""What every benchmark has in common: a row of the table, and how its figures are taken."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

WATCHBILL = [sys.executable, "-m", "watchbill"]


@dataclass
class Row:
    """One question. `samples` has ours first, then each peer's; `note` says who could not run."""

    work: str
    unit: str
    samples: dict[str, list[float]]
    higher_is_better: bool = False
    # Peer to how many times better ours is to be; "best" stands for the best of them.
    targets: dict[str, float] = field(default_factory=dict)
    # A bound on our own figure, for a row that needs no peer.
    limit: float | None = None
    note: str = ""
    # Which of the samples are ours, if not just the first. Each is held to the targets.
    ours: list[str] = field(default_factory=list)

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    def advantage(self, ours: str, peer: str) -> float:
        """How many times better ours is."""
        ratio = self.median(ours) / self.median(peer)
        return ratio if self.higher_is_better else 1 / ratio

    def sides(self) -> tuple[list[str], list[str]]:
        """Our names, and the peers'."""
        ours = self.ours or list(self.samples)[:1]
        return ours, [name for name in self.samples if name not in ours]

    def closest(self, ours: str, peer: str, peers: list[str]) -> tuple[float, str] | None:
        """Our advantage over the peer, or over the best, with its name."""
        rivals = [name for name in peers if peer in ("best", name) and ours in self.samples]
        return min(((self.advantage(ours, name), name) for name in rivals), default=None)

    def verdicts(self) -> list[str]:
        ours, peers = self.sides()
        found = []
        for name in ours:
            prefix = f"{name}: " if len(ours) > 1 else ""
            found += [prefix + self._against(name, peer, peers) for peer in self.targets]
            if self.limit is not None:
                found.append(prefix + self._against_limit(name))
        return found

    def _against(self, ours: str, peer: str, peers: list[str]) -> str:
        target = self.targets[peer]
        if not (closest := self.closest(ours, peer, peers)):
            return f"target {target:.3g}x {peer}: NOT MEASURED"
        ratio, rival = closest
        best = " (the best peer)" if peer == "best" else ""
        return f"{ratio:.3g}x {rival}{best}, target {target:.3g}x: {_verdict(ratio >= target)}"

    def _against_limit(self, ours: str) -> str:
        if ours not in self.samples:
            return f"target {self.limit:g} {self.unit}: NOT MEASURED"
        figure = self.median(ours)
        met = figure >= self.limit if self.higher_is_better else figure <= self.limit
        return f"target {self.limit:g} {self.unit}: {_verdict(met)}"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def alternate(trials: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, list[float]]:
    """Each trial in turn, `repeats` times over, so that drift in the machine touches all alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(repeats):
        for name, trial in trials.items():
            samples[name].append(trial())
    return samples


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
