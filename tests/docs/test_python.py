"""Runs the Python on each page, supplying only the names that the page leaves to its reader.

Each test unpacks all of its page's blocks, so that a new block fails it until it is run too.
"""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from harness import ROOT, WATCHBILL

PAGES_RUN = {"README", "large-data", "polaris", "pool", "running", "safe-steps", "suites"}
# Room for what the pages declare.
LARGE_NODE = ("--local-nodes=1", "--cores-per-node=10", "--memory-per-node=500GiB")
OCEAN = 'import watchbill as wb\nocean = wb.Component("ocean")\n'


def narrowed(code):
    return re.sub(r"\bworkers=\d\d+", "workers=2", code)


def task_of(*steps):
    added = "".join(f"task.add_step({step})\n" for step in steps)
    return f'task = wb.Task(ocean, "analysis")\n{added}ocean.add_task(task)\n'


def within(code, depth=2):
    return textwrap.indent(code, "    " * depth)


@pytest.fixture
def run(make_suite):
    def run(*parts, options=LARGE_NODE):
        suite = make_suite()
        suite.file.write_text("\n".join(parts))
        suite.run(*options)
        return suite.work / "ocean"

    return run


def test_no_page_with_python_is_missed(blocks):
    """The tutorial's files are run with its commands, in test_commands.py.

    The step on the page about Polaris is run in tests/polaris_adapter.
    """
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert {page.stem for page in pages if blocks(page, "python")} == PAGES_RUN | {"tutorial"}


def test_readme(blocks, run):
    (means,) = blocks("README.md", "python")
    assert (run(means, options=()) / "means/annual.txt").read_text() == "3.25\n"


def test_pool(blocks, run, tmp_path):
    step, script, options = blocks("docs/pool.md", "python")
    pieces = "monthly_mean = len\ndef remap(path): return path, len(wb.here().cores) > 0\n"
    more = 'path = "in.nc"\n' + options
    more += 'self.work_path("got").write_text(repr((means, remapped.result())))\n'
    step = step.replace("workers=64", "workers=8")
    work = run(OCEAN, pieces, step + within(more), task_of('Means(ocean, ["a", "bc"])'))
    assert (work / "means/got").read_text() == "([1, 2], ('in.nc', True))"

    head = "import watchbill as wb\nmonths = range(3)\nplot_month = lambda month: -month\n"
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the page's own pool asks for two cores")
    command = [sys.executable, "-c", f"{head}{script}print(figures)"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "[0, -1, -2]\n"


def test_large_data(blocks, run, months):
    shared, dask = map(narrowed, blocks("docs/large-data.md", "python"))
    work = run(
        OCEAN,
        "from functools import partial\nimport xarray as xr",
        shared.replace("    ...\n", "    return float(area.sum())\n"),
        within('self.work_path("got").write_text(repr(results))'),
        dask,
        within('self.work_path("got").write_text(repr(variance.values.tolist()))'),
        task_of(f"Transport(ocean, {months[0]!r}, {months})", f"Variance(ocean, {months})"),
    )
    assert json.loads((work / "transport/got").read_text()) == [5.0] * 3
    assert json.loads((work / "variance/got").read_text()) == pytest.approx([2 / 3] * 2)


def test_suites(blocks, run):
    (analysis,) = blocks("docs/suites.md", "python")
    forward = """
import numpy as np, xarray as xr
class Forward(wb.Step):
    def run(self):
        np.arange(3.0).tofile("final.bin")
forward = Forward(ocean, "forward")
forward.add_output_file("final.bin")
"""
    write = 'self.netcdf.write(xr.Dataset({"temperature": ("x", temperature)}), "output.nc")'
    steps = task_of('Analysis(ocean, "case", forward)', "forward")
    work = run(OCEAN, forward, analysis.replace("...", write), steps)
    assert (work / "case/analysis/output.nc").stat().st_size > 0


def test_running(blocks, make_suite):
    """Its 32 ranks or more are only planned; the diffusion example launches real ones."""
    (model,) = blocks("docs/running.md", "python")
    suite = make_suite()
    suite.file.write_text(OCEAN + model + task_of("model"))
    said = subprocess.check_output([*WATCHBILL, "setup", suite.file, "-w", suite.work], text=True)
    assert "target cores: 128\nminimum cores: 32" in said


SAFE_HEAD = """
import multiprocessing, subprocess
import matplotlib.figure, matplotlib.pyplot as plt, numpy as np, xarray as xr
depth, command = [1, 2], ["echo", "remapping"]
weights = xr.Dataset({"weight": ("x", [0.5])})

class Mesh(wb.Step):
    def run(self):
        self.netcdf.write(weights, self.work_path("mesh.nc"))

class Maps(wb.Step):
    def __init__(self, component):
        super().__init__(component, "maps")

mesh = Mesh(ocean, "mesh")
mesh.add_output_file("mesh.nc")
"""


def test_safe_steps(blocks, tmp_path):
    """Each half marked right passes the check, and each marked wrong breaks its heading's rule."""
    *pairs, memory, test = blocks("docs/safe-steps.md", "python")
    rules = ("global_state", "working_directory", "stray_write", "undeclared_read", "logging")
    source, steps, expected = [OCEAN, SAFE_HEAD], ["mesh"], {"ocean/mesh": set()}
    for rule, pair in zip((*rules, "parallelism", "memory"), (*pairs, memory), strict=True):
        halves = pair.replace("/tmp/", f"{tmp_path}/").replace("ncremap", "echo").split("\n\n")
        for side, code in zip(("wrong", "right"), halves, strict=True):
            assert f"# {side}" in code
            name = f"{rule}_{side}"
            if rule == "memory":  # shrunk a hundredfold
                code = re.sub(r"(\d+)GiB", r"\g<1>0MiB", code).replace("climatology", name)
                code = f"def __init__(self, component, _):\n{within(code, 1)}\n"
                code += "def run(self):\n    self.peak = np.ones(2**23).sum()\n"
            elif rule != "undeclared_read":
                if rule == "parallelism":  # sized as on a machine of many cores
                    code = code.replace("Pool()", "Pool(8)")
                    code = code.replace("...", "pool.map(sum, [range(4 * 10**7)] * 8)")
                code = f'def run(self):\n    path = self.work_path("a.png")\n{within(code, 1)}'
            source.append(f"class {name}(wb.Step):\n{within(code, 1)}\n")
            source.append(f'{name}_step = {name}(ocean, "{name}")')
            if rule == "working_directory":
                source.append(f'{name}_step.add_input_file(target="../mesh/mesh.nc")')
            steps.append(f"{name}_step")
            expected[f"ocean/{name}"] = {rule} if side == "wrong" else set()
    (tmp_path / "analysis.py").write_text("\n".join([*source, task_of(*steps)]))
    command = [*WATCHBILL, "check", "analysis.py", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    report = json.loads(done.stdout)["steps"]
    found = {step["path"]: {each["rule"] for each in step["violations"]} for step in report}
    assert found == expected
    assert all(step["status"] == "pass" for step in report if not expected[step["path"]])

    maps = SAFE_HEAD[SAFE_HEAD.index("class Maps") : SAFE_HEAD.index("mesh = ")]
    (tmp_path / "test_maps.py").write_text(OCEAN + maps + test)
    (tmp_path / "small.cfg").write_text("[analysis]\ncells = 10\n")
    alone = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "watchbill.check.pytest_plugin",
        "test_maps.py",
    ]
    subprocess.run(command, cwd=tmp_path, env=alone, check=True)
