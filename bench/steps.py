"""What a step costs: to set up, to run when it does nothing, and to skip when it is finished."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import WATCHBILL, Row, alternate, seconds

ANALYSIS_IMPORTS = "import matplotlib.figure, netCDF4, numpy, xarray\n"
STEPS_PER_TASK = 10

SUITE = """
import watchbill as wb

class Trivial(wb.Step):
    def __init__(self, component, name, indir):
        super().__init__(component, name, indir=indir)
        if {writes}:
            self.add_output_file("out.txt")

    def run(self):
        if {writes}:
            self.work_path("out.txt").write_text(self.config.get("io", "engine"))

bench = wb.Component("bench")
for first in range(0, {steps}, {per_task}):
    task = wb.Task(bench, f"task{{first}}")
    for number in range({per_task}):
        task.add_step(step := Trivial(bench, f"step{{number}}", task.subdir))
        if {writes} and number:
            step.add_input_file("in.txt", target=f"../step{{number - 1}}/out.txt")
    bench.add_task(task)
"""

FORK_AND_WAIT = """
import os, sys, time
start = time.perf_counter()
for _ in range(int(sys.argv[1])):
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
print(time.perf_counter() - start)
"""


def write_suite(directory: str, steps: int, writes: bool, imports: str = "") -> Path:
    file = Path(directory, "trivial.py")
    file.write_text(imports + SUITE.format(steps=steps, per_task=STEPS_PER_TASK, writes=writes))
    return file


def timed(command: str, file: Path) -> float:
    words = [*WATCHBILL, command, file, "-w", file.parent / "work"]
    return seconds(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))


def throughput(steps: int, repeats: int) -> Row:
    def ours() -> float:
        durations = []
        for count in (STEPS_PER_TASK, STEPS_PER_TASK + steps):
            with tempfile.TemporaryDirectory() as directory:
                durations.append(
                    timed("run", write_suite(directory, count, False, ANALYSIS_IMPORTS))
                )
        return steps / (durations[1] - durations[0])

    def bare() -> float:
        command = [sys.executable, "-c", ANALYSIS_IMPORTS + FORK_AND_WAIT, str(steps)]
        alone = {"OPENBLAS_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
        return steps / float(subprocess.check_output(command, env={**os.environ, **alone}))

    return Row(
        f"{steps:,} trivial steps through watchbill run, set-up included",
        "steps/s",
        alternate({"watchbill": ours, "fork and wait": bare}, repeats),
        higher_is_better=True,
        targets={"fork and wait": 0.8},
        note="Both import numpy, xarray, netCDF4 and matplotlib, and neither counts its start."
        f" watchbill has {len(os.sched_getaffinity(0))} CPUs; the loop forks one child at a time.",
    )


def set_up_and_resume(steps: int, repeats: int) -> Iterator[Row]:
    setting_up = []
    for repeat in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            file = write_suite(directory, steps, writes=True)
            setting_up.append(timed("setup", file))
            if repeat == 0:
                timed("run", file)
                resuming = [timed("run", file) for _ in range(repeats)]
    note = "The whole command. Each step has an output, and nine in ten an input."
    for work, samples, limit in (
        (f"Set up {steps:,} steps", setting_up, 2),
        (f"Resume {steps:,} finished steps with watchbill run", resuming, 1),
    ):
        yield Row(work, "s", {"watchbill": samples}, limit=limit * steps / 1000, note=note)


def rows(quick: bool) -> Iterator[Row]:
    repeats = 1 if quick else 3
    yield throughput(300 if quick else 1000, repeats)
    for steps in (1000,) if quick else (1000, 10_000):
        yield from set_up_and_resume(steps, repeats)
