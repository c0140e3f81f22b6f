"""The example that newcomers read: its answers, and that they are the same however it is run."""

import json
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest

from harness import DATA, ROOT, WATCHBILL, Suite

EXAMPLE = ROOT / "examples" / "ocean_analysis.py"
REAL = DATA / "mpas-ocean"
SSH, MLD = "timeMonthly_avg_ssh", "timeMonthly_avg_tThreshMLD"
MADE_UP = "[analysis]\ncells = 2000\nyears = 1\n"
CONFIG = f"[analysis]\ninput_dir = {REAL}\n" if REAL.is_dir() else MADE_UP


def example(directory, config=CONFIG, file=EXAMPLE, **keywords):
    suite = Suite(directory, config=config, **keywords)
    suite.file = file
    return suite


def summary(suite):
    return json.loads((suite.work / "ocean/summary/summary.json").read_text())


def outputs(suite):
    files = [path for path in suite.work.rglob("*") if path.suffix in (".nc", ".png")]
    made = {
        str(path.relative_to(suite.work)): path.read_bytes()
        for path in files
        if not path.is_symlink()
    }
    assert len(made) >= 19
    return made | {"annual_mean": summary(suite)["annual_mean"]}


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    suite = example(tmp_path_factory.mktemp("one_node"))
    suite.run()
    return suite


@pytest.mark.skipif(not REAL.is_dir(), reason=f"needs MPAS-Ocean output in {REAL}")
def test_real_output_gives_the_means_that_plain_numpy_does(one_node):
    expected = {SSH: 0.9327160028232412, MLD: 74.59797021323631}
    assert summary(one_node)["annual_mean"] == pytest.approx(expected, rel=1e-12)
    with netCDF4.Dataset(one_node.work / "ocean/time_series/time_series.nc") as series:
        january = [series[SSH][0], series[MLD][0]]
    assert january == pytest.approx([0.6538606770896775, 61.16273733532018], rel=1e-12)


def test_declaring_the_suggested_memory_covers_the_measured_peaks(one_node, tmp_path):
    suggested = {name: step["suggested_memory_mib"] for name, step in one_node.steps.items()}
    (file := tmp_path / "declared.py").write_text(
        f"import sys\nsys.path.append({str(EXAMPLE.parent)!r})\n"
        "from ocean_analysis import Analysis, ocean\n"
        "configure = Analysis.configure\n"
        "def declare(task):\n"
        "    configure(task)\n"
        "    for name, step in task.steps.items():\n"
        f"        step.memory = {suggested}[name]\n"
        "Analysis.configure = declare\n"
    )
    suite = example(tmp_path, file=file)
    suite.run()
    assert suite.steps.keys() == suggested.keys()
    for name, step in suite.steps.items():
        assert 0 < step["peak_memory_mib"] <= step["declared_memory_mib"] == suggested[name]
        assert step["memory_flag"] != "too_low"


def test_made_up_data_has_the_size_asked_for_and_its_climatology_agrees(tmp_path):
    suite = example(tmp_path, MADE_UP.replace("years = 1", "years = 2"))
    assert "pictures" in suite.run()
    assert len(list(suite.work.glob("ocean/made_up_data/*Monthly*"))) == 24
    with (
        netCDF4.Dataset(suite.work / "ocean/mesh/mesh.nc") as mesh,
        netCDF4.Dataset(suite.work / "ocean/climatology/ANN.nc") as year,
    ):
        assert 1000 < mesh["areaCell"].size < 2000
        means = {name: np.average(year[name], weights=mesh["areaCell"]) for name in (SSH, MLD)}
    assert summary(suite)["annual_mean"] == pytest.approx(means, rel=1e-12)


def test_a_directory_without_model_output_is_refused(tmp_path):
    output = example(tmp_path, f"[analysis]\ninput_dir = {tmp_path}\n").run(status=2)
    assert "0 restart files and 0 monthly files" in output


def test_a_serial_run_gives_the_same_outputs(one_node, tmp_path):
    suite = example(tmp_path)
    subprocess.run([*WATCHBILL, "setup", EXAMPLE, "-w", suite.work, *suite.options], check=True)
    subprocess.run([*WATCHBILL, "serial", "-w", suite.work], check=True)
    assert outputs(suite) == outputs(one_node)


def test_meeting_inside_plotting_and_io_gives_the_same_outputs(one_node, tmp_path):
    suite = example(tmp_path, file=Path(__file__).with_name("interleaved.py"))
    suite.run("--local-nodes=1", "--cores-per-node=4")
    assert outputs(suite) == outputs(one_node)
    met = {path.parent.name for path in suite.work.glob("ocean/*/met")}
    assert met == {"climatology", "maps", f"plot_{SSH}", f"plot_{MLD}"}


def test_every_step_passes_the_check(tmp_path):
    options = example(tmp_path, MADE_UP).options
    done = subprocess.run([*WATCHBILL, "check", EXAMPLE, *options], capture_output=True, text=True)
    assert "PASS: 8 of 8 steps passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("options", [(), ("--exclusive", "--mem=0")], ids=["bare", "whole nodes"])
def test_two_slurm_nodes_both_work_and_give_the_same_outputs(one_node, slurm, options):
    directory = slurm.directory / f"example{len(options)}"
    directory.mkdir()
    suite = example(directory, prefix=slurm.in_salloc([], options=options))
    suite.run()
    assert summary(suite)["nodes"] == ["n1", "n2"]
    # The scheduler is on the login node.
    assert suite.steps["mesh"]["node"] in ("n1", "n2")
    assert outputs(suite) == outputs(one_node)
