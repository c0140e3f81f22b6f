"""Finds the variables that some code could read, by the names that it mentions.

All of the user's own modules are followed, with their classes. Of an installed library, only the
public variables that hold plain data count, such as a default file format: the rest is often about
the process or the machine, and would be wrong anywhere else.
"""

from __future__ import annotations

import collections
import dis
import enum
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from watchbill.observing.places import is_users_source, library_of
from watchbill.pool.state.variables import DEFAULTS, Variable
from watchbill.pool.witness import ATOMS, codes_in, is_constant

_LOOKUPS = frozenset({"getattr", "vars", "globals", "__dict__", "eval"})  # they take a name as text
# These have their settings carried whole, or are told how many threads to use.
_UNFOLLOWED = frozenset(
    {"numpy", "scipy", "pandas", "xarray", "matplotlib", "dask", "distributed", "numba"}
    | {"cloudpickle", "threadpoolctl", "watchbill"}
)
_HOLDERS = (
    *((kind, "__func__") for kind in (staticmethod, classmethod)),
    *((property, part) for part in ("fget", "fset")),
    *((kind, "func") for kind in (functools.cached_property, functools.partialmethod)),
)
_DEEPEST_PLAIN = 4


def is_users(module: object) -> bool:
    return is_users_source(_file_of(module)) and _name_of(module) != "__main__"


def _is_followed(module: object) -> bool:
    is_library = library_of(_file_of(module)) is not None
    return is_users(module) or (is_library and _name_of(module).split(".")[0] not in _UNFOLLOWED)


def _file_of(module: object) -> str:
    return str(vars(module).get("__file__")) if isinstance(module, types.ModuleType) else ""


def _name_of(module: Any) -> str:
    return str(vars(module).get("__name__"))


def key_of(value: Any) -> object:
    """What two objects share if they lead to the same names, or None if this leads to none."""
    if type(value) is types.FunctionType:
        return value.__code__ if "<" in value.__qualname__ else value
    if isinstance(value, type | types.ModuleType):
        return value
    return key_of(wrapped) if (wrapped := _wrapped_by(value)) is not None else None


def _wrapped_by(value: Any) -> object:
    attributes = getattr(value, "__dict__", None) if callable(value) else None
    return attributes.get("__wrapped__") if type(attributes) is dict else None


class Reach:
    def __init__(self) -> None:
        self.met: set[object] = set()  # each by its `key_of`
        self.assigned: set[Variable] = set()  # by the code itself
        self.modules: dict[str, types.ModuleType] = {}  # all whose variables it might name
        self._waiting: collections.deque[Any] = collections.deque()
        self._variables: set[Variable] = set()
        self._named: dict[str, set[str]] = {}  # by a module's own functions
        self._words: set[str] = set()  # any of which may be looked up in one of `_held`
        self._held: set[str] = set()
        self._imported: set[str] = set()  # inside a function, perhaps

    def meet(self, value: Any) -> None:
        if (key := key_of(value)) is not None and key not in self.met:
            self.met.add(key)
            self._waiting.append(value)

    def variables(self) -> set[Variable]:
        """All that are within reach of what has been met so far."""
        for name in self._imported & sys.modules.keys():
            self.meet(sys.modules[name])
        while True:
            while self._waiting:
                self._variables.update(self._follow(self._waiting[0]))
                self._waiting.popleft()
            for name, module in list(self.modules.items()):
                self._variables.update(self._named_in(name, module))
            if not self._waiting:
                return self._variables

    def _follow(self, value: Any) -> Iterator[Variable]:
        if isinstance(value, types.ModuleType):
            if _is_followed(value) and sys.modules.get(value.__name__) is value:
                self.modules[value.__name__] = value
                self._held.add(value.__name__)
        elif isinstance(value, type):
            yield from self._follow_class(value)
        else:
            self.meet(_wrapped_by(value))
            if type(value) is types.FunctionType:
                yield from self._follow_function(value)
            else:
                self._waiting.append(_wrapped_by(value))

    def _follow_class(self, kind: type) -> Iterator[Variable]:
        for base in kind.__bases__:
            self.meet(base)
        if not is_users(sys.modules.get(kind.__module__)):
            return  # a class that is sent by value shows its members as it is pickled
        has_data = _is_at_home(kind) and not issubclass(kind, enum.Enum)
        for name, member in list(vars(kind).items()):
            is_bookkeeping = name.startswith(("__", "_abc_"))
            if hasattr(type(member), "__get__"):
                for holder, part in _HOLDERS:
                    self.meet(getattr(member, part) if isinstance(member, holder) else None)
                self.meet(member)
                is_bookkeeping = type(member) is not types.FunctionType
            if has_data and not is_bookkeeping:
                yield Variable(kind.__module__, f"{kind.__qualname__}.{name}")

    def _follow_function(self, function: types.FunctionType) -> Iterator[Variable]:
        name = function.__globals__.get("__name__", "")
        module = sys.modules.get(name)
        is_own = module is not None and vars(module) is function.__globals__
        if is_own and name != "__main__" and not _is_followed(module):
            return
        codes = list(codes_in(function.__code__))
        names = {word for code in codes for word in code.co_names}
        self._words |= names
        if any(dis.opmap["IMPORT_NAME"] in code.co_code[::2] for code in codes):
            self._note_imports(names, function.__globals__.get("__package__") or "")
        if module is None or not is_own or name == "__main__":
            return  # it is sent by value, and so shows its globals as it is pickled
        self.modules[name] = module
        self._named.setdefault(name, set()).update(names)
        self.assigned.update(Variable(name, each) for each in _globals_assigned(codes))
        for cell in function.__closure__ or ():
            if cell != types.CellType():
                self.meet(cell.cell_contents)
        if is_users(module) and _is_at_home(function):
            own = [each for each in vars(function) if not each.startswith("__")]
            own += [each for each in DEFAULTS if not _is_fixed(getattr(function, each))]
            yield from (Variable(function.__module__, f"{function.__qualname__}.{n}") for n in own)

    def _note_imports(self, names: set[str], package: str) -> None:
        imported = set(names)
        while package:
            imported.update(f"{package}.{name}" for name in names)
            package = package.rpartition(".")[0]
        self._imported |= imported
        for name in imported & sys.modules.keys():
            self.meet(sys.modules[name])

    def _named_in(self, name: str, module: types.ModuleType) -> Iterator[Variable]:
        known = dict(vars(module))
        own, is_held = self._named.get(name, set()), name in self._held
        words = own | self._words if is_held else own
        takes_text = "globals" in own or "eval" in own or (is_held and words & _LOOKUPS)
        is_whole = is_users(module)
        for each in known if is_whole and takes_text else words & known.keys():
            if each.startswith("__"):
                continue
            self.meet(value := known[each])
            if is_whole or (each[0] != "_" and (_is_plain(value) or _is_users_code(value))):
                yield Variable(name, each)


def is_definition(variable: Variable, value: object) -> bool:
    """Whether the variable holds the function or class that its own `def` or `class` made."""
    return key_of(value) is not None and _home_of(value) == variable


def _home_of(value: object) -> Variable:
    return Variable(getattr(value, "__module__", ""), getattr(value, "__qualname__", ""))


def _is_at_home(value: object) -> bool:
    return _home_of(value).get() is value


def _is_users_code(value: object) -> bool:
    if type(value) is not types.FunctionType:
        return False
    return value.__module__ == "__main__" or is_users(sys.modules.get(value.__module__))


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in ATOMS:
        return True
    if depth == _DEEPEST_PLAIN or type(value) not in (tuple, list, set, frozenset, dict):
        return False
    items = [*value, *value.values()] if type(value) is dict else value
    return all(_is_plain(each, depth + 1) for each in items)


def _is_fixed(defaults: Any) -> bool:
    return all(map(is_constant, defaults.values() if type(defaults) is dict else defaults or ()))


def _globals_assigned(codes: Iterable[types.CodeType]) -> Iterator[str]:
    for code in codes:
        if dis.opmap["STORE_GLOBAL"] in code.co_code[::2]:
            for instruction in dis.get_instructions(code):
                if instruction.opname == "STORE_GLOBAL":
                    yield instruction.argval
