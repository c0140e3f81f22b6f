"""Setting a step up that no command has, as a test of it would."""

from __future__ import annotations

import copy
import os
import sys

from watchbill.model.step import Step
from watchbill.model.task import Task
from watchbill.setup.discovery import Source
from watchbill.setup.request import Request
from watchbill.setup.selection import Choice
from watchbill.setup.setting_up import SetUp, catalog_to_extend


def set_up_lone_step(step: Step, work_dir: str, config_file: str | None = None) -> None:
    """Set up a copy of `step` as the suite "custom", among all the steps whose files it might read.

    Those are its component's, and any that it or they refer to. The originals stay as they were.
    """
    copied: dict[int, object] = {}
    twin = copy.deepcopy(step, copied)
    steps = [each for each in copied.values() if isinstance(each, Step)]
    components = list(dict.fromkeys([twin.component, *(each.component for each in steps)]))
    tasks = [task for component in components for task in component.tasks.values()]
    placed = {task.steps[name].path for task in tasks for name in task.steps_to_run}
    rest = Task(twin.component, "lone_step")
    for owner in [task for task in tasks if twin in task.steps.values()][:1]:
        rest.config.append(owner.config)
    rest.steps = {f"step{n}": each for n, each in enumerate(steps) if each.path not in placed}
    rest.steps_to_run = list(rest.steps)
    source = Source(components, path=[os.path.abspath(entry) for entry in sys.path])
    choices = [Choice(task) for task in (*tasks, rest)]
    request = Request(work_dir, config_file=config_file)
    SetUp(source, choices, request, catalog_to_extend(work_dir)).run()
