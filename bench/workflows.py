"""Whole graphs of steps, beside the workflow engines."""

from __future__ import annotations

import graphlib
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from contest.isolation import BENCH, PEERS_PYTHON, ROOT, CouldNotRun, run_isolated
from contest.pools import ANALYSIS_IMPORTS
from contest.rounds import CORES, Figures, pretend_nodes

from harness import WATCHBILL, Row, seconds

TRACES = ROOT.parent / "shared" / "data" / "traces"
TRACE_CORES = 16  # sleeps need no real ones
OURS, PLAN = "watchbill", "watchbill plan"


def rows(quick: bool) -> Iterator[Row]:
    yield python_steps(quick)
    traces = sorted(TRACES.glob("*.json"), key=lambda path: path.stat().st_size)
    if not traces:
        yield Row("Recorded workflows", "s", {}, note=f"there are no WfFormat traces in {TRACES}")
    for trace in traces[:1] if quick else traces:
        yield replay(trace, target=3 if quick else 6, repeats=1 if quick else 3)
        if not quick:
            yield replay(trace, target=30, repeats=1)


def run_graph(name: str, directory: Path, **graph: object) -> tuple[float, float]:
    """Seconds for the whole command, and from the first job's start to the last one's end."""
    out = directory / "out"
    out.mkdir()
    (file := directory / "jobs.json").write_text(json.dumps({"out": str(out), **graph}))
    if name == OURS:
        suite = BENCH / "contest" / "job_steps.py"
        command = [*WATCHBILL, "run", suite, "-w", "work", *pretend_nodes(1, graph["cores"])]
    else:
        python = sys.executable if name == "Dask" else PEERS_PYTHON
        command = [python, "-m", "contest.jobs", name]
    whole = seconds(lambda: run_isolated(command, directory, 300, CONTEST_JOBS=str(file)))
    spans = {path.name: [*map(float, path.read_text().split())] for path in out.iterdir()}
    if spans.keys() != graph["jobs"].keys() or any(
        spans[job][0] < spans[parent][1]
        for job in spans
        for parent in graph["jobs"][job]["parents"]
    ):
        raise CouldNotRun("it left a job out, or ran one before its parent")
    starts, ends = zip(*spans.values(), strict=True)
    return whole, max(ends) - min(starts)


def python_steps(quick: bool) -> Row:
    count, sample = (200 if quick else 1000), (2 if quick else 6) * CORES

    def trial(name, directory):
        jobs = {
            f"j{n}": {"seconds": 0, "parents": []} for n in range(count if name == OURS else sample)
        }
        whole, span = run_graph(name, directory, cores=CORES, imports=ANALYSIS_IMPORTS, jobs=jobs)
        yield "rate", len(jobs) / (whole if name == OURS else span)

    peers = ["Snakemake", "HyperQueue"]
    trials = {name: partial(trial, name) for name in [OURS, *peers]}
    return Figures(trials, rounds=lambda _: 1 if quick else 3).row(
        "rate",
        [OURS],
        peers,
        f"ours is the whole command, set-up included; peers ran {sample} steps, start-up left out",
        work=f"{count} Python steps with analysis imports, {CORES} cores",
        unit="a second",
        higher_is_better=True,
        targets=dict.fromkeys(peers, 10),
    )


def read_jobs(trace: Path, target: float) -> dict[str, dict]:
    """Scaled so that no schedule could take less than `target` seconds."""
    workflow = json.loads(trace.read_text())["workflow"]
    parents = {task["id"]: task["parents"] for task in workflow["specification"]["tasks"]}
    runtime = {task["id"]: task["runtimeInSeconds"] for task in workflow["execution"]["tasks"]}
    names, finish = {}, {}
    for task in graphlib.TopologicalSorter(parents).static_order():
        names[task] = f"j{len(names)}"
        finish[task] = runtime[task] + max((finish[each] for each in parents[task]), default=0)
    scale = target / max(*finish.values(), sum(runtime.values()) / TRACE_CORES)
    return {
        name: {"seconds": runtime[task] * scale, "parents": [names[each] for each in parents[task]]}
        for task, name in names.items()
    }


def replay(trace: Path, target: float, repeats: int) -> Row:
    jobs = read_jobs(trace, target)

    def trial(name, directory):
        yield "span", run_graph(name, directory, cores=TRACE_CORES, imports=[], jobs=jobs)[1]

    peers = ["Dask", "Snakemake"]
    figures = Figures({name: partial(trial, name) for name in [OURS, *peers]}, lambda _: repeats)
    row = figures.row(
        "span",
        [OURS],
        peers,
        "from the first start to the last end; only watchbill is told the durations",
        work=f"{trace.stem}: {len(jobs)} sleeps, scaled to {target} s on {TRACE_CORES} cores",
        unit="s",
        targets={**dict.fromkeys(peers, 1), PLAN: 1 / 1.05},
    )
    row.samples[PLAN] = [predict(jobs)]
    return row


def predict(jobs: dict[str, dict]) -> float:
    tasks = [
        {"id": name, "name": name, "parents": job["parents"], "runtimeInSeconds": job["seconds"]}
        for name, job in jobs.items()
    ]
    workflow = {"specification": {"tasks": tasks}, "execution": {"tasks": tasks}}
    options = ["--nodes", "1", "--cores-per-node", str(TRACE_CORES), "--json"]
    printed = subprocess.check_output(
        [*WATCHBILL, "plan", "/dev/stdin", *options],
        input=json.dumps({"schemaVersion": "1.5", "workflow": workflow}),
        text=True,
    )
    return json.loads(printed)["predictions"][0]["wall_seconds"]
