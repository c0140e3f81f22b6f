"""Setting one step up by itself, as a test of it would."""

from __future__ import annotations

import copy

from watchbill.step import Step
from watchbill.suites.discovery import Source
from watchbill.suites.request import Request
from watchbill.suites.selection import Choice
from watchbill.suites.setting_up import SetUp
from watchbill.task import Task


def set_up_lone_step(step: Step, work_dir: str, config_file: str | None = None) -> Step:
    """Set up a copy of `step`, after the steps that it depends on, as the suite "custom".

    Returns the copy. The step and its component stay as they were.
    """
    component = copy.copy(step.component)
    component.config = step.component.config
    owners = (task for task in step.component.tasks.values() if step in task.steps.values())
    owner = next(owners, None)
    task = Task(component, "lone_step")
    if owner is not None:
        task.config.append(owner.config)
    twin = copy.deepcopy(step, {id(step.component): component})
    waiting, seen = [twin], set()
    while waiting:
        if (each := waiting.pop()).path not in seen:
            seen.add(each.path)
            task.steps = {f"step{len(seen)}": each, **task.steps}
            waiting += each.dependencies.values()
    task.steps_to_run = list(task.steps)
    SetUp(Source([component]), [Choice(task)], Request(work_dir, config_file=config_file)).run()
    return twin
