"""Which tasks to set up and which steps to cache: from a suite file or the command line."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, field

from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest
from watchbill.base.text_files import read_text
from watchbill.model.component import Component
from watchbill.model.step import Step
from watchbill.model.task import Task
from watchbill.setup.discovery import Source

ALL = "_all"


@dataclass
class Choice:
    """A task, with the names of steps to cache and never to cache, and where each was asked for."""

    task: Task
    cached: dict[str, str] = field(default_factory=dict)
    free_running: dict[str, str] = field(default_factory=dict)

    def steps(self, names: dict[str, str]) -> list[Step]:
        steps = self.task.steps
        for name, place in names.items():
            if name != ALL and name not in steps:
                raise Refusal(
                    f"{place}: task '{self.task.path}' has no step '{name}'", suggest(name, steps)
                )
        return [step for name, step in steps.items() if name in names or ALL in names]


def settle_caching(choices: list[Choice]) -> None:
    """Free-running wins over a request to cache, which wins over `default_cached`."""
    for choice in choices:
        for step in choice.task.steps.values():
            step.cached = step.cached or step.default_cached
        for step in choice.steps(choice.cached):
            step.cached = True
    for choice in choices:
        asked = choice.task.free_running_steps
        own = [step for step in choice.task.steps.values() if {step.name, step.subdir} & set(asked)]
        for step in (*own, *choice.steps(choice.free_running)):
            step.cached = False


def _task_at(path: str, tasks: dict[str, Task], place: str = "") -> Task:
    if (plain := os.path.normpath(path)) not in tasks:
        raise Refusal(f"{place}there is no task '{path[:200]}'", suggest(plain[:200], tasks))
    return tasks[plain]


def choose(
    source: Source, paths: list[str], numbers: list[str], cached: list[str], free: list[str]
) -> list[Choice]:
    """With neither paths nor numbers, every task."""
    tasks = source.tasks
    if not tasks:
        raise Refusal("there are no tasks to set up", "add one with component.add_task(task)")
    numbered = list(tasks.values())
    choices = {} if paths or numbers else {path: Choice(task) for path, task in tasks.items()}
    for path in paths:
        task = _task_at(path, tasks)
        choices[task.path] = Choice(task)
    for number in numbers:
        if not re.fullmatch("[0-9]{1,9}c?", number) or int(number.rstrip("c")) >= len(numbered):
            raise Refusal(
                f"there is no task number '{number}'",
                f"'watchbill list' numbers them from 0 to {len(numbered) - 1}",
            )
        task = numbered[int(number.rstrip("c"))]
        choices[task.path] = Choice(task, {ALL: "-n"} if number.endswith("c") else {})
    if cached or free:
        if len(choices) != 1:
            raise Refusal("--cached and --free_running take one task", "choose it with -t or -n")
        (choice,) = choices.values()
        choice.cached.update(dict.fromkeys(cached, "--cached"))
        choice.free_running.update(dict.fromkeys(free, "--free_running"))
    return list(choices.values())


def suite_files(component: Component) -> dict[str, str]:
    """By name: in `suites`, `suites/<component>` or `<component>/suites`, the last strongest."""
    home, name = component.directory, component.name
    places = (
        f"{home.removesuffix(f'/{name}').removesuffix('/tasks')}/suites/{name}",
        f"{home}/suites",
        f"{home}/suites/{name}",
        f"{home}/{name}/suites",
    )
    files = (file for place in places for file in glob.glob(f"{glob.escape(place)}/*.txt"))
    return dict(sorted({os.path.basename(file)[: -len(".txt")]: file for file in files}.items()))


def find_suite(component: Component, name: str) -> str:
    files = suite_files(component)
    if name not in files and not os.path.isfile(name):
        raise Refusal(f"component '{component.name}' has no suite '{name}'", suggest(name, files))
    return files.get(name) or os.path.abspath(name)


def read_suite(file: str, source: Source) -> list[Choice]:
    tasks = source.tasks
    choices: dict[str, Choice] = {}
    choice = None
    for number, line in enumerate(read_text(file, "suite file").split("\n"), start=1):
        place = f"{file}, line {number}"
        if not (text := line.partition("#")[0].strip()):
            continue
        if not (cached := re.fullmatch(r"cached\s*(?::(.*))?", text, re.IGNORECASE)):
            task = _task_at(text, tasks, f"{place}: ")
            choice = choices.setdefault(task.path, Choice(task))
            continue
        names = [ALL] if cached[1] is None else cached[1].replace(",", " ").split()
        if choice is None or not names:
            raise Refusal(
                f"{place}: '{text}' names no {'task' if names else 'steps'}",
                "put 'cached' or 'cached: STEP...' below the task that it is for",
            )
        choice.cached.update(dict.fromkeys(names, place))
    if not choices:
        raise Refusal(f"the suite file {file} lists no tasks", "put one task's path on each line")
    return list(choices.values())
