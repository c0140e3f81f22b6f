"""Lets a step or a piece hand its own functions and classes to `multiprocessing`.

That module sends them by name, for its child to import. But a suite file may have a name that
cannot be imported, and the functions of a caller's script reach a worker by value.
"""

from __future__ import annotations

import operator
import sys
import types
from typing import Any

from watchbill.process import importing


def teach_multiprocessing(_module: str = "") -> None:
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.reducer_override = _reduce  # type: ignore[assignment]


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
