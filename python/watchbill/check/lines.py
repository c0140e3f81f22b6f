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

        def on_start(code: CodeType, _offset: int) -> object:
            if code.co_filename in users:
                monitoring.set_local_events(tool, code, events.LINE | events.PY_RETURN)
            return monitoring.DISABLE

        def on_line(*_: object) -> object:
            return None if visit(sys._getframe(1), False) else monitoring.DISABLE

        def on_return(*_: object) -> object:
            return None if visit(sys._getframe(1), True) else monitoring.DISABLE

        monitoring.use_tool_id(tool, "watchbill check")
        monitoring.register_callback(tool, events.PY_START, on_start)
        monitoring.register_callback(tool, events.LINE, on_line)
        monitoring.register_callback(tool, events.PY_RETURN, on_return)
        monitoring.set_events(tool, events.PY_START)
    else:

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            if event == "call":
                return on_event if frame.f_code.co_filename in users else None
            visit(frame, event == "return")
            return on_event

        threading.settrace(on_event)
        sys.settrace(on_event)
