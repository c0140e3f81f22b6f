"""Proof that pickling a value again would give what it gave before.

The core's `Witness` looks again, in a few nanoseconds each, at all the references and buffers that
it was shown. This module walks a value to show it those.
"""

from __future__ import annotations

import collections
import datetime
import enum
import functools
import logging
import opcode
import pathlib
import re
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from watchbill import _core
from watchbill.base.fingerprint import globals_read
from watchbill.pool import pickling

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_CONSTANT = (
    *ATOMS,
    *(re.Pattern, pathlib.PurePath, enum.Enum, datetime.date, datetime.time, datetime.timedelta),
    *(types.CodeType, types.MemberDescriptorType, types.GetSetDescriptorType),
    logging.Logger,  # which is sent as its name
)
# Their instances, and those of Python classes built on them, are nothing but references.
_TRANSPARENT = frozenset(
    {object, dict, list, set, tuple, frozenset, collections.deque, collections.defaultdict}
    | {functools.partial, property, staticmethod, classmethod}
    | {types.SimpleNamespace, types.MethodType, types.MappingProxyType}
)
_MOST_OBJECTS = 2000  # beyond which pickling again is about as quick
_STORES = bytes(opcode.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF"))


class Walk:
    """Shows a witness all of a value, and breaks it if something there could change unseen.

    What the pool's initializer made is left out, since that is the worker's to change.
    """

    def __init__(self, value: object) -> None:
        self.witness = _core.Witness()
        self.is_mutable = False  # whether calling the value, or using it, could change it
        try:
            self._walk(value)
        except Exception:  # such as a proxy that answers no question about itself
            self.witness.broken = True
        self.is_mutable |= self.witness.broken

    def _walk(self, value: object) -> None:
        seen: dict[int, object] = {}
        waiting = [value]
        while waiting and not self.witness.broken:
            if id(value := waiting.pop()) not in seen and not is_constant(value):
                seen[id(value)] = value
                waiting += (each for each in self._look_into(value) if type(each) not in ATOMS)
                self.witness.broken |= len(seen) > _MOST_OBJECTS

    def _look_into(self, value: Any) -> Iterable[object]:
        kind, witness = type(value), self.witness
        if kind is tuple or kind is frozenset:
            return list(value)
        if kind is types.FunctionType:
            return self._look_into_function(value)
        if kind is functools.partial:  # whose function is given a copy of its keywords
            keywords = witness.watch_contents(value.keywords)
            return value.func, value.args, *keywords, *witness.watch_contents(vars(value))
        self.is_mutable = True
        if isinstance(value, type):
            members = vars(value)
            witness.watch_result(members.__len__)
            self._watch_items(value, members)
            return *value.__bases__, *(members[name] for name in members if name != "_abc_impl")
        if pickling.native_base(kind) in _TRANSPARENT:
            attributes = [vars(value)] if kind.__dictoffset__ else []
            return kind, *attributes, *witness.watch_contents(value)
        if kind is bytearray or _is_plain_array(value):
            witness.watch_result(functools.partial(getattr, value, "shape", None))
            witness.watch_bytes(value)
        else:
            witness.broken = True
        return ()

    def _look_into_function(self, function: types.FunctionType) -> Iterator[object]:
        known, witness = function.__globals__, self.witness
        self.is_mutable |= bool(vars(function)) or _assigns(function.__code__)
        yield from witness.watch_contents(vars(function))
        witness.watch_contents(function)
        yield function.__defaults__
        yield from witness.watch_contents(function.__kwdefaults__)
        for cell in function.__closure__ or ():
            yield from witness.watch_contents(cell)
        workers_own = pickling.initialized.get(known.get("__name__", ""), ())
        names = [name for name in _globals_read(function.__code__) if name not in workers_own]
        self._watch_items(known, names)
        yield from map(known.get, names)

    def _watch_items(self, owner: object, names: Collection[str]) -> None:
        for name in names:
            self.witness.watch_item(owner, name)


def is_constant(value: object) -> bool:
    if isinstance(value, _CONSTANT) or pickling.is_shared(value):
        return True
    if isinstance(value, type) and pickling.native_base(value) is value:
        return True
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.number | numpy.bool_ | numpy.datetime64 | numpy.dtype):
            return True
        if type(value) is numpy.ndarray:
            return _is_read_only(value)
    return pickling.goes_by_name(value)


def _is_read_only(array: Any) -> bool:
    is_fixed = not array.flags.writeable and not array.dtype.hasobject
    return is_fixed and (type(array.base) is not type(array) or _is_read_only(array.base))


def _is_plain_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    is_array = numpy is not None and type(value) is numpy.ndarray
    return is_array and value.flags.forc and value.dtype.kind in "biufcSU"


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _assigns(code: types.CodeType) -> bool:
    """Whether it may assign to a global, or to a variable of the function that it was made in."""
    stores = _STORES if code.co_freevars else _STORES[:2]
    return any(store in each.co_code[::2] for each in codes_in(code) for store in stores)


_globals_read = functools.lru_cache(1024)(globals_read)
