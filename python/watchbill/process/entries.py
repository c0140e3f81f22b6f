"""How the C++ core calls into Python."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Callable

from watchbill.base.errors import Refusal

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def locations() -> dict[str, str]:
    return {"executable": sys.executable, "package": _PACKAGE}


def find(entry: str) -> Callable[..., object]:
    """The function that "module:function" names."""
    module, _, name = entry.partition(":")
    function: Callable[..., object] = getattr(importlib.import_module(module), name)
    return function


def call(entry: str, keywords: dict[str, object]) -> dict[str, object]:
    return attempt(lambda: find(entry)(**keywords))


def attempt(action: Callable[[], object]) -> dict[str, object]:
    """The action's value, or whatever it raised as a cause and a hint."""
    try:
        return {"value": action()}
    except Refusal as refusal:
        return {"cause": refusal.cause, "hint": refusal.hint}
    except BaseException as error:
        return {"cause": describe(error), "hint": ""}
    finally:
        flush_streams()


def describe(error: BaseException) -> str:
    """The error on one line, then its traceback, with our frames only if they raised it."""
    import traceback

    ours = (
        _PACKAGE + os.sep,
        "<frozen importlib",
        importlib.__file__,
        contextlib.__file__,
    )
    whole = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = whole
    while link is not None:
        frames = link.stack
        theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
        is_syntax = hasattr(link, "lineno")  # its place is in its message, not in a frame
        if is_syntax or link.__cause__ or (theirs and theirs[-1] is frames[-1]):
            frames[:] = theirs
        elif theirs:
            del frames[: frames.index(theirs[0])]
        link = link.__cause__ or link.__context__
    return f"{type(error).__name__}: {error}\n{''.join(whole.format()).rstrip()}"


def edit_environment(edits: dict[str, str | None]) -> None:
    """A variable with no value is removed."""
    for name, value in edits.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def flush_streams() -> None:
    """Forked processes end with _exit, which would lose buffered output."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
