"""Calls back between the lines of the user's code, and of no other."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from watchbill.check.origin import UsersCode

# After this many visits a line runs at full speed, so that a hot loop costs nothing.
_VISITS = 4


def follow(users: UsersCode, between: Callable[[FrameType | None], None]) -> None:
    """From now on, call `between` with the frame whose line is to run next or to go on."""
    visits: Counter[tuple[CodeType, int]] = Counter()

    def visit(frame: FrameType, returning: bool) -> bool:
        place = frame.f_code, -frame.f_lasti if returning else frame.f_lineno
        visits[place] += 1
        if visits[place] <= _VISITS:
            between(frame.f_back if returning else frame)
        return visits[place] < _VISITS

    if sys.version_info >= (3, 12):
        monitoring, events = sys.monitoring, sys.monitoring.events
        tool = next(tool for tool in (4, 3, 2) if monitoring.get_tool(tool) is None)

        # Code is marked ahead of time: an event for every call would slow the libraries too.
        def mark(code: CodeType) -> None:
            monitoring.set_local_events(tool, code, events.LINE | events.PY_RETURN)
            for inner in code.co_consts:
                if isinstance(inner, CodeType):
                    mark(inner)

        def on_audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in ("exec", "function.__new__"):  # an import, or a function sent by value
                code = arguments[0]
                if isinstance(code, CodeType) and code.co_filename in users:
                    mark(code)

        def on_line(*_: object) -> object:
            return None if visit(sys._getframe(1), False) else monitoring.DISABLE

        def on_return(*_: object) -> object:
            return None if visit(sys._getframe(1), True) else monitoring.DISABLE

        monitoring.use_tool_id(tool, "watchbill check")
        monitoring.register_callback(tool, events.LINE, on_line)
        monitoring.register_callback(tool, events.PY_RETURN, on_return)
        sys.addaudithook(on_audit)
        for code in users.loaded:
            mark(code)
    else:

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            if event == "call":
                return on_event if frame.f_code.co_filename in users else None
            visit(frame, event == "return")
            return on_event

        threading.settrace(on_event)
        sys.settrace(on_event)
