"""A value in sealed memory, whose arrays any process can map without a copy.

The file holds a pickle and its protocol 5 buffers, each aligned, then a table of where they lie,
then the table's length. It lasts no longer than the run that wrote it.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import struct
import sys
from typing import Any

import cloudpickle

from watchbill import _core

_ALIGNMENT = 64
_EXTENT = struct.Struct("QQ")
_COUNT = struct.Struct("Q")


class LazyValue(Exception):
    """The value holds a promise of data in place of the data."""


def split(value: object) -> list[memoryview]:
    """The value's pickle, then its buffers, which still lie in the value's own memory."""
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(value)
    return [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]


def write(descriptor: int, parts: list[memoryview]) -> None:
    table = bytearray()
    _core.reserve_huge_pages(descriptor, sum(part.nbytes for part in parts))
    with open(descriptor, "wb", closefd=False) as file:
        for part in parts:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            table += _EXTENT.pack(file.tell(), part.nbytes)
            file.write(part)
        file.write(table + _COUNT.pack(len(table)))
    _core.seal(descriptor)


def read(descriptor: int) -> Any:
    # Private, because Linux before 6.7 refuses even a read-only shared mapping of a sealed file.
    # The pages are the file's own all the same, since nothing can write to them.
    size = os.fstat(descriptor).st_size
    memory = memoryview(mmap.mmap(descriptor, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ))
    end = size - _COUNT.size
    table = memory[end - _COUNT.unpack(memory[end:])[0] : end]
    stream, *buffers = (memory[at : at + length] for at, length in _EXTENT.iter_unpack(table))
    return pickle.loads(stream, buffers=buffers)


class _Pickler(cloudpickle.Pickler):
    """NumPy's own pickles would give each process a writable copy of any array that is strided,
    masked, or of dates."""

    def reducer_override(self, value: Any) -> Any:
        _refuse_if_lazy(value)
        if numpy := sys.modules.get("numpy"):
            kind = type(value)
            if kind in (numpy.ndarray, numpy.memmap):
                return _reduce_array(numpy, value)
            if kind in (numpy.recarray, numpy.matrix):
                return numpy.ndarray.view, (numpy.asarray(value), value.dtype, kind)
            if (masked := sys.modules.get("numpy.ma")) and kind is masked.MaskedArray:
                return _masked_array, (value.data, value.mask, value.fill_value)
        return super().reducer_override(value)


def _refuse_if_lazy(value: Any) -> None:
    if (backends := sys.modules.get("xarray.backends")) and isinstance(
        value, backends.BackendArray
    ):
        raise LazyValue(f"the unread variable {getattr(value, 'variable_name', 'of a file')}")
    if hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None:
        raise LazyValue(f"an uncomputed {type(value).__name__}")


def _reduce_array(numpy: Any, array: Any) -> tuple[Any, ...]:
    if array.dtype.hasobject or not array.nbytes:
        return _copied_array, numpy.asarray(array).__reduce__()
    order = "F" if array.flags.f_contiguous else "C"
    data = numpy.asarray(array, order=order).ravel(order).view(numpy.uint8)
    return numpy.ndarray, (array.shape, array.dtype, pickle.PickleBuffer(data), 0, None, order)


def _copied_array(make: Any, args: tuple[Any, ...], state: Any) -> Any:
    array = make(*args)
    array.__setstate__(state)
    array.flags.writeable = False
    return array


def _masked_array(data: Any, mask: Any, fill_value: Any) -> Any:
    import numpy.ma

    return numpy.ma.MaskedArray(data, mask, fill_value=fill_value, copy=False)
