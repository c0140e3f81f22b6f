"""Whether one driver keeps a hundred nodes of workers busy, and what that takes of it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

from contest.isolation import BENCH
from contest.rounds import Figures, describe_trial, run_trial

from harness import Row

BUSY = ("busy", "Workers busy with pieces of one second", "%")
DESCRIPTORS = ("descriptors", "The driver's descriptors", "more than before")
SIMULATED = [
    BUSY,
    DESCRIPTORS,
    ("driver_cpu", "The driver's CPU", "% of a core"),
    ("driver_memory", "The driver's memory", "MiB more than before"),
    ("gateway_cpu", "The gateway's CPU", "% of a core"),
    ("gateway_memory", "The gateway's memory", "MiB"),
]
REAL = [BUSY, DESCRIPTORS, ("start", "Time to start", "s"), ("memory", "All processes", "GiB")]


def rows(quick: bool) -> Iterator[Row]:
    yield from measure("simulated", SIMULATED, [(10, 128), (100, 128)], quick)
    yield from measure("pretend", REAL, [(4, 16)] if quick else [(8, 128), (100, 8)], quick)


def measure(kind: str, questions: list, shapes: list, quick: bool) -> Iterator[Row]:
    def trial(nodes, cores, directory):
        sizes = describe_trial(directory, nodes=nodes, cores=cores, rounds=3 if quick else 10)
        command = [sys.executable, "-P", BENCH / "contest" / f"{kind}_nodes.py"]
        return run_trial(command, sizes, directory, 400)

    trials = {f"{n} {kind} nodes of {cores}": partial(trial, n, cores) for n, cores in shapes}
    figures = Figures(trials, rounds=lambda _: 1 if quick or kind == "pretend" else 3)
    for workload, work, unit in questions:
        target = {"limit": 95, "higher_is_better": True} if workload == "busy" else {}
        yield figures.row(workload, list(trials), [], work=work, unit=unit, **target)
