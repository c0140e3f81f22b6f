"""Takes the contenders in turn, round after round, and gathers their figures into rows."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from contest.isolation import BENCH, PEERS_PYTHON, CouldNotRun, run_isolated
from harness import WATCHBILL, Row

CORES = max(2, len(os.sched_getaffinity(0)))

EMBEDDED = "wb.Pool"
EMBEDDED_STEP = "run_with_pool"
ACROSS = "wb.Pool, 2 nodes"
ACROSS_STEP = "run_with_pool, 2 nodes"
ON_DASK = "wb.Pool, Dask engine"
MULTIPROCESSING = "multiprocessing.Pool"
OURS = (EMBEDDED, EMBEDDED_STEP, ACROSS, ACROSS_STEP)

_TRIAL = BENCH / "contest" / "trial.py"
# The standard library and Dask are at hand beside watchbill, so they run on the very same Python.
_PEERS = {
    MULTIPROCESSING: ("Multiprocessing", [sys.executable, "-P"]),
    "ProcessPoolExecutor": ("ProcessPool", [sys.executable, "-P"]),
    "a fork for each task": ("ForkEach", [sys.executable, "-P"]),
    "Dask": ("Dask", [sys.executable, "-P"]),
    "Dask with TLS": ("DaskWithTls", [sys.executable, "-P"]),
    "loky": ("Loky", [PEERS_PYTHON, "-P"]),
    "Ray": ("Ray", [PEERS_PYTHON, "-P"]),
    "Parsl": ("Parsl", [PEERS_PYTHON, "-P"]),
    "Frisky": ("Frisky", [PEERS_PYTHON, "-P"]),
    "Dragon": ("Dragon", [PEERS_PYTHON.with_name("dragon"), "--single-node-override"]),
}

# Given an empty directory, a trial yields each workload's name with its figure, or with text that
# says why it has none.
Trial = Callable[[Path], Iterable[tuple[str, float | str]]]


class Figures:
    def __init__(self, trials: Mapping[str, Trial], rounds: Callable[[str], int]) -> None:
        self._samples = defaultdict(list)
        self._reasons = {}
        self._failures = {}
        for turn in range(max(map(rounds, trials))):
            for name, trial in trials.items():
                if turn < rounds(name) and name not in self._failures:
                    self._take(name, trial)

    def _take(self, name: str, trial: Trial) -> None:
        with tempfile.TemporaryDirectory(prefix="wb") as directory:
            try:
                for workload, figure in trial(Path(directory)):
                    if isinstance(figure, str):
                        self._reasons[name, workload] = figure
                    else:
                        self._samples[name, workload].append(figure)
            except CouldNotRun as why:
                self._failures[name] = str(why)

    def row(self, workload: str, ours: list[str], peers: list[str], note: str = "", **rest) -> Row:
        names = [*ours, *peers]
        samples = {name: self._samples[name, workload] for name in names}
        missing = [
            f"{name} has no figure: {self._reasons.get((name, workload)) or self._failures[name]}"
            for name in names
            if not samples[name]
        ]
        return Row(
            samples={name: figures for name, figures in samples.items() if figures},
            ours=ours,
            note="\n".join(filter(None, [note, *missing])),
            **rest,
        )


def pretend_nodes(nodes: int, cores: int) -> list[object]:
    return ["--local-nodes", nodes, "--cores-per-node", -(-cores // nodes)]


def describe_trial(directory: Path, **sizes: object) -> dict:
    defaults = {"workloads": [], "imports": [], "copies": 1, "warm_up": True, "options": {}}
    return {**defaults, "scratch": str(directory), **sizes}


def run_pool_trial(name: str, directory: Path, deadline: float, **sizes: object):
    trial = describe_trial(directory, **sizes)
    nodes = 2 if name in (ACROSS, ACROSS_STEP) else 1
    cores = trial["workers"] * trial["copies"]
    if name in (EMBEDDED_STEP, ACROSS_STEP):
        suite = BENCH / "contest" / "pool_steps.py"
        command = [*WATCHBILL, "run", suite, "-w", "work", *pretend_nodes(nodes, cores)]
    elif name in (EMBEDDED, ACROSS, ON_DASK):
        size = {"local_nodes": nodes, "cores_per_node": -(-cores // nodes)}
        engine = "embedded" if name == EMBEDDED else "dask"
        trial.update(pool="Watchbill", options={"engine": engine, **size})
        command = [sys.executable, "-P", _TRIAL]
    else:
        trial["pool"], program = _PEERS[name]
        command = [*program, _TRIAL]
    return run_trial(command, trial, directory, deadline)


def run_trial(command: list[object], trial: dict, directory: Path, deadline: float):
    """Yields what the trial noted, even if it then failed."""
    try:
        run_isolated(command, directory, deadline, CONTEST_TRIAL=json.dumps(trial))
    finally:
        noted = directory / "figures.jsonl"
        for line in noted.read_text().splitlines() if noted.exists() else ():
            finding = json.loads(line)
            yield finding["workload"], finding.get("why") or finding["figure"]
