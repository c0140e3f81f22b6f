"""Making the plan of a run: what is the same whichever program set the directory up."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import digest
from watchbill.base.spelling import suggest

if TYPE_CHECKING:
    from watchbill.base.types import PlanDocument, PythonEntry, SharedEntry, StepEntry, TaskEntry

LOGS = "case_outputs"
_LONGEST_LOG_NAME = 200


class Planner(abc.ABC):
    """`directory` is where the user runs from, and `mode` is "parallel", "serial" or "plan".

    `name` is the suite's, or "task" or "step" in the directory of one of those. `tasks` gives each
    task's steps, as paths by name.
    """

    logs_by_task = (
        False  # whether a parallel run's logs also follow the tasks, as a serial run's do
    )

    def __init__(
        self, directory: str, work_dir: str, mode: str, name: str, tasks: dict[str, dict[str, str]]
    ) -> None:
        self.directory = directory
        self.work_dir = work_dir
        self.mode = mode
        self.name = name
        self.tasks = tasks
        self._logs: dict[str, str] = {}

    @abc.abstractmethod
    def steps_to_run(self, task: str) -> list[str]:
        """The names of the task's steps that run unless the user chooses others."""

    @abc.abstractmethod
    def steps(self, tasks: list[TaskEntry]) -> dict[str, StepEntry]:
        """Each step of these tasks, by path, with its edges and any verdict that still holds."""

    @abc.abstractmethod
    def python(self, steps: Collection[str]) -> PythonEntry: ...

    @abc.abstractmethod
    def settings(self) -> dict[str, str]:
        """The options of [parallel] and [residents]."""

    @abc.abstractmethod
    def provenance(self) -> dict[str, str]: ...

    def shared(self, steps: Collection[StepEntry]) -> list[SharedEntry]:
        return []

    def plan(self, only: list[str] | None, skip: list[str]) -> PlanDocument:
        """`only` and `skip` hold names or paths of steps."""
        tasks = self._choose(set(only or ()), set(skip))
        steps = self.steps(tasks)
        self._give_logs(tasks, steps)
        return {
            "version": 1,
            "suite": self.name,
            "work_dir": self.work_dir,
            "record_dir": self.directory,
            "provenance": self.provenance(),
            "python": self.python(steps),
            "settings": self.settings(),
            "shared": self.shared(steps.values()),
            "tasks": tasks,
            "steps": list(steps.values()),
        }

    def _choose(self, only: set[str], skip: set[str]) -> list[TaskEntry]:
        known = {word for steps in self.tasks.values() for pair in steps.items() for word in pair}
        for word in sorted((only | skip) - known):
            raise Refusal(f"there is no step '{word}' here", suggest(word, known))
        chosen: list[TaskEntry] = []
        for task, steps in self.tasks.items():
            if only or self.name == "step":
                names = [name for name, path in steps.items() if not only or only & {name, path}]
            else:
                names = self.steps_to_run(task)
            paths = [steps[name] for name in names if not skip & {name, steps[name]}]
            if paths or not only:
                chosen.append({"path": task, "steps": paths})
        return chosen

    def _give_logs(self, tasks: list[TaskEntry], steps: dict[str, StepEntry]) -> None:
        by_task = self.logs_by_task or self.mode == "serial"
        for task in tasks:
            if by_task and self.name not in ("task", "step"):
                task["log"] = self._log(task["path"])
            for step in map(steps.__getitem__, task["steps"]):
                if by_task and self.name == "task":
                    step["log"] = f"{self.directory}/{step['name'].replace('/', '_')}.log"
                elif self.mode == "serial":
                    step.setdefault("log", task.get("log"))
                else:
                    step["log"] = self._log(step["path"])

    def _log(self, path: str) -> str:
        name = path.replace("/", "_")
        if len(name.encode()) > _LONGEST_LOG_NAME or self._logs.setdefault(name, path) != path:
            name = f"{name[-50:]}_{digest(path)[:8]}"
        return f"{self.work_dir}/{LOGS}/{name}.log"


def step_names(text: str, task: str, known: Mapping[str, object]) -> list[str]:
    """The names in a `steps_to_run` option. One that has spaces is set off by commas."""
    parts = [part.strip() for part in text.replace("\n", ",").split(",")]
    names = [name for part in parts for name in ([part] if part in known else part.split())]
    for name in names:
        if name not in known:
            raise Refusal(f"task '{task}' has no step '{name}'", suggest(name, known))
    return list(dict.fromkeys(names))


def choose_suite(suite: str | None, known: Collection[str], directory: str) -> str:
    """The suite that the user named, or else the only one."""
    if suite is None and len(known) > 1:
        raise Refusal(f"several suites are set up in {directory}", f"name one: {', '.join(known)}")
    if suite is not None and suite not in known:
        raise Refusal(f"no suite '{suite}' is set up in {directory}", suggest(suite, known))
    return next(iter(known)) if suite is None else suite
