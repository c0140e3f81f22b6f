import re

import numpy as np
import pytest
import xarray as xr

from harness import ROOT


@pytest.fixture(scope="session")
def blocks():
    """The text of a page's fenced blocks in these languages, in order."""

    def find(page, *languages):
        found = re.findall(r"^```(\S*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
        return [text for language, text in found if language in languages]

    return find


@pytest.fixture
def months(tmp_path):
    """Three small files, whose `ssh` has the means 0.5, 1.5 and 2.5."""
    files = [tmp_path / f"output/{month}/output.nc" for month in range(3)]
    for month, file in enumerate(files):
        file.parent.mkdir(parents=True)
        values = np.array([month, month + 1.0])
        fields = {
            "ssh": ("nCells", values),
            "areaCell": ("nCells", [2.0, 3.0]),
            "temperature": (("Time", "nCells"), values[None]),
        }
        xr.Dataset(fields, {"Time": [month]}).to_netcdf(file)
    return [str(file) for file in files]
