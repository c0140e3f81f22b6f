import pickle
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import psutil
import pytest
import xarray as xr

from watchbill.errors import Refusal
from watchbill.netcdf import NetCDF


def numbers(start=0):
    return xr.Dataset({"x": ("n", np.arange(start, start + 100.0), {"units": "m"})})


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_the_format_travels_with_the_pickle(tmp_path, format):
    pickle.loads(pickle.dumps(NetCDF(format, "netcdf4"))).write(numbers(), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file.data_model == format


@pytest.mark.parametrize("dataset", [numbers(), numbers().chunk(n=10), numbers().x])
def test_files_are_closed_on_return(tmp_path, dataset):
    NetCDF().write(dataset, tmp_path / "a.nc")
    assert NetCDF().read(tmp_path / "a.nc").identical(numbers())
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    NetCDF().write(numbers(), tmp_path / "a.nc")
    with pytest.raises(ValueError, match="slash"):
        NetCDF().write(numbers(5).assign({"a/b": 1}), tmp_path / "a.nc")
    with pytest.raises(RuntimeError, match="illegal characters"):
        NetCDF().write(numbers(5).assign({"late ": 1}), tmp_path / "a.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]
    assert NetCDF().read(tmp_path / "a.nc").identical(numbers())


def test_threads_read_and_write_at_once(tmp_path):
    def there_and_back(start):
        NetCDF().write(numbers(start), tmp_path / f"{start}.nc")
        return NetCDF().read(tmp_path / f"{start}.nc", ["x"]).identical(numbers(start))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(there_and_back, range(60)))


def test_mistakes_are_named(tmp_path):
    with pytest.raises(Refusal, match="'netcdf5' is not a NetCDF engine"):
        NetCDF("NETCDF4", "netcdf5")
    with pytest.raises(Refusal, match="scipy engine cannot write the format 'NETCDF4'"):
        NetCDF("NETCDF4", "scipy")
    with pytest.raises(Refusal, match="mode="):
        NetCDF().write(numbers(), tmp_path / "a.nc", mode="a")
    with pytest.raises(FileNotFoundError, match="no directory"):
        NetCDF().write(numbers(), tmp_path / "absent" / "a.nc")
