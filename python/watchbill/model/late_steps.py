"""Refusing changes to a suite that come after its steps have been settled."""

from __future__ import annotations

import contextlib
import sys
import traceback
import weakref
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.process import place

if TYPE_CHECKING:
    from watchbill.model.component import Component
    from watchbill.model.step import Step
    from watchbill.model.task import Task

_HINT = "add and remove steps in the task's __init__() or configure()"

# A component that a running step makes for itself is no part of the suite.
_made_in_a_run: weakref.WeakValueDictionary[int, Component] = weakref.WeakValueDictionary()


def note_made(component: Component) -> None:
    if _is_running():
        _made_in_a_run[id(component)] = component


def refuse_in_a_run(component: Component, change: str) -> None:
    if _is_running() and id(component) not in _made_in_a_run:
        raise Refusal(
            f"{change} while the suite runs",
            f"{_HINT}; give work that is found only in a run to the pool, in run_with_pool()",
        )


@contextlib.contextmanager
def refused_in_setup(
    tasks: Sequence[Task], placed: Container[str], from_before: Container[str]
) -> Iterator[None]:
    """Surrounds the calls of `setup()`. The containers hold the paths of steps that are set up."""

    def known() -> dict[str, Step]:
        components = dict.fromkeys(task.component for task in tasks)
        return {step.path: step for each in components for step in each.steps.values()}

    before = known()
    yield
    new = [path for path in known() if path not in before and path not in from_before]
    for path in (*(step.path for task in tasks for step in task.steps.values()), *new):
        if path not in placed:
            raise Refusal(f"step '{path}' was added too late to be set up", _HINT)


def _is_running() -> bool:
    """Whether this is a step or a piece at work. Its process may first import the suite again."""
    if not place.spec:
        return False
    frames = traceback.walk_stack(sys._getframe())
    return not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)
