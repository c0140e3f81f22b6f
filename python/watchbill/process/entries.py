"""How the C++ core calls into Python."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

from watchbill.base.errors import Refusal

if TYPE_CHECKING:
    from watchbill.base.types import EnvironmentChange, Refused

PACKAGE = os.path.dirname(os.path.dirname(__file__))


def find(entry: str) -> Callable[..., object]:
    """The function that "module:function" names."""
    module, _, name = entry.partition(":")
    function: Callable[..., object] = getattr(importlib.import_module(module), name)
    return function


def call(entry: str, keywords: dict[str, object]) -> tuple[object, Refused | None]:
    return attempt(lambda: find(entry)(**keywords))


def attempt(action: Callable[[], object]) -> tuple[object, Refused | None]:
    """The action's value, or else whatever it raised, as a cause and a hint."""
    try:
        return action(), None
    except Refusal as refusal:
        return None, {"type": "Refused", "cause": refusal.cause, "hint": refusal.hint}
    except BaseException as error:
        return None, {"type": "Refused", "cause": describe(error), "hint": ""}
    finally:
        flush_streams()


def describe(error: BaseException) -> str:
    """The error on one line, then its traceback, with our frames only if they raised it."""
    import traceback

    ours = (
        PACKAGE + os.sep,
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


def edit_environment(**change: Unpack[EnvironmentChange]) -> None:
    """A variable with no value is removed."""
    for name, value in change["edits"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def flush_streams() -> None:
    """Forked processes end with _exit, which would lose buffered output."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
