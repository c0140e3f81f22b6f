"""Noting in the journal which of the user's functions run.

Each function reports its first call and is then left alone, so a loop runs at full speed. Python
3.11 cannot do this, and there every function that a step's code mentions counts as having run.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from watchbill.observing import journal
from watchbill.observing.places import is_users_source

monitoring: Any = getattr(sys, "monitoring", None)
tool: int | None = None  # our number with `monitoring`, while calls are watched
# The globals and attributes that each function mentions, by its file and qualified name.
words: dict[tuple[str, str], set[str]] = {}

_FREE_TOOLS = (4, 3)  # the others are set aside for debuggers, coverage and the like


def watch(on_start: Callable[[CodeType, int], object] | None = None) -> None:
    """`on_start` takes the place of `note_call`."""
    global tool
    if monitoring is None:
        return
    if tool is None:
        tool = next((each for each in _FREE_TOOLS if monitoring.get_tool(each) is None), None)
        if tool is None:
            return
        monitoring.use_tool_id(tool, "watchbill")
        monitoring.set_events(tool, monitoring.events.PY_START)
    monitoring.register_callback(tool, monitoring.events.PY_START, on_start or note_call)


def note_again() -> None:
    """Have each function report its next call too."""
    if tool is not None:
        monitoring.restart_events()


def note_call(code: CodeType, _offset: int) -> object:
    if is_users_source(file := code.co_filename):
        if code.co_name == "<module>":
            journal.note("module", file, str(sys._getframe(1).f_globals.get("__name__")))
        else:
            words.setdefault((file, code.co_qualname), set()).update(code.co_names)
            journal.note("ran", file, code.co_qualname, str(code.co_firstlineno))
    return monitoring.DISABLE


# By file: the qualified name and the first line of each function.
Ran = dict[str, list[tuple[str, int]]]


def ran_of(functions: Iterable[CodeType]) -> Ran:
    """In an order that is the same in every process, so that nodes agree on their snapshot."""
    ran: Ran = {}
    for file, line, name in sorted(
        {(f.co_filename, f.co_firstlineno, f.co_qualname) for f in functions}
    ):
        ran.setdefault(file, []).append((name, line))
    return ran


def ran_in(seen: journal.Seen) -> Ran | None:
    """None if calls are not watched."""
    ran: Ran = {}
    for file, name, line in seen.noted("ran"):
        ran.setdefault(file, []).append((name, int(line)))
    return None if tool is None else ran
