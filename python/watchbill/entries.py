"""How the C++ core calls into Python."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Callable

from watchbill.errors import Refusal


def locations() -> dict[str, str]:
    return {"executable": sys.executable, "package": os.path.dirname(__file__)}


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
    """The error on one line, then its traceback from the first frame that is the user's."""
    import traceback

    ours = (os.path.dirname(__file__) + os.sep, "<frozen importlib", importlib.__file__)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames or error.__traceback__)
    return f"{type(error).__name__}: {error}\n{''.join(lines).rstrip()}"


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
