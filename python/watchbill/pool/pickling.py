"""Pickling, for whatever the core cannot write as plain data."""

from __future__ import annotations

import io
import pickle
import types
from typing import Any

import cloudpickle

_PROTOCOL = 5
_SMALLEST_OUT_OF_BAND = 4096


class _Parts(list[bytes]):
    """A file that keeps what is written to it, so that large `bytes` are not copied."""

    write = list.append


def dump(value: object) -> tuple[list[bytes], list[pickle.PickleBuffer]]:
    """The pickle in parts, and its out-of-band buffers. Both may be the value's own memory."""
    parts = _Parts()
    buffers: list[pickle.PickleBuffer] = []

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALLEST_OUT_OF_BAND:
            return True
        buffers.append(buffer)
        return False

    cloudpickle.Pickler(parts, _PROTOCOL, stays_in_band).dump(value)
    return parts, buffers


def load(data: Any, buffers: list[Any]) -> Any:
    return pickle.loads(data, buffers=buffers)


class _ExceptionPickler(cloudpickle.Pickler):
    """Keeps tracebacks and causes, and copes with constructors that take other arguments."""

    def reducer_override(self, value: object) -> Any:
        from tblib import pickling_support

        if isinstance(value, BaseException):
            if not isinstance(type(value).__init__, types.WrapperDescriptorType):
                return pickling_support.pickle_exception(value)
            # tblib would skip the constructor, which here sets fields such as SystemExit's code.
            reduced: Any = value.__reduce_ex__(_PROTOCOL)
            make, args, *state = reduced
            chain = value.__cause__, value.__traceback__, value.__context__
            facts = make, args, *chain, value.__suppress_context__
            return pickling_support.unpickle_exception, facts, *state
        if isinstance(value, types.TracebackType):
            return pickling_support.pickle_traceback(value)
        return super().reducer_override(value)


def dump_exception(error: BaseException) -> bytes:
    file = io.BytesIO()
    _ExceptionPickler(file, _PROTOCOL).dump(error)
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
