"""Pickling, for whatever the core cannot write as plain data.

A class of the user's script is sent by value. It comes back by name, because cloudpickle would
otherwise write the worker's copy of its attributes over the caller's own.
"""

from __future__ import annotations

import functools
import io
import os
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

PROTOCOL = 5
_SMALLEST_OUT_OF_BAND = 4096

# The pickle in parts, and its out-of-band buffers. Both may be the value's own memory.
Pickled = tuple[list[bytes], list[pickle.PickleBuffer]]

_names: weakref.WeakKeyDictionary[type, bytes] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[bytes, type] = weakref.WeakValueDictionary()
# In a worker: the globals that the initializer set, by the name of the script that holds it.
initialized: dict[str, dict[str, object]] = {}


class _Parts(list[bytes]):
    """A file that keeps what is written to it, so that large `bytes` are not copied."""

    write = list.append


def _dump(make_pickler: Callable[..., pickle.Pickler], value: object) -> Pickled:
    parts = _Parts()
    buffers: list[pickle.PickleBuffer] = []

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALLEST_OUT_OF_BAND:
            return True
        buffers.append(buffer)
        return False

    make_pickler(parts, PROTOCOL, stays_in_band).dump(value)
    return parts, buffers


class Sender:
    """Pickles for a driver. `meet` is shown all the code that is sent.

    `shared` has the keys of the shared inputs that every worker already holds.
    """

    def __init__(self, meet: Callable[[Any], None], shared: Collection[str]) -> None:
        self.meet = meet
        self.shared = shared
        self.classes: set[type] = set()  # kept for as long as they may come back
        self.dump = functools.partial(_dump, functools.partial(_SendingPickler, self))
        self.dumps = functools.partial(dumps, pickler=functools.partial(_SendingPickler, self))


class _SendingPickler(cloudpickle.Pickler):
    def __init__(self, sender: Sender, *args: Any) -> None:
        super().__init__(*args)
        self._sender = sender

    def reducer_override(self, value: Any) -> Any:
        if not callable(value) and type(value) is not types.ModuleType:
            if self._sender.shared and is_shared(value) and value.key in self._sender.shared:
                return value.for_a_worker().__reduce_ex__(PROTOCOL)
            if type(value).__name__ == "CachingFileManager":
                _refuse_if_writing(value)
            return NotImplemented
        self._sender.meet(value)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, args, state, _, _, set_state = reduced
        if not isinstance(value, type):
            return make, args, (set_state, state), None, None, _fill_function
        self._sender.classes.add(value)
        name = _names.setdefault(value, os.urandom(16))
        _classes[name] = value
        return make, args, (set_state, state, name), None, None, _fill_class


def _refuse_if_writing(file: Any) -> None:
    """Outside a Dask client, xarray guards a file with a lock that holds within one process."""
    if any(isinstance(part, str) and part in ("w", "a", "r+") for part in file.__getstate__()):
        raise pickle.PicklingError(
            f"xarray has {file!r} open for writing, and workers that wrote to it at once would "
            "corrupt it; write inside `with pool.dask():`, or call compute() before to_netcdf()"
        )


def _fill_function(function: types.FunctionType, filling: tuple[Any, Any]) -> None:
    set_state, state = filling
    set_state(function, state)
    if initialized:
        function.__globals__.update(initialized.get(function.__globals__.get("__name__", ""), ()))


def _fill_class(kind: type, filling: tuple[Any, Any, bytes]) -> None:
    set_state, state, name = filling
    set_state(kind, state)
    _names[kind], _classes[name] = name, kind


def _class_named(name: bytes) -> type:
    return _classes[name]


class ReturningPickler(cloudpickle.Pickler):
    """Pickles for a worker."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and (name := _names.get(value)):
            return _class_named, (name,)
        return super().reducer_override(value)


dump_result = functools.partial(_dump, ReturningPickler)


def dumps(value: object, pickler: Callable[..., pickle.Pickler] = ReturningPickler) -> bytes:
    file = io.BytesIO()
    pickler(file, PROTOCOL).dump(value)
    return file.getvalue()


def goes_by_name(value: object) -> bool:
    """Whether a function, class or module is pickled as its name, for the worker to import."""
    if isinstance(value, types.FunctionType | type):
        return cloudpickle.Pickler(io.BytesIO()).reducer_override(value) is NotImplemented
    if isinstance(value, types.ModuleType):
        return value.__name__ != "__main__" and b"dynamic_subimport" not in cloudpickle.dumps(value)
    if isinstance(value, types.BuiltinFunctionType):
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    return type(value).__module__ == "numpy" and hasattr(value, "__name__")  # ufuncs and the like


def is_shared(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("watchbill.model.shared"), "Shared", None)


def native_base(kind: type) -> type:
    """The nearest ancestor that is written in C, and so lays out the class's instances."""
    immutable = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
    while not kind.__flags__ & immutable:
        if isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType):
            break
        kind = kind.__base__ or object
    return kind
