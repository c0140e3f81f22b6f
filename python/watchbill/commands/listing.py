"""`watchbill list`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest
from watchbill.setup.discovery import find_source
from watchbill.setup.machines import known_machines
from watchbill.setup.selection import read_suite, suite_files

if TYPE_CHECKING:
    from watchbill.base.types import MachineRow, SuiteRow, TaskRow


def list_tasks(source: str | None, expression: str | None, number: int | None) -> list[TaskRow]:
    try:
        pattern = re.compile(expression or "")
    except re.error as error:
        raise Refusal(
            f"'{expression}' is not a regular expression: {error}", "write .* for any text"
        ) from None
    tasks = find_source(source).tasks
    rows: list[TaskRow] = [
        {
            "number": index,
            "path": task.path,
            "name": task.name,
            "component": task.component.name,
            "subdir": task.subdir,
            "steps": [{"name": name, "path": step.path} for name, step in task.steps.items()],
        }
        for index, task in enumerate(tasks.values())
        if pattern.match(task.path) and number in (None, index)
    ]
    if not rows and number is not None:
        raise Refusal(f"no task here has the number {number}", f"there are {len(tasks)}, from 0")
    if not rows and expression:
        raise Refusal(f"no task's path starts with '{expression}'", suggest(expression, tasks))
    return rows


def list_machines(source: str | None) -> list[MachineRow]:
    machines = known_machines(find_source(source, required=False).components)
    return [{"name": name, "files": files} for name, files in machines.items()]


def list_suites(source: str | None) -> list[SuiteRow]:
    found = find_source(source)
    rows = []
    for component in found.components:
        for name, file in suite_files(component).items():
            row: SuiteRow = {"component": component.name, "name": name, "file": file, "tasks": []}
            try:
                row["tasks"] = [each.task.path for each in read_suite(file, found)]
            except Refusal as refusal:
                row["error"] = refusal.cause
            rows.append(row)
    return rows
