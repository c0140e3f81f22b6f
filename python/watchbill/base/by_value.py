"""A lambda, a closure or a function of the main script is sent with the globals that it reads."""

from __future__ import annotations

from types import FunctionType

from watchbill.base.fingerprint import fingerprint, globals_read

_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}
)


def with_globals(value: object) -> object:
    """A `Fingerprinter`'s stand-in: the same lambda, in a loop over files, differs each time."""
    if not isinstance(value, FunctionType):
        return None
    if value.__module__ != "__main__" and "<" not in value.__qualname__:
        return None
    known = value.__globals__
    read = {name: known[name] for name in globals_read(value.__code__) if name in known}
    return fingerprint(value), read, value.__closure__, value.__defaults__


def with_definitions(value: object) -> object:
    """As `with_globals`, but a class of the main script also counts by all that is in it."""
    if isinstance(value, type) and (value.__module__ == "__main__" or "<" in value.__qualname__):
        members = {name: each for name, each in vars(value).items() if name not in _BOOKKEEPING}
        return value.__qualname__, value.__bases__, members
    if isinstance(value, FunctionType) and (simpler := with_globals(value)) is not None:
        return simpler, value.__kwdefaults__
    return None
