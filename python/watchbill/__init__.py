"""Run a suite of scientific steps over every node of an HPC allocation."""

from __future__ import annotations

import importlib

# Names are imported on first use, so that commands and residents start quickly.
_HOMES = {
    "Component": "watchbill.model.component",
    "Config": "watchbill.config",
    "ConformanceError": "watchbill.check.conformance",
    "check_task_parallel_safe": "watchbill.check.conformance",
    "register_global_state": "watchbill.check.settings",
    "Step": "watchbill.model.step",
    "Task": "watchbill.model.task",
    "compare_variables": "watchbill.validate",
    "Pool": "watchbill.pool.standalone",
    "WorkerLost": "watchbill.pool.failures",
    "Refusal": "watchbill.base.errors",
    "Shared": "watchbill.model.shared",
    "here": "watchbill.process.place",
    "plot_style": "watchbill.science.plotting",
}

__all__ = [
    "Component",
    "Config",
    "ConformanceError",
    "Pool",
    "Refusal",
    "Shared",
    "Step",
    "Task",
    "WorkerLost",
    "check_task_parallel_safe",
    "compare_variables",
    "here",
    "plot_style",
    "register_global_state",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from watchbill.base.errors import Refusal
    from watchbill.check.conformance import ConformanceError, check_task_parallel_safe
    from watchbill.check.settings import register_global_state
    from watchbill.config import Config
    from watchbill.model.component import Component
    from watchbill.model.shared import Shared
    from watchbill.model.step import Step
    from watchbill.model.task import Task
    from watchbill.pool.failures import WorkerLost
    from watchbill.pool.standalone import Pool
    from watchbill.process.place import here
    from watchbill.science.plotting import plot_style
    from watchbill.validate import compare_variables
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'watchbill' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_HOMES[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
