"""The ported step in docs/polaris.md."""

import json
import re

import xarray as xr

from harness import ROOT


def test_the_ported_step_runs(make_suite, tmp_path):
    for run in range(3):
        (tmp_path / f"polaris/{run}").mkdir(parents=True)
        dataset = xr.Dataset({"ssh": ("nCells", [run, run + 1.0])})
        dataset.to_netcdf(tmp_path / f"polaris/{run}/output.nc")
    *_, code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/polaris.md").read_text(), re.DOTALL)
    suite = make_suite()
    suite.file.write_text(code.replace("/scratch/my_work_dir", f"{tmp_path}/polaris"))
    suite.run()
    assert json.loads((suite.work / "ocean/means/means.json").read_text()) == [0.5, 1.5, 2.5]
