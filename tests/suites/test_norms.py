import re
import tracemalloc

import netCDF4
import numpy as np
import pytest
import xarray as xr

import watchbill as wb


@pytest.fixture
def compare(tmp_path):
    def compare(ours, theirs, **limits):
        files = [tmp_path / "ours.nc", tmp_path / "theirs.nc"]
        for file, values in zip(files, (ours, theirs), strict=True):
            dimensions = ("Time", "x")[2 - np.ndim(values) :]
            xr.Dataset({"v": (dimensions, values)}).to_netcdf(file)
        return wb.compare_variables(None, ["v"], *files, **limits)

    return compare


def test_norms_are_unnormalised_and_taken_at_each_time(compare, capsys):
    assert not compare([[1.0, 1.0], [4.0, -3.0]], [[1.0, 1.0], [1.0, 1.0]])
    printed = capsys.readouterr().out
    assert "1:  l1: 7.00000000000000e+00  l2: 5.00000000000000e+00  linf: 4.0000" in printed
    assert not re.search("^0:", printed, re.MULTILINE)
    assert "FAIL" in printed


def test_a_limit_is_inclusive_and_none_turns_it_off(compare):
    assert compare([3.0, 4.0], [0.0, 0.0], l1_norm=None, l2_norm=5.0, linf_norm=4.0)
    assert not compare([3.0, 4.0], [0.0, 0.0], l1_norm=None, l2_norm=4.9, linf_norm=4.0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [([np.nan], [1.0]), ([1.0], [np.inf]), ([np.inf], [-np.inf]), ([np.nan], [np.inf])],
)
def test_a_non_finite_difference_fails_any_limit(compare, ours, theirs):
    assert not compare(ours, theirs, l1_norm=None, l2_norm=1e300, linf_norm=None)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([1e-200], [0.0]),
        (np.array([2**62 + 1]), np.array([2**62])),
        (np.array([-128], "i1"), np.array([127], "i1")),
        (["a"], ["b"]),
        ([1.0, 1.0], [1.0]),
        ([[1.0]], [1.0]),
        (1.0, 2.0),
    ],
)
def test_no_difference_is_rounded_or_broadcast_away(compare, ours, theirs):
    assert not compare(ours, theirs, l1_norm=None, linf_norm=None)


def test_equal_files_pass_with_their_masks(compare):
    assert compare([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.0])


def test_a_missing_file_or_variable_fails(compare, tmp_path, capsys):
    compare([1.0], [1.0])
    ours = tmp_path / "ours.nc"
    (tmp_path / "junk.nc").write_text("junk")
    assert not wb.compare_variables(None, ["w"], ours, tmp_path / "theirs.nc")
    assert not wb.compare_variables(None, ["v"], ours, tmp_path / "none.nc")
    assert not wb.compare_variables(None, ["v"], ours, tmp_path / "junk.nc")
    assert re.search(
        "w is missing.*none.nc is missing.*cannot be read", capsys.readouterr().out, re.S
    )


def test_memory_is_bounded(tmp_path, capsys):
    shape = (1, 4096, 8192)  # 256 MiB in one time slice, nearly all of it left unwritten
    for name, value in (("a.nc", 1.0), ("b.nc", 3.5)):
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            names = [
                file.createDimension(*each) for each in zip(("Time", "y", "x"), shape, strict=True)
            ]
            file.createVariable("v", "f8", names, chunksizes=(1, 64, 8192))[0, -1, -1] = value
    tracemalloc.start()
    assert not wb.compare_variables(None, ["v"], tmp_path / "a.nc", tmp_path / "b.nc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "linf: 2.5000" in capsys.readouterr().out
    assert peak < 64 * 2**20


def saved(path, values, **encoding):
    xr.Dataset({"v": ("n", values)}).to_netcdf(path, encoding={"v": encoding})
    return path


class Renaming(wb.Component):
    def open_model_dataset(self, filename, config=None, **keywords):
        return xr.open_dataset(filename, **keywords).rename(v="w")


class WithoutKeywords(wb.Component):
    def open_model_dataset(self, filename, config):
        return xr.open_dataset(filename)


@pytest.mark.parametrize(
    ("ours", "theirs", "fill", "gap"),
    [
        (np.array([2**53 + 1, -1]), np.array([2**53, -1]), -1, 1),
        (np.array([2**53 + 1, -1]), np.array([2**53 + 1, -1]), -1, 0),
        (np.array([2**53 + 1]), np.array([2.0**53]), None, 1),
        (np.array([2**53 + 3]), np.array([2.0**53]), -1, 3),
        (np.array([2**62 + 1], "i8"), np.array([2**62 + 3], "u8"), None, 2),
        (np.array([2**62 + 1], "i8"), np.array([2**62 + 1], "u8"), 0, 0),
        (np.array([-1], "i8"), np.array([2**64 - 1], "u8"), None, 2**64),
        (np.array([2**64 - 1], "u8"), np.array([2**64 - 4], "u8"), 2**64 - 2, 3),
    ],
)
def test_large_integers_are_compared_exactly(tmp_path, ours, theirs, fill, gap):
    files = (
        saved(tmp_path / "a.nc", ours, _FillValue=fill),
        saved(tmp_path / "b.nc", theirs, _FillValue=fill),
    )
    with xr.open_dataset(files[0]) as first, xr.open_dataset(files[1]) as second:
        for component, name, given in (
            (None, "v", {}),
            (Renaming("ocean"), "w", {}),
            (WithoutKeywords("ocean"), "v", {}),
            (None, "v", {"ds1": first, "ds2": second}),
        ):
            for limit in {gap, gap * 0.9}:
                limits = {"l1_norm": limit, "l2_norm": limit, "linf_norm": limit}
                passed = wb.compare_variables(component, [name], *files, **limits, **given)
                assert passed == (limit == gap)


def test_masked_integers_match_whatever_their_fill_values(tmp_path):
    ours = saved(tmp_path / "a.nc", [2**60, -1], _FillValue=-1)
    assert wb.compare_variables(
        None, "v", ours, saved(tmp_path / "b.nc", [2**60, -9], _FillValue=-9)
    )
    assert not wb.compare_variables(None, "v", ours, saved(tmp_path / "b.nc", [2**60, -1]))


@pytest.mark.parametrize("limit", [0, 5, None])
@pytest.mark.parametrize(
    ("theirs", "encoding", "same"),
    [
        (["día", ""], {}, True),
        (["día", ""], {"dtype": "S1"}, True),
        (np.array(["día".encode(), b""], "S64"), {}, True),
        (["día", "2"], {}, False),
        ([b"\xff", b""], {}, False),
        ([1.0, 2.0], {}, False),
    ],
)
def test_strings_are_judged_by_their_text_alone(tmp_path, theirs, encoding, same, limit):
    files = saved(tmp_path / "a.nc", ["día", ""]), saved(tmp_path / "b.nc", theirs, **encoding)
    limits = {"l1_norm": limit, "l2_norm": limit, "linf_norm": limit}
    assert wb.compare_variables(None, ["v"], *files, **limits) == same
