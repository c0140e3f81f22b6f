"""What it costs to observe the files and code that steps use."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import netCDF4

from harness import Row, alternate, seconds

EXAMPLE = Path(__file__).parent.parent / "examples" / "ocean_analysis.py"
FILES = 10_000

# Users cannot turn the observer off, so the command is started with that taken out.
COMMAND = """
import sys
from watchbill import __main__
from watchbill.commands import setting_up
from watchbill.workdir.catalog_planner import CatalogPlanner as Planner
if sys.argv.pop(1) == "unobserved":
    python = Planner.python
    Planner.python = lambda *arguments: {**python(*arguments), "observe": False}
    setting_up.observe_set_up = lambda source: None
__main__.main()
"""
SUITE = """
import os, subprocess, watchbill as wb
{imports}
DATA = os.path.join(os.path.dirname(__file__), "data")
PATHS = [f"{{DATA}}/{{number}}.txt" for number in range({files})]
def read(path):
    with open(path) as file:
        return len(file.read())
class Opens(wb.Step):
    def run(self):
        {work}
ocean = wb.Component("ocean")
task = wb.Task(ocean, "t")
task.add_step(Opens(ocean, "opens"))
ocean.add_task(task)
"""
WORK = {
    "opens 10,000 NetCDF files": "for path in PATHS: netCDF4.Dataset(path + '.nc').close()",
    "reads 10,000 files": "assert sum(map(read, PATHS))",
    "has cat read 10,000 files": "subprocess.run(['cat', *PATHS], stdout=subprocess.DEVNULL)",
    "writes 10,000 files": "for n in range(len(PATHS)): self.work_path(str(n)).write_text('x')",
}


def times_of(suite: Path, way: str) -> tuple[float, float]:
    """Of the whole command, and of its first step alone."""
    with tempfile.TemporaryDirectory() as directory:
        words = [sys.executable, "-c", COMMAND, way, "run", str(suite), "-w", directory]
        whole = seconds(lambda: subprocess.run(words, check=True, capture_output=True))
        results = json.loads(Path(directory, "custom_results.json").read_text())
        return whole, results["steps"][0]["elapsed_seconds"]


def rows_for(work: str, suite: Path, repeats: int, parts: tuple[str, ...]) -> Iterator[Row]:
    times_of(suite, "observed")  # fills the caches
    samples: dict[str, list[tuple[float, float]]] = {"observed": [], "unobserved": []}
    trials = {way: lambda w=way: samples[w].append(times_of(suite, w)) or 0.0 for way in samples}
    alternate(trials, repeats)
    for position, part in enumerate(parts):
        times = {way: [each[position] for each in pairs] for way, pairs in samples.items()}
        yield Row(f"{work}: {part}", "s", times, targets={"unobserved": 1 / 1.03})


def rows(quick: bool) -> Iterator[Row]:
    yield from rows_for("The ocean example", EXAMPLE, 1 if quick else 15, ("the command",))
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "data").mkdir()
        month = netCDF4.Dataset("month", "w", format="NETCDF3_64BIT_DATA", memory=1)
        month.createDimension("nCells", 100)
        month.createVariable("ssh", "f8", "nCells")[:] = 0
        contents = month.close()
        for number in range(FILES):
            Path(directory, f"data/{number}.txt.nc").write_bytes(contents)
            Path(directory, f"data/{number}.txt").write_text("x" * 1000)
        for name, work in WORK.items():
            imports = "import netCDF4" if "netCDF4" in work else ""
            text = SUITE.format(files=FILES, work=work, imports=imports)
            (suite := Path(directory, "suite.py")).write_text(text)
            parts = ("the command", "the step alone")
            yield from rows_for(f"A step that {name}", suite, 1 if quick else 15, parts)
