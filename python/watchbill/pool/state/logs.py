"""The set-up of `logging`, as a worker can make it again.

A handler that writes to standard output, standard error or a file is made again as such. Any other
is tied to the caller's process, so one on standard error takes its place and no record is lost.
"""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import cloudpickle

from watchbill import _core
from watchbill.pool.state.reach import is_users

_DISABLED = "<disabled>"  # the level given to `logging.disable`, beside the loggers' names
_OURS = ("watchbill.piece", "watchbill.here")


class Handler(NamedTuple):
    target: str  # "stdout", "stderr", a file's absolute path, or the name of any other's class
    level: int
    trimmings: bytes  # its formatter and its filters


class Logger(NamedTuple):
    level: int = logging.NOTSET
    propagate: bool = True
    disabled: bool = False
    handlers: tuple[Handler, ...] = ()
    filters: bytes = b""


def described(witness: _core.Witness) -> dict[str, Any]:
    manager = logging.root.manager
    witness.watch_contents(vars(manager))
    witness.watch_contents(manager.loggerDict)
    found: dict[str, Any] = {_DISABLED: manager.disable}
    for name, logger in _loggers().items():
        for each in (logger, *logger.handlers):
            witness.watch_contents(vars(each))
        # A list takes time to look at, and libraries have loggers by the hundred.
        if (top := sys.modules.get(name.partition(".")[0])) is None or is_users(top):
            witness.watch_contents(logger.handlers)
            witness.watch_contents(logger.filters)
        handlers = tuple(map(_described, logger.handlers))
        filters = _pickled(logger.filters) if logger.filters else b""
        setup = Logger(logger.level, logger.propagate, logger.disabled, handlers, filters)
        if setup != Logger():
            found[name] = setup
    return found


def restore(setups: dict[str, Any], names: Iterable[str]) -> None:
    """Set up those of the named loggers that `setups` describes."""
    for name in setups.keys() & names:
        if name == _DISABLED:
            logging.disable(setups[name])
            continue
        logger, setup = logging.getLogger(name), setups[name]
        if logger.level != setup.level:
            logger.setLevel(setup.level)
        logger.propagate, logger.disabled = setup.propagate, setup.disabled
        if setup.filters:
            logger.filters = cloudpickle.loads(setup.filters)
        _give_handlers(logger, setup.handlers)


def install(setups: dict[str, Any]) -> None:
    restore(setups, setups)
    for name in _installed - setups.keys():
        (logger := logging.getLogger(name)).setLevel(logging.NOTSET)
        logger.propagate, logger.disabled, logger.filters = True, False, []
        _give_handlers(logger, ())
    _installed.clear()
    _installed.update(setups.keys() - {_DISABLED})


_installed: set[str] = set()


def _loggers() -> dict[str, logging.Logger]:
    named = list(logging.root.manager.loggerDict.items())
    ours = {name: each for name, each in named if isinstance(each, logging.Logger)}
    return {"": logging.root, **{name: ours[name] for name in sorted(ours.keys() - {*_OURS})}}


def _target_of(handler: logging.Handler) -> str:
    if isinstance(handler, logging.FileHandler):
        return handler.baseFilename
    if isinstance(handler, logging.NullHandler):
        return "NullHandler"
    stream = getattr(handler, "stream", None)
    for name in ("stdout", "stderr"):
        if stream is not None and stream in (getattr(sys, name), getattr(sys, f"__{name}__")):
            return name
    return type(handler).__name__


def _described(handler: logging.Handler) -> Handler:
    trimmings = _pickled((handler.formatter, handler.filters))
    return Handler(_target_of(handler), handler.level, trimmings)


def _pickled(value: object) -> bytes:
    with contextlib.suppress(Exception):
        return bytes(cloudpickle.dumps(value))
    return b""


def _give_handlers(logger: logging.Logger, wanted: tuple[Handler, ...]) -> None:
    own = {_target_of(each): each for each in logger.handlers}
    handlers: list[logging.Handler] = []
    on_stderr = any(each.target == "stderr" for each in wanted)
    for target, level, trimmings in wanted:
        if target in ("stdout", "stderr"):
            handler: logging.Handler = logging.StreamHandler(getattr(sys, target))
        elif target in own:
            handler = own.pop(target)
        elif target == "NullHandler":
            handler = logging.NullHandler()
        elif target.startswith("/"):
            handler = logging.FileHandler(target, delay=True, errors="backslashreplace")
        elif on_stderr:
            continue
        else:
            handler, on_stderr = logging.StreamHandler(sys.stderr), True
        handler.setLevel(level)
        with contextlib.suppress(Exception):  # a plain line is better than none
            handler.formatter, handler.filters = cloudpickle.loads(trimmings)
        handlers.append(handler)
    logger.handlers = handlers
    for target, handler in own.items():
        if target.startswith("/"):
            handler.close()
