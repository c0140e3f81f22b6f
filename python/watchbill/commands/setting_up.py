"""`watchbill setup` and `watchbill suite`, and the set-up that `watchbill run` begins with."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.observing import calls, journal, places
from watchbill.setup.discovery import Source, find_source
from watchbill.setup.request import Request
from watchbill.setup.selection import choose, find_suite, read_suite
from watchbill.setup.setting_up import SetUp, catalog_to_extend

if TYPE_CHECKING:
    from watchbill.base.types import SetUpRequest, SetUpSuite, SetUpSummary, SetUpTasks
    from watchbill.workdir.catalog import SetUpCall


def set_up_again(call: SetUpCall) -> None:
    """Repeat a set-up, from the directory where it was asked for, but without cleaning."""
    if os.path.isdir(call["directory"]):
        os.chdir(call["directory"])
    keywords = call["keywords"]
    keywords["request"]["clean"] = False
    set_up_suite(**keywords) if "component" in keywords else set_up_tasks(**keywords)


def observe_set_up(source: Source) -> None:
    """From here on, which leaves out the imports: those are observed where the steps run."""
    steps = (step for task in source.tasks.values() for step in task.steps.values())
    kinds = {type(member) for member in (*source.components, *source.tasks.values(), *steps)}
    places.own_packages.update(kind.__module__.partition(".")[0] for kind in kinds)
    journal.start()
    calls.watch()


def set_up_tasks(
    source: str | None,
    tasks: list[str],
    numbers: list[str],
    cached: list[str],
    free_running: list[str],
    request: SetUpRequest,
) -> SetUpSummary:
    if source is None and not tasks and not numbers:
        raise Refusal("no tasks were chosen", "give -t or -n, or name a file to set up all of its")
    keywords: SetUpTasks = {
        "source": source,
        "tasks": tasks,
        "numbers": numbers,
        "cached": cached,
        "free_running": free_running,
        "request": request,
    }
    checked = Request(**request, again={"directory": os.getcwd(), "keywords": keywords})
    catalog = catalog_to_extend(checked.work_dir)
    found = find_source(source)
    observe_set_up(found)
    return SetUp(found, choose(found, tasks, numbers, cached, free_running), checked, catalog).run()


def set_up_suite(
    source: str | None, component: str, suite: str, request: SetUpRequest
) -> SetUpSummary:
    catalog = catalog_to_extend(request["work_dir"])
    found = find_source(source)
    file = find_suite(found.component(component), suite)
    stem = os.path.splitext(file)[0]
    config = f"{stem}.cfg" if os.path.exists(f"{stem}.cfg") else None
    keywords: SetUpSuite = {
        "source": source,
        "component": component,
        "suite": suite,
        "request": request,
    }
    again: SetUpCall = {"directory": os.getcwd(), "keywords": keywords}
    request["suite"] = os.path.basename(stem)
    checked = Request(suite_config=config, again=again, **request)
    observe_set_up(found)
    return SetUp(found, read_suite(file, found), checked, catalog).run()
