import pickle
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import psutil
import pytest
import xarray as xr

from watchbill.base.errors import Refusal
from watchbill.science.netcdf import NetCDF
from watchbill.science.netcdf_writing import classic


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


FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
in_every_format = pytest.mark.parametrize("format", FORMATS)


def state():
    variables = {
        "xtime": ("Time", ["0001-01-01_00:00:00", "0001-01-02_00:00:00"]),
        "ssh": (("Time", "nCells"), [[1.0, 2.0], [3.0, np.nan]], {"units": "m"}),
        "area": ("nCells", [5.0, 6.0]),
        "maxLevel": ("nCells", [3, 4]),
        "start": b"0001",
        "names": ("region", np.array(["Røst", "x" * 70], object)),
    }
    return xr.Dataset(variables, {"region": ["a", "b"]}, {"levels": 60, "on_a_sphere": "YES"})


def layout(path):
    """Each variable's type and dimensions, and the unlimited dimensions."""
    with netCDF4.Dataset(path) as file:
        return {
            name: (np.dtype(each.dtype).name, dict(zip(each.dimensions, each.shape, strict=True)))
            for name, each in file.variables.items()
        }, [name for name, each in file.dimensions.items() if each.isunlimited()]


@in_every_format
def test_files_are_as_mpas_reads_them(tmp_path, format):
    dataset, path = state(), tmp_path / "a.nc"
    for _ in range(2):  # as it was made, and as it was read
        NetCDF(format).write(dataset, path)
        assert layout(path) == (
            {
                "xtime": ("bytes8", {"Time": 2, "StrLen": 64}),
                "ssh": ("float64", {"Time": 2, "nCells": 2}),
                "area": ("float64", {"nCells": 2}),
                "maxLevel": ("int32", {"nCells": 2}),
                "start": ("bytes8", {"StrLen": 64}),
                "names": ("bytes8", {"region": 2, "StrLen128": 128}),
                "region": ("bytes8", {"region": 2, "StrLen": 64}),
            },
            ["Time"],
        )
        dataset = NetCDF().read(path)
        assert dataset.identical(state())
        assert dataset.levels.dtype == "int32"
        assert "_FillValue" not in dataset.area.encoding
        assert dataset.ssh.encoding["_FillValue"] == netCDF4.default_fillvals["f8"]


@in_every_format
@pytest.mark.parametrize("keywords", [{}, {"decode_cf": False}])
@pytest.mark.parametrize("first", ["NETCDF3_64BIT", "NETCDF4"])
def test_what_plain_xarray_wrote_is_put_right(tmp_path, format, keywords, first):
    dataset = state()[["xtime", "maxLevel"]]
    if keywords:
        NetCDF(first).write(dataset, tmp_path / "a.nc")
    else:
        dataset.to_netcdf(tmp_path / "a.nc", format=first)
    NetCDF(format).write(NetCDF().read(tmp_path / "a.nc", **keywords), tmp_path / "b.nc")
    assert layout(tmp_path / "b.nc") == (
        {"xtime": ("bytes8", {"Time": 2, "StrLen": 64}), "maxLevel": ("int32", {"nCells": 2})},
        ["Time"],
    )
    assert NetCDF().read(tmp_path / "b.nc").identical(dataset)


@in_every_format
def test_the_callers_choices_win_and_its_objects_are_not_changed(tmp_path, format):
    dataset = state()
    encoding = {"xtime": {"char_dim_name": "letters"}, "maxLevel": {"dtype": "int16"}}
    encoding |= {"area": {"_FillValue": -1.0, "zlib": True}, "start": {}}
    before = pickle.dumps((dataset, encoding))
    NetCDF(format).write(dataset, tmp_path / "a.nc", encoding=encoding, unlimited_dims=[])
    variables, unlimited = layout(tmp_path / "a.nc")
    assert variables["xtime"] == ("bytes8", {"Time": 2, "letters": 19})
    assert variables["start"] == ("bytes8", {"StrLen": 64})
    assert (variables["maxLevel"][0], unlimited) == ("int16", [])
    assert NetCDF().read(tmp_path / "a.nc").area.encoding["_FillValue"] == -1.0
    NetCDF(format).write(dataset, tmp_path / "a.nc")
    old, old_encoding = pickle.loads(before)
    assert dataset.identical(old)
    assert (encoding, dataset.encoding, type(dataset.levels)) == (old_encoding, {}, int)
    assert not any(variable.encoding for variable in dataset.variables.values())


@in_every_format
def test_large_integers_are_kept_or_refused(tmp_path, format):
    dataset = xr.Dataset({"id": ("n", [2**53 + 1]), "small": ("n", [1])})
    if format in ("NETCDF4", "NETCDF3_64BIT_DATA"):
        NetCDF(format).write(dataset, tmp_path / "a.nc")
        read = NetCDF().read(tmp_path / "a.nc")
        assert (read.id.item(), read.small.dtype) == (2**53 + 1, "int32")
    else:
        with pytest.raises(Refusal, match="'id' has integers beyond 32 bits"):
            NetCDF(format).write(dataset, tmp_path / "a.nc")


@in_every_format
@pytest.mark.parametrize(
    "dataset",
    [
        xr.Dataset(),
        xr.Dataset({"v": (("x", "Time"), [[1.0, 2.0]])}),
        xr.Dataset({"v": ("Time", [1.0]), "none": ("x", np.zeros(0))}),
        xr.Dataset({"v": (("Time", "x"), np.zeros((0, 2)))}),
        xr.Dataset({"v": ("Time", [True])}, {"Time": np.array(["2000-01-01"], "M8[ns]")}),
        xr.Dataset({"v": ("x", ["", ""])}, attrs={"empty": "", "list": [1, 2], "text": "å"}),
    ],
)
def test_datasets_unlike_those_of_mpas_are_written_too(tmp_path, format, dataset):
    NetCDF(format).write(dataset, tmp_path / "a.nc")
    assert NetCDF().read(tmp_path / "a.nc").identical(dataset)


@pytest.mark.parametrize("name", [None, "x", "v"])
def test_an_array_keeps_its_name(tmp_path, name):
    array = xr.DataArray([1.0], {"x": [2]}, name=name)
    NetCDF("NETCDF3_64BIT").write(array, tmp_path / "a.nc")
    assert xr.load_dataarray(tmp_path / "a.nc").identical(array)


@in_every_format
@pytest.mark.parametrize("dimensions", [("x",), ("Time", "x")])
@pytest.mark.parametrize("in_memory", [True, False])
def test_many_variables_are_not_rewritten(tmp_path, monkeypatch, format, dimensions, in_memory):
    monkeypatch.setattr(classic, "_SMALL", 2**40 if in_memory else 0)
    dataset = xr.Dataset(attrs={"history": "long " * 1000})
    for n in range(40):
        own = dimensions[-1 - n % 2 :]
        dataset[f"v{n}"] = own, np.full((2, 20_000)[-len(own) :], n / 2), {"units": "m" * n}
    before = psutil.Process().io_counters().write_chars
    NetCDF(format).write(dataset, tmp_path / "a.nc")
    assert psutil.Process().io_counters().write_chars - before < 2.5 * dataset.nbytes
    assert NetCDF().read(tmp_path / "a.nc").identical(dataset)
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]
