"""What `Shared.get` gives and refuses, in a process that has to load the value itself."""

import ast
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import xarray as xr

import watchbill as wb

GRID = np.arange(24.0).reshape(4, 6)
ARRAYS = {
    "plain": GRID,
    "fortran": np.asfortranarray(GRID),
    "strided": GRID[::2, ::3],
    "big-endian": GRID.astype(">f4"),
    "dates": np.arange("2001-01", "2002-01", dtype="datetime64[M]"),
    "text": np.array(["ssh", "salinity"]),
    "records": np.rec.fromarrays([[1, 2], [0.5, 1.5]], names="cell,area"),
    "scalar": np.array(3.5),
    "masked": np.ma.masked_greater(GRID, 20),
}


def lies_in_sealed_memory(array):
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "memfd:watchbill" in line]
    return any(int(start, 16) <= array.ctypes.data < int(end, 16) for start, end in spans)


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_are_mapped_without_a_copy_and_cannot_be_written(kind):
    original = ARRAYS[kind]
    array = wb.Shared(lambda: {"field": original}, memory=1).get()["field"]
    assert (type(array), array.dtype) == (type(original), original.dtype)
    assert array.tolist() == original.tolist()
    assert lies_in_sealed_memory(array)
    with pytest.raises(ValueError, match="read-only"):
        array[...] = original
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True


@pytest.mark.parametrize("original", [np.array([{"a": 1}, None]), np.empty((0, 3))])
def test_arrays_with_no_buffer_to_map_are_read_only_too(original):
    array = wb.Shared(lambda: original, memory=1).get()
    assert (array.shape, array.tolist()) == (original.shape, original.tolist())
    assert not array.flags.writeable


@pytest.fixture
def dataset_file(tmp_path):
    times = np.arange("2001-01-01", "2001-01-05", dtype="datetime64[D]").astype("datetime64[ns]")
    xr.Dataset({"ssh": (("time", "cell"), GRID)}, {"time": times}).to_netcdf(tmp_path / "ssh.nc")
    return tmp_path / "ssh.nc"


def test_a_loaded_dataset_is_shared(dataset_file):
    dataset = wb.Shared(xr.load_dataset, dataset_file, memory=1).get()
    xr.testing.assert_identical(dataset, xr.load_dataset(dataset_file))
    assert lies_in_sealed_memory(dataset.ssh.values)


@pytest.mark.parametrize(
    "keywords, named", [({}, "the unread variable ssh"), ({"chunks": {}}, "an uncomputed")]
)
def test_a_lazy_dataset_is_refused(dataset_file, keywords, named):
    shared = wb.Shared(lambda: [xr.open_dataset(dataset_file, **keywords)], memory=1)
    with pytest.raises(wb.Refusal, match=f"is lazy: it holds {named}"):
        shared.get()


def test_a_value_may_be_as_large_as_declared_and_no_larger():
    assert wb.Shared(np.zeros, 8 << 20, "u1", memory="8MiB").get().nbytes == 8 << 20
    with pytest.raises(wb.Refusal, match=r"zeros\(.*takes 12 MiB, but declares 8 MiB"):
        wb.Shared(np.zeros, 12_000_000, "u1", memory="8MiB").get()


def test_what_cannot_travel_is_refused_with_the_cause():
    with pytest.raises(wb.Refusal, match="needs a function that loads the value"):
        wb.Shared(GRID, memory=1)
    with pytest.raises(wb.Refusal, match=r"cannot be sent to other nodes.*lock"):
        wb.Shared(len, threading.Lock(), memory=1)
    with pytest.raises(wb.Refusal, match=r"cannot be shared.*lock"):
        wb.Shared(lambda: threading.Lock(), memory=1).get()
    with pytest.raises(wb.Refusal, match="plenty"):
        wb.Shared(list, memory="plenty")


def test_a_value_is_loaded_once_and_never_travels():
    shared = wb.Shared(os.urandom, 1 << 20, memory=2)
    value = shared.get()
    sent = pickle.dumps(shared)
    assert len(sent) < 1000
    assert pickle.loads(sent).get() is value


def test_declaring_it_again_reads_a_changed_file(tmp_path):
    file = tmp_path / "levels.txt"
    for text in ("60", "80"):
        file.write_text(text)
        assert wb.Shared(file.read_text, memory=1).get() == text


def test_keys_follow_the_globals_that_a_loader_reads_and_not_the_process():
    script = """
import watchbill as wb
inputs = []
for names in [{"ssh", "sst", "sss"}, {"mld"}]:
    inputs.append(wb.Shared(lambda: sorted(names), memory=1))
print([(shared.key, shared.get()) for shared in inputs])
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    )
    assert first == second
    assert [value for _, value in ast.literal_eval(first)] == [["ssh", "sss", "sst"], ["mld"]]
