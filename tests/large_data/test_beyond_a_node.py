import json
import runpy
import sys
from pathlib import Path

import xarray as xr

SUITE = Path(__file__).with_name("beyond_a_node.py")


def test_an_array_larger_than_the_booked_memory_gives_the_single_process_answer(slurm):
    done = slurm.salloc(
        [sys.executable, "-m", "watchbill", "run", SUITE, "-w", "work"], timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr

    (report,) = (slurm.directory / "work").glob("ocean/**/workers.json")
    workers = json.loads(report.read_text())
    suite = runpy.run_path(str(SUITE))
    field = suite["temperature"]()
    assert {worker["node"] for worker in workers} == {"n1", "n2"}
    assert [worker["limit"] for worker in workers] == [300 << 20] * 2
    assert field.nbytes > 900 << 20
    for worker in workers:
        assert worker["spilled"] > 0
        assert Path(worker["directory"]).is_relative_to(report.parent)
    assert not list(report.parent.glob("dask-*"))

    alone = suite["variance"](field).compute(scheduler="synchronous")
    assert (xr.load_dataarray(report.with_name("variance.nc")).values == alone.values).all()
