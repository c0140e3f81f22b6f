"""Digests of values that are the same in every process.

Pickle bytes will not do: they vary with hash seeds and with which equal objects are one object.
"""

from __future__ import annotations

import dis
import hashlib
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.base.pickling import FIRST_NAMES

_DEEPEST = 200
_PLAIN = frozenset({type(None), bool, int, float, complex, str, type(...), range})
_BUFFERS = (bytes, bytearray, memoryview, pickle.PickleBuffer)


def digest(data: str | bytes | bytearray | memoryview) -> str:
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def fingerprint(value: object) -> str:
    """Hex text that changes when the value does. A function counts by its name and its code."""
    return Fingerprinter().of(value)


def globals_read(code: types.CodeType) -> list[str]:
    def names(code: types.CodeType) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME", "_OR_GLOBALS")):
                yield instruction.argval
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from names(constant)

    return sorted(set(names(code)))


class Fingerprinter:
    """`stand_in` may give a simpler value to count in an object's place, or else None."""

    def __init__(self, stand_in: Callable[[object], object] | None = None) -> None:
        self.modules: set[str] = set()  # that define the classes and functions met
        self.named: set[str] = set()  # the dotted names of those, and of the modules met
        self.words: set[str] = set()  # the globals and attributes that their code mentions
        self._stand_in = stand_in
        self._open: dict[int, int] = {}
        self._done: dict[int, tuple[object, str]] = {}
        self._cycles = 0

    def of(self, value: object) -> str:
        return digest(self._text(value))

    def _text(self, value: object) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        identity = id(value)
        if identity in self._done:
            return self._done[identity][1]
        if identity in self._open:
            self._cycles += 1
            return f"<up {len(self._open) - self._open[identity]}>"
        if len(self._open) >= _DEEPEST:
            raise Refusal(
                f"a value is nested more than {_DEEPEST} deep", "keep it in a file instead"
            )
        cycles = self._cycles
        self._open[identity] = len(self._open)
        try:
            text = self._describe(value)
        finally:
            del self._open[identity]
        if len(text) > 200:
            text = f"<{digest(text)}>"
        if cycles == self._cycles:
            self._done[identity] = (value, text)
        return text

    def _each(self, values: Iterable[object]) -> str:
        return ",".join(map(self._text, values))

    def _describe(self, value: Any) -> str:
        kind = type(value)
        if kind is list or kind is tuple:
            return f"{kind.__name__}({self._each(value)})"
        if kind is dict:
            pairs = [f"{self._text(key)}:{self._text(item)}" for key, item in value.items()]
            return f"dict({','.join(sorted(pairs))})"
        if isinstance(value, set | frozenset):
            return f"set({','.join(sorted(map(self._text, value)))})"
        if kind in _BUFFERS:
            view = memoryview(value)
            return f"bytes({digest(view if view.c_contiguous else view.tobytes())})"
        if self._stand_in and (simpler := self._stand_in(value)) is not None:
            return f"for({self._text(simpler)})"
        if isinstance(value, os.PathLike):
            return f"path({os.fspath(value)!r})"
        if isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
            self.named.add(value.__name__)
            return f"module({value.__name__})"
        if isinstance(value, type | types.FunctionType):
            self.modules.add(value.__module__)
            self.named.add(f"{value.__module__}.{value.__qualname__}")
            body = self._function(value) if kind is types.FunctionType else ""
            if isinstance(value, types.FunctionType) and value.__qualname__ == "<lambda>":
                names = globals_read(value.__code__)
                self.named.update(f"{value.__module__}.{name}" for name in names)
            module = FIRST_NAMES.get(value.__module__, value.__module__)
            return f"{module}:{value.__qualname__}({body})"
        if kind is types.CodeType:
            self.words.update(value.co_names)
            return f"code({self._each((value.co_code, value.co_consts, value.co_names))})"
        return self._reduced(value)

    def _function(self, function: Any) -> str:
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
        module = sys.modules.get(function.__module__)
        # An importable function's closure is a decorator's, and may hold caches and locks.
        if getattr(module, function.__qualname__, None) is not function:
            parts += [cell.cell_contents for cell in function.__closure__ or () if _filled(cell)]
        return self._each(parts)

    def _reduced(self, value: Any) -> str:
        """Any other object counts by the parts that pickling it would keep."""
        import copyreg

        import cloudpickle

        kind = type(value)
        reducer = cloudpickle.Pickler.dispatch_table.get(kind) or copyreg.dispatch_table.get(kind)
        parts = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(parts, str):
            return f"global({parts})"
        maker, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        kept = (maker, arguments, state, list(items or ()), dict(pairs or ()))
        return f"object({self._each(kept)})"


def _filled(cell: types.CellType) -> bool:
    return cell != types.CellType()
