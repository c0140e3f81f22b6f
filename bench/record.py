"""What it costs to record a run, and to read a very large record back."""

from __future__ import annotations

import json
import random
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import WATCHBILL, Row, alternate, seconds

NODES, CORES = 8, 32

# The step and the script time the same loop. Only the step's pool has a record kept.
POOL = """
import time
from pathlib import Path
import watchbill as wb

def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

def pieces_a_second(pool):
    start, count = time.perf_counter(), 0
    while time.perf_counter() < start + DURATION:
        futures = [pool.submit(abs, n) for n in range(5000)]
        count += len([future.result() for future in futures])
    return count / (time.perf_counter() - start)

class Recorded(wb.Step):
    def run_with_pool(self, pool):
        run = Path(self.base_work_dir, ".watchbill.lock").read_text().split()[1]
        start, before = time.perf_counter(), cpu_seconds(run)
        rate = pieces_a_second(pool)
        share = (cpu_seconds(run) - before) / (time.perf_counter() - start)
        self.work_path("figures").write_text(f"{rate} {share}")

component = wb.Component("c")
task = wb.Task(component, "t")
task.add_step(Recorded(component, "recorded", workers=2))
component.add_task(task)

if __name__ == "__main__":
    with wb.Pool(2) as pool:
        print(pieces_a_second(pool))
"""


def made_up_events(steps: int, pieces: int) -> Iterator[tuple[str, float, dict[str, Any]]]:
    """One large lease, then waves of one-core steps. Each piece is too long to be merged with the
    next, and so is a span of its own: the worst case for every reader."""
    draw = random.Random(1)
    slots = [(f"node{node}", core) for node in range(NODES) for core in range(CORES)]
    paths = [f"ocean/analysis/region_{step // 100}/step_{step}" for step in range(steps)]
    logs = [f"case_outputs/{path.replace('/', '_')}.log" for path in paths]
    opening = {
        "version": 1,
        "suite": "large",
        "start_time": "2027-01-01T00:00:00+00:00",
        "nodes": [
            {"name": name, "cores": CORES, "memory_mib": 65536} for name, _ in slots[::CORES]
        ],
        "steps": [
            {"path": path, "name": path[-9:], "log": log, "before": [max(0, step - len(slots))]}
            for step, (path, log) in enumerate(zip(paths, logs, strict=True))
        ],
        "tasks": [{"path": path, "steps": [step]} for step, path in enumerate(paths)],
    }
    opening["steps"][0]["before"] = []
    yield "run_started", 0, opening

    def started(step: int) -> dict[str, Any]:
        node, core = slots[step % len(slots)]
        share = {"node": node, "cores": [core], "gpus": [], "memory": 2048, "tasks": 1}
        totals = {"nodes": [node], "cores": 1, "gpus": 0, "memory": 2048, "memory_declared": 2048}
        return {"step": paths[step], "log": f"/work/{logs[step]}", "shares": [share], **totals}

    def finished(step: int, duration: float) -> dict[str, Any]:
        verdict = dict.fromkeys(["error", "traceback", "baseline", "properties"])
        verdict.update(execution="pass", baseline_diffs={}, pictures=[], elapsed_seconds=duration)
        facts = {"node": "node0", "pid": step, "peak_memory_mib": draw.randrange(700, 1900)}
        facts.update(status="succeeded", duration=duration, verdict=verdict)
        return {"step": paths[step], **facts}

    lease = {"step": paths[0]}
    yield "step_started", 0, started(0)
    yield "lease_opened", 0, {**lease, "engine": "dask", "target": len(slots)}
    for worker, (node, core) in enumerate(slots):
        yield "worker_started", 0, {**lease, "worker": worker, "node": node, "cores": [core]}
    now, done = 0.0, 0
    while done < pieces:
        for quarter in range(4):
            workers = range(quarter, len(slots), 4)[: pieces - done]
            spans = [[n, now, round(now + draw.uniform(0.71, 0.99), 6), 1, "mean"] for n in workers]
            now, done = now + 0.25, done + len(spans)
            counts = {"submitted": pieces, "done": done, "failed": 0}
            yield (
                "pieces",
                now + 1,
                {**lease, **counts, "durations": {-1: len(spans)}, "spans": spans},
            )
    now += 1
    yield "lease_closed", now, {**lease, "cost": {"core_seconds": now * len(slots)}}
    yield "step_finished", now, finished(0, now)

    for first in range(1, steps, len(slots)):
        wave = range(first, min(steps, first + len(slots)))
        for step in wave:
            yield "step_started", now, started(step)
        for duration, step in sorted((draw.uniform(20, 60), step) for step in wave):
            yield "step_finished", now + duration, finished(step, duration)
        now += 60
    yield "run_finished", now, {}


def run(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def reading_rows(work: Path, repeats: int) -> Iterator[Row]:
    with (work / "large_events.jsonl").open("w") as stream:
        for kind, at, fields in made_up_events(10_000, 1_000_000):
            print(
                json.dumps({"event": kind, "seconds": at, **fields}, separators=(",", ":")),
                file=stream,
            )
    size = "10,000 steps and a million pieces"
    note = "a made-up stream in which no pieces are merged; the command's start-up is included"
    for command, limit in (("status", 0.5), ("status --json", 0.5), ("report", 5)):
        words = [*WATCHBILL, *command.split(), "-w", work]
        times = [seconds(lambda words=words: run(*words)) for _ in range(repeats)]
        yield Row(f"{command} of {size}", "s", {"watchbill": times}, limit=limit, note=note)
    page = work / "large_report.html"
    yield Row("size of that report", "MB", {"watchbill": [page.stat().st_size / 1e6]}, limit=20)

    browser = runpy.run_path(str(Path(__file__).parent.parent / "tests" / "browser.py"))
    if not browser["find_browser"]():
        print("opening the report is not timed: it needs chromium and chromedriver")
        return
    with browser["chromium"]() as session:

        def open_page() -> None:
            session.get(page.as_uri())
            session.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
            assert session.execute_script("return document.body.dataset.drawn")

        times = [seconds(open_page) for _ in range(repeats)]
    yield Row("opening that report in Chromium", "s", {"watchbill": times}, limit=3)


def recording_rows(work: Path, repeats: int, duration: float) -> Iterator[Row]:
    source = work / "pieces.py"
    source.write_text(f"DURATION = {duration}\n{POOL}")
    shares: list[float] = []

    def recorded() -> float:
        directory = work / f"run{len(shares)}"
        run(*WATCHBILL, "run", source, "-w", directory)
        rate, share = map(float, (directory / "c" / "recorded" / "figures").read_text().split())
        shares.append(100 * share)
        return rate

    peer = "wb.Pool, with no record"
    trials = {"a recorded step": recorded, peer: lambda: float(run(sys.executable, source))}
    yield Row(
        "trivial pieces on 2 workers",
        "pieces/s",
        alternate(trials, repeats),
        higher_is_better=True,
        targets={peer: 0.95},
        note="both drivers count their pieces; only the step's counts are written down",
    )
    yield Row("the recording process meanwhile", "% of a core", {"watchbill": shares}, limit=5)


def rows(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        yield from reading_rows(Path(directory), repeats=2 if quick else 5)
        yield from recording_rows(Path(directory), 3 if quick else 9, 1 if quick else 3)
