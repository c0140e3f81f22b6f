"""What a pool costs to start, stop and hold, with NumPy, xarray and matplotlib imported."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from functools import partial

from contest.isolation import run_isolated
from contest.pools import ANALYSIS_IMPORTS
from contest.rounds import (
    ACROSS,
    ACROSS_STEP,
    EMBEDDED,
    EMBEDDED_STEP,
    MULTIPROCESSING,
    ON_DASK,
    OURS,
    Figures,
    run_pool_trial,
)

from harness import Row, seconds

SLOW_PEERS = ["Dask", "Ray", "Parsl"]
IMPORTS = "importing them and Dask, once"


def rows(quick: bool) -> Iterator[Row]:
    yield from start_to_stop(quick)
    if not quick:
        yield memory(256, [MULTIPROCESSING, "Dask", "Ray"], quick)
    yield memory(1024, [MULTIPROCESSING], quick, limit=1.5)


def start_to_stop(quick: bool) -> Iterator[Row]:
    def trial(name, directory):
        if name == IMPORTS:
            command = [sys.executable, "-c", f"import {', '.join(ANALYSIS_IMPORTS)}, distributed"]
            yield "start_to_stop", seconds(lambda: run_isolated(command, directory, 180))
            return
        yield from run_pool_trial(name, directory, 180, workers=8, imports=ANALYSIS_IMPORTS)
        if name in (EMBEDDED_STEP, ACROSS_STEP):
            cost = json.loads((directory / "work" / "custom_results.json").read_text())["pool"]
            yield "start_to_stop", cost["start_seconds"] + cost["stop_seconds"]

    figures = Figures(
        {name: partial(trial, name) for name in [*OURS, IMPORTS, MULTIPROCESSING, *SLOW_PEERS]},
        rounds=lambda _: 1 if quick else 3,
    )
    row = partial(figures.row, "start_to_stop", unit="s")
    note = "from a driver that has made its own imports, until every worker has answered and ended"
    work = "Start to stop of 8 workers"
    yield row([EMBEDDED], [MULTIPROCESSING, *SLOW_PEERS], note, work=work)
    targets = dict.fromkeys(SLOW_PEERS, 10)
    yield row([ACROSS], [IMPORTS, *SLOW_PEERS], note, work=f"{work}, across nodes", targets=targets)
    yield row(
        [ACROSS_STEP, EMBEDDED_STEP],
        SLOW_PEERS,
        "as the run recorded them, after its residents' imports; 0.6 s is 1% of a one-minute suite",
        work="Start and stop of a step's 8 workers",
        targets=targets,
        limit=0.6,
    )


def memory(mib: int, peers: list[str], quick: bool, limit: float | None = None) -> Row:
    sizes = {"workers": 14, "input_mib": mib, "imports": ANALYSIS_IMPORTS, "workloads": ["memory"]}
    ours = [EMBEDDED, ON_DASK]
    trials = {name: partial(run_pool_trial, name, deadline=240, **sizes) for name in ours + peers}
    return Figures(trials, rounds=lambda name: 1 if quick or name in SLOW_PEERS else 2).row(
        "memory",
        ours,
        peers,
        work=f"Memory of 14 workers that read one {mib} MiB array",
        unit="GiB",
        limit=limit,
    )
