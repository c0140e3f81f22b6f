"""How quickly a warm pool takes work and gives it back, on each engine and beside each peer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from contest.rounds import (
    ACROSS,
    ACROSS_STEP,
    CORES,
    EMBEDDED,
    EMBEDDED_STEP,
    MULTIPROCESSING,
    OURS,
    Figures,
    run_pool_trial,
)

from harness import Row

MULTI_NODE = ["Dask", "Dask with TLS", "Ray", "Parsl", "Frisky", "Dragon"]
EVERY_PEER = [MULTIPROCESSING, "ProcessPoolExecutor", "loky", *MULTI_NODE]
LEASES = 4
QUICK = {"seconds": 0.05, "fewest": 100, "array_mib": 32}
FULL = {"seconds": 0.2, "fewest": 2000, "array_mib": 256}
HEADLINES = ["submits", "round_trip", "trivial_map", "skewed_map", "array_there_and_back"]

_FASTER = {"higher_is_better": True}
# Each workload's words and unit, then its row's settings on one node, and across nodes.
QUESTIONS = {
    "submits": (
        "Submits",
        "a second",
        {**_FASTER, "targets": {MULTIPROCESSING: 5, "best": 2}},
        {**_FASTER, "targets": {"Dask": 100, "Frisky": 10}},
    ),
    "submits_of_closures": ("Submits of a closure", "a second", _FASTER, _FASTER),
    "submits_of_64_kib": ("Submits with a 64 KiB argument", "a second", _FASTER, _FASTER),
    "round_trip": (
        "Round trip",
        "µs",
        {"targets": {MULTIPROCESSING: 3}},
        {"targets": {"Dask": 10}},
    ),
    "trivial_map": (
        "map of trivial items",
        "a second",
        {**_FASTER, "targets": {MULTIPROCESSING: 1.2}},
        _FASTER,
    ),
    "skewed_map": ("map of skewed durations", "% over the ideal", {"limit": 5}, {"limit": 5}),
    "shortest_piece": (
        "Shortest piece that keeps workers 90% busy",
        "µs",
        {"targets": {"best": 2}},
        {"targets": {"best": 2}},
    ),
    "idle_cpu": ("CPU of an idle pool", "% of a core", {"limit": 1}, {"limit": 1}),
    "array_there_and_back": (
        "A {array_mib} MiB array there and back",
        "ms",
        {"targets": {MULTIPROCESSING: 5, "Ray": 1}},
        {"targets": {"Dask with TLS": 1}},
    ),
}


def rows(quick: bool) -> Iterator[Row]:
    sizes = QUICK if quick else FULL
    questions = {name: QUESTIONS[name] for name in (HEADLINES if quick else QUESTIONS)}

    def trial(name, directory):
        workloads = [*questions, *(["death_named"] if name in OURS else [])]
        return run_pool_trial(name, directory, 240, workers=CORES, workloads=workloads, **sizes)

    figures = Figures(
        {name: partial(trial, name) for name in [*OURS, *EVERY_PEER]},
        rounds=lambda name: 1 if quick else 5 if name not in MULTI_NODE else 3,
    )
    for workload, (words, unit, one_node, across) in questions.items():
        work = f"{words.format(**sizes)}, {CORES} workers"
        yield figures.row(
            workload, [EMBEDDED, EMBEDDED_STEP], EVERY_PEER, work=work, unit=unit, **one_node
        )
        yield figures.row(
            workload,
            [ACROSS, ACROSS_STEP],
            MULTI_NODE,
            work=f"{work}, across nodes",
            unit=unit,
            note="all on loopback; ours with TLS, and the peers without unless it says so",
            **across,
        )
    work = "From a worker's death to the error that names its piece"
    yield figures.row("death_named", list(OURS), [], work=work, unit="ms", limit=2000)
    yield several_leases(5_000 if quick else 30_000)


def several_leases(count: int) -> Row:
    def trial(name, directory):
        sizes = {"workers": 2, "copies": LEASES, "count": count, "workloads": ["submits_together"]}
        noted = run_pool_trial(name, directory, deadline=120, **sizes)
        starts, ends = zip(
            *(span for work, span in noted if work == "submits_together"), strict=True
        )
        yield "rate", LEASES * count / (max(ends) - min(starts))

    names = [EMBEDDED_STEP, MULTIPROCESSING]
    return Figures({name: partial(trial, name) for name in names}, rounds=lambda _: 3).row(
        "rate",
        [EMBEDDED_STEP],
        [MULTIPROCESSING],
        work=f"Submits of {LEASES} pools at once, of 2 workers each",
        unit="a second",
        higher_is_better=True,
    )
