"""How near the scheduler comes to the best order, and how fast `watchbill plan` is."""

from __future__ import annotations

import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import WATCHBILL, Row

TRACES = Path(__file__).parent.parent.parent / "shared" / "data" / "traces"
LARGE_NODES = ["--cores-per-node", "128", "--memory-per-node", "256GiB", "--nodes", "1000"]


def predict(trace: Path, cores: int, order: str) -> Any:
    words = ["--json", "--nodes", "1", "--cores-per-node", str(cores), "--order", order]
    return json.loads(subprocess.check_output([*WATCHBILL, "plan", str(trace), *words]))


def makespan_row(trace: Path, cores: int) -> Row:
    ours = predict(trace, cores, "critical-path")
    bound = max(ours["critical_path_seconds"], ours["work_core_seconds"] / cores)
    forecasts = {"watchbill": ours, "first come": predict(trace, cores, "first-come")}
    return Row(
        f"Makespan of {trace.name.partition('-')[0]} on {cores} cores",
        "x bound",
        {
            name: [each["predictions"][0]["wall_seconds"] / bound]
            for name, each in forecasts.items()
        },
        limit=1.03,
        note=f"bound {bound:.0f} s; no schedule can beat "
        f"{ours['predictions'][0]['floor_seconds'] / bound:.3f}x",
    )


def write_trace(path: Path, steps: int) -> None:
    """Ten layers of steps of mixed widths and memory, each with three parents in the last."""
    draw = random.Random(steps)
    layer = steps // 10
    specified, executed = [], []
    for number in range(steps):
        last = number // layer * layer - layer
        parents = draw.sample(range(last, last + layer), 3) if last >= 0 else []
        cores = draw.choices([1, 4, 16, 128], [80, 12, 7, 1])[0]
        specified.append({"id": f"step{number}", "parents": [f"step{each}" for each in parents]})
        executed.append(
            {
                "id": f"step{number}",
                "runtimeInSeconds": round(draw.lognormvariate(2, 1.2), 3),
                "coreCount": cores,
                "memoryInBytes": cores * draw.randint(100, 2000) * 2**20,
            }
        )
    workflow = {"specification": {"tasks": specified}, "execution": {"tasks": executed}}
    path.write_text(json.dumps({"name": "layers", "schemaVersion": "1.5", "workflow": workflow}))


def cost_of_plan(trace: Path) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    command = [*WATCHBILL, "plan", str(trace), *LARGE_NODES]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def rows(quick: bool) -> Iterator[Row]:
    for trace in sorted(TRACES.glob("*.json")):
        for cores in (16, 64, 256):
            yield makespan_row(trace, cores)
    with tempfile.TemporaryDirectory() as directory:
        trace = Path(directory) / "trace.json"
        for steps in (10_000, 100_000):
            write_trace(trace, steps)
            times, peaks = zip(
                *(cost_of_plan(trace) for _ in range(3 if quick else 9)), strict=True
            )
            work = f"`plan` on {steps:,} steps and 1 to 1,000 nodes"
            yield Row(work, "s", {"watchbill": list(times)}, limit=5)
            yield Row(f"{work}, peak memory", "MiB", {"watchbill": list(peaks)}, limit=500)
