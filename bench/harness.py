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

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    def advantage(self, peer: str) -> float:
        """How many times better ours is."""
        ours, *peers = self.samples
        if peer == "best":
            return min(self.advantage(each) for each in peers)
        ratio = self.median(ours) / self.median(peer)
        return ratio if self.higher_is_better else 1 / ratio

    def verdicts(self) -> list[str]:
        def verdict(met: bool) -> str:
            return "met" if met else "MISSED"

        found = [
            f"{self.advantage(peer):.3g}x {peer}, target {target:g}x: "
            + verdict(self.advantage(peer) >= target)
            for peer, target in self.targets.items()
            if peer in self.samples or (peer == "best" and len(self.samples) > 1)
        ]
        if self.limit is not None:
            ours = self.median(next(iter(self.samples)))
            met = ours >= self.limit if self.higher_is_better else ours <= self.limit
            found.append(f"target {self.limit:g} {self.unit}: {verdict(met)}")
        return found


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
