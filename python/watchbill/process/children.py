"""Lets a step or a piece use `multiprocessing` as a plain script could.

That module sends functions and classes by name, for its child to import. But a suite file may have
a name that cannot be imported, and the functions of a caller's script reach a worker by value.
"""

from __future__ import annotations

import operator
import os
import sys
import types
from typing import Any

from watchbill.process import importing

_LONGEST_ADDRESS = 107


def teach_multiprocessing(_module: str = "") -> None:
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.reducer_override = _reduce  # type: ignore[assignment]


def shorten_socket_paths(_module: str) -> None:
    """A step's `TMPDIR` can be longer than a socket's address, which older Pythons do not check."""
    connection: Any = sys.modules["multiprocessing.connection"]
    choose = connection.arbitrary_address

    def arbitrary_address(family: str) -> Any:
        address = choose(family)
        if family != "AF_UNIX" or len(os.fsencode(address)) <= _LONGEST_ADDRESS:
            return address
        directory, name = os.path.split(address)
        return f"/proc/{os.getpid()}/fd/{os.open(directory, os.O_PATH)}/{name}"

    connection.arbitrary_address = arbitrary_address


def _reduce(_pickler: object, value: Any) -> Any:
    if not isinstance(value, types.FunctionType | type) or "<" in value.__qualname__:
        return NotImplemented
    module, name = value.__module__, value.__qualname__
    try:
        is_found = operator.attrgetter(name)(sys.modules[module]) is value
    except (AttributeError, KeyError):
        is_found = False
    if is_found and module in importing.files:
        return _from_file, (module, importing.files[module], name)
    if not is_found and module == "__main__":
        import cloudpickle

        return _from_pickle, (cloudpickle.dumps(value),)
    return NotImplemented


def _from_file(module: str, file: str, name: str) -> Any:
    return operator.attrgetter(name)(importing.import_file(module, file))


def _from_pickle(pickled: bytes) -> Any:
    import cloudpickle

    teach_multiprocessing()  # for the way back
    return cloudpickle.loads(pickled)
