"""Polaris's own ocean steps, set up by Polaris, on two Slurm nodes."""

import json

import pytest
import xarray as xr
from polaris_adapter.directories import HAVE_POLARIS, MARKER, Directory
from polaris_adapter.ocean_suite import INITS, POLARIS, set_up

from harness import WATCHBILL

pytestmark = pytest.mark.skipif(not HAVE_POLARIS, reason="Polaris cannot be imported")


def data_files(work):
    return sorted(file.relative_to(work) for file in work.rglob("*.nc") if not file.is_symlink())


@pytest.mark.timeout(1800)
def test_two_nodes_match_polaris_serial_and_either_carries_on(slurm):
    def run(work, *command):
        done = slurm.salloc(["env", "-C", work, *command], timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def markers(work):
        return {file: file.stat().st_mtime_ns for file in work.rglob(MARKER)}

    serial, ours = slurm.directory / "serial", slurm.directory / "ours"
    set_up(serial)
    run(serial, *POLARIS, "serial")
    set_up(ours, baseline=serial)
    run(ours, *WATCHBILL, "parallel")

    results = json.loads((ours / "custom_results.json").read_text())
    assert [step["status"] for step in results["steps"]] == ["pass"] * INITS
    assert {step["node"] for step in results["steps"]} == {"n1", "n2"}
    assert len(list(ours.rglob("baseline_passed.log"))) == 10  # the others compare nothing
    assert data_files(ours) == data_files(serial)
    for file in data_files(serial):
        left, right = (xr.load_dataset(work / file, decode_cf=False) for work in (serial, ours))
        xr.testing.assert_equal(left, right)

    for work, command in ((ours, [*POLARIS, "serial"]), (serial, [*WATCHBILL, "parallel"])):
        before = markers(work)
        redone = work / "ocean/column/wind/init" / MARKER
        redone.unlink()
        run(work, *command)
        assert {file for file, time in markers(work).items() if time != before[file]} == {redone}


def test_polaris_reads_a_dependency_that_watchbill_ran(tmp_path):
    use = {"depends": ["init"], "code": "assert self.dependencies['init'].found == 7"}
    there = Directory(tmp_path, {"t": {"init": {"code": "self.found = 7"}, "use": use}})
    there.watchbill("parallel", "--steps", "init")
    script = (
        "import sys; sys.modules['watchbill'] = None; "
        "from polaris.run.serial import run_single_step; run_single_step()"
    )
    there.call([POLARIS[0], "-c", script], there / "use")
    assert (there / "use" / MARKER).exists()
