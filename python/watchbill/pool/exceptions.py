"""Pickling an exception of any shape, with its traceback and its causes.

Python's own way calls the constructor with `args`, which is wrong for any class whose constructor
takes something else. So the exception is made without one, and then given each of its fields.
"""

from __future__ import annotations

import contextlib
import types
from typing import Any

from watchbill.pool import pickling

_LINKS = ("__cause__", "__context__", "__traceback__", "__suppress_context__")
_LEFT_BEHIND = {(AttributeError, "obj")}  # which may be anything, of any size


class Unsent:
    """Stands in an exception for a value that could not be pickled, and prints as that did."""

    def __init__(self, value: object) -> None:
        self._repr, self._str = repr(value), str(value)

    def __repr__(self) -> str:
        return self._repr

    def __str__(self) -> str:
        return self._str


def dumps(error: BaseException) -> bytes:
    return pickling.dumps(error, _Pickler)


class _Pickler(pickling.ReturningPickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return _reduce(value)
        if isinstance(value, types.TracebackType):
            from tblib import pickling_support

            return pickling_support.pickle_traceback(value)
        return super().reducer_override(value)


def _reduce(error: BaseException) -> tuple[Any, ...]:
    kind, base = type(error), pickling.native_base(type(error))
    made: Any = _make, (kind, ())
    if isinstance(error, BaseExceptionGroup):
        made = _make, (kind, (error.message, error.exceptions))
    elif base.__module__ != "builtins":  # only it knows what its C code keeps
        made = error.__reduce_ex__(pickling.PROTOCOL)[:2]

    fields = {(BaseException, name): getattr(error, name) for name in _LINKS}
    fields[BaseException, "args"] = tuple(map(_sendable, error.args))
    for owner in kind.__mro__:
        for name, slot in vars(owner).items():
            if isinstance(slot, types.MemberDescriptorType) and (owner, name) not in _LEFT_BEHIND:
                with contextlib.suppress(AttributeError):  # it was never set
                    value = slot.__get__(error)
                    # A built-in exception prints a field that is set to None, but not one unset.
                    if value is not None or owner.__module__ != "builtins":
                        fields.setdefault((owner, name), _sendable(value))  # type: ignore[arg-type]
    attributes = {name: _sendable(value) for name, value in vars(error).items()}
    return *made, (fields, attributes), None, None, _fill


def _sendable(value: object) -> object:
    try:
        if not isinstance(value, BaseException):
            pickling.dump_result(value)
    except Exception:
        return Unsent(value)
    return value


def _make(kind: type, args: tuple[object, ...]) -> Any:
    base: Any = pickling.native_base(kind)
    return base.__new__(kind, *args)


def _fill(error: BaseException, state: tuple[dict[tuple[type, str], Any], dict[str, Any]]) -> None:
    fields, attributes = state
    for (owner, name), value in fields.items():
        with contextlib.suppress(AttributeError):  # it is read-only, and was set as it was made
            vars(owner)[name].__set__(error, value)
    vars(error).update(attributes)
