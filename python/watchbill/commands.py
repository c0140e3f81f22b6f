"""What the commands call. Each runs in a throwaway process, and imports only what it needs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.errors import Refusal
from watchbill.workdir.catalog import Catalog

if TYPE_CHECKING:
    from watchbill.suites.discovery import Source


def import_ahead() -> None:
    """In the command's own process: what set-up, the plan and a resident here would each import."""
    for module in ("watchbill.lifecycle", "watchbill.workdir.plan"):
        importlib.import_module(module)


def load_plan(
    directory: str,
    suite: str | None = None,
    mode: str = "parallel",
    steps: list[str] | None = None,
    skip_steps: list[str] | None = None,
    declared_edges_only: bool = False,
    locked: bool = False,
) -> dict[str, Any]:
    """The plan for the suite, task or step that is set up in `directory`."""
    directory = os.path.realpath(directory)
    if catalog := Catalog.find(directory):
        from watchbill.workdir.plan import Planner, StaleSetUp

        # Planning a run writes in the work directory. The lock lasts as long as this name does.
        _lock = None if mode == "plan" or locked else _core.WorkLock(catalog.work_dir)
        done = set()
        while True:
            try:
                return Planner(catalog, directory, mode).plan(suite, steps, skip_steps or [])
            except StaleSetUp as stale:
                if stale.suite in done:
                    raise
                done.add(stale.suite)
                print(f"note: setting up again, because {stale.cause}", flush=True)
                set_up_again(**catalog.suites[stale.suite]["request"])
                catalog = Catalog.read(catalog.work_dir) or catalog
    from watchbill import polaris

    if not polaris.recognises(directory):
        raise Refusal(
            f"nothing is set up in {directory}",
            "go to a work directory, or make one with 'watchbill setup' or 'watchbill run'",
        )
    return polaris.load_plan(
        directory=directory,
        suite=suite,
        mode=mode,
        steps=steps,
        skip_steps=skip_steps,
        declared_edges_only=declared_edges_only,
    )


def set_up_again(command: str, arguments: list[Any], request: dict[str, Any], cwd: str) -> None:
    """Repeat a set-up, from the directory where it was asked for."""
    if os.path.isdir(cwd):
        os.chdir(cwd)
    commands: dict[str, Callable[..., object]] = {"setup": set_up_tasks, "suite": set_up_suite}
    commands[command](*arguments, request)


def _again(command: str, arguments: list[Any], request: dict[str, Any]) -> dict[str, object]:
    request = {**request, "clean": False}
    return {"command": command, "arguments": arguments, "request": request, "cwd": os.getcwd()}


def observe_set_up(source: Source) -> None:
    """From here on, which leaves out the imports: those are observed where the steps run."""
    from watchbill.observing import calls, journal, places

    steps = (step for task in source.tasks.values() for step in task.steps.values())
    kinds = {type(member) for member in (*source.components, *source.tasks.values(), *steps)}
    places.own_packages.update(kind.__module__.partition(".")[0] for kind in kinds)
    journal.start()
    calls.watch()


def set_up_for_run(
    source: str, work_dir: str, config_file: str | None = None, baseline_dir: str | None = None
) -> dict[str, Any]:
    """Set up every task of the source as the suite "custom"."""
    request = {"work_dir": work_dir, "config_file": config_file, "baseline_dir": baseline_dir}
    return set_up_tasks(source, [], [], [], [], request)


def set_up_tasks(
    source: str | None,
    tasks: list[str],
    numbers: list[str],
    cached: list[str],
    free_running: list[str],
    request: dict[str, Any],
) -> dict[str, Any]:
    from watchbill.suites.discovery import find_source
    from watchbill.suites.request import Request
    from watchbill.suites.selection import choose
    from watchbill.suites.setting_up import SetUp

    if source is None and not tasks and not numbers:
        raise Refusal("no tasks were chosen", "give -t or -n, or name a file to set up all of its")
    again = _again("setup", [source, tasks, numbers, cached, free_running], request)
    checked = Request(**request, again=again)
    catalog = Catalog.to_extend(checked.work_dir)
    found = find_source(source)
    observe_set_up(found)
    return SetUp(found, choose(found, tasks, numbers, cached, free_running), checked, catalog).run()


def set_up_suite(
    source: str | None, component: str, suite: str, request: dict[str, Any]
) -> dict[str, Any]:
    from watchbill.suites.discovery import find_source
    from watchbill.suites.request import Request
    from watchbill.suites.selection import find_suite, read_suite
    from watchbill.suites.setting_up import SetUp

    catalog = Catalog.to_extend(request["work_dir"])
    found = find_source(source)
    file = find_suite(found.component(component), suite)
    stem = os.path.splitext(file)[0]
    config = f"{stem}.cfg" if os.path.exists(f"{stem}.cfg") else None
    again = _again("suite", [source, component, suite], request)
    checked = Request(suite=os.path.basename(stem), suite_config=config, again=again, **request)
    observe_set_up(found)
    return SetUp(found, read_suite(file, found), checked, catalog).run()


def list_tasks(source: str | None, expression: str | None, number: int | None) -> list[Any]:
    import re

    from watchbill.spelling import suggest
    from watchbill.suites.discovery import find_source

    try:
        pattern = re.compile(expression or "")
    except re.error as error:
        raise Refusal(
            f"'{expression}' is not a regular expression: {error}", "write .* for any text"
        ) from None
    tasks = find_source(source).tasks
    rows = [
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


def list_machines(source: str | None) -> list[Any]:
    from watchbill.suites.discovery import find_source
    from watchbill.suites.machines import known_machines

    machines = known_machines(find_source(source, required=False).components)
    return [{"name": name, "files": files} for name, files in machines.items()]


def list_suites(source: str | None) -> list[Any]:
    from watchbill.suites.discovery import find_source
    from watchbill.suites.selection import read_suite, suite_files

    found = find_source(source)
    rows = []
    for component in found.components:
        for name, file in suite_files(component).items():
            row = {"component": component.name, "name": name, "file": file}
            try:
                rows.append({**row, "tasks": [each.task.path for each in read_suite(file, found)]})
            except Refusal as refusal:
                rows.append({**row, "tasks": [], "error": refusal.cause})
    return rows
