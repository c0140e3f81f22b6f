"""Proof that pickling a function again would give what it gave before.

A lambda, a closure or a function of `__main__` is sent by value, with all that it refers to.
Workers may keep their copy only while each of those references leads to the same immutable object.
"""

from __future__ import annotations

import functools
import logging
import pathlib
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from watchbill.base.fingerprint import globals_read
from watchbill.pool.pickling import goes_by_name

_IMMUTABLE = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, re.Pattern}
    | {pathlib.PosixPath, pathlib.PurePosixPath, logging.Logger}  # a logger is sent as its name
)
_MOST_LOOKS = 200
_ABSENT = object()


class Witness:
    """The function is unchanged while each of `looks`, when called, returns its twin in `seen`."""

    def __init__(self) -> None:
        self.looks: list[Callable[[], object]] = []
        self.seen: list[object] = []
        self._functions: set[int] = set()

    def vouch_for(self, value: Any) -> bool:
        kind = type(value)
        if kind in _IMMUTABLE or value is _ABSENT or _is_shared(kind):
            return True
        if kind is tuple or kind is frozenset:
            return all(map(self.vouch_for, value))
        if goes_by_name(value):
            return True
        if kind is functools.partial:
            parts = value.func, value.args
            return self.vouch_for(parts) and self._watch_all(value.keywords, vars(value))
        return kind is FunctionType and self._vouch_for_function(value)

    def _vouch_for_function(self, function: FunctionType) -> bool:
        if id(function) in self._functions:
            return True
        self._functions.add(id(function))
        self._look(getattr, function, "__code__")
        keyword_defaults = self._look(getattr, function, "__kwdefaults__")
        known = function.__globals__
        return (
            self._watch(getattr, function, "__defaults__")
            and self._watch_all(vars(function), *([keyword_defaults] if keyword_defaults else []))
            and all(self._watch(_contents, cell) for cell in function.__closure__ or ())
            and all(self._watch(known.get, name, _ABSENT) for name in globals_read(function))
        )

    def _look(self, look: Callable[..., object], *arguments: object) -> Any:
        self.looks.append(functools.partial(look, *arguments))
        self.seen.append(self.looks[-1]())
        return self.seen[-1]

    def _watch(self, look: Callable[..., object], *arguments: object) -> bool:
        return len(self.looks) < _MOST_LOOKS and self.vouch_for(self._look(look, *arguments))

    def _watch_all(self, *tables: dict[str, Any]) -> bool:
        for table in tables:
            self._look(len, table)  # small numbers are each one object
            if not all(self._watch(table.get, name, _ABSENT) for name in table):
                return False
        return True


def witness_of(function: object) -> Witness | None:
    """None if the function refers to something that could change unseen."""
    witness = Witness()
    try:
        return witness if witness.vouch_for(function) else None
    except RecursionError:
        return None


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _is_shared(kind: type) -> bool:
    return kind is getattr(sys.modules.get("watchbill.model.shared"), "Shared", None)
