"""The plan for a directory that watchbill set up. It imports none of the user's modules."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, NotRequired, TypedDict

from watchbill.base.errors import Refusal
from watchbill.base.file_names import MARKER, RUN_FILES
from watchbill.config import Config
from watchbill.workdir.catalog import Catalog, StepRecord
from watchbill.workdir.completion import CACHED, Judge, Standing, run_ends
from watchbill.workdir.made import Made
from watchbill.workdir.migration import migrate
from watchbill.workdir.observed_edges import add_observed_edges
from watchbill.workdir.planner import LOGS, Planner, choose_suite, step_names

if TYPE_CHECKING:
    from watchbill.base.types import PlanDocument, PythonEntry, SharedEntry, StepEntry, TaskEntry


class Payload(TypedDict):
    """What the plan hands to a step's lifecycle."""

    directory: str
    run_ends: list[int]
    source: NotRequired[str]  # for a pool step: see `Judge.source_digest`
    rerun: NotRequired[bool]  # the command line adds this for --rerun


class StaleSetUp(Refusal):
    """Something that a step's set-up used has been edited since."""

    def __init__(self, suite: str, cause: str) -> None:
        super().__init__(cause, "set up again")
        self.suite = suite


class CatalogPlanner(Planner):
    def __init__(self, catalog: Catalog, directory: str, mode: str, suite: str | None) -> None:
        self.catalog = catalog
        self.judge = Judge(catalog.work_dir, catalog.code)
        self.run_ends = run_ends(catalog.work_dir, directory, remember=mode != "plan")
        self.makers: dict[str, str] = {}  # of each file that a step outside the run makes
        self.standings: dict[str, Standing] = {}

        here = os.path.relpath(directory, catalog.work_dir)
        suite = suite and suite.removesuffix(".pickle")
        alone = catalog.tasks.get(here) or catalog.steps.get(here)
        if here in catalog.tasks and suite in (None, "task"):
            name, tasks = "task", {here: catalog.tasks[here]["steps"]}
        elif here in catalog.steps and suite in (None, "step"):
            name, tasks = "step", {here: {here: here}}
        elif here == ".":
            name = choose_suite(suite, catalog.suites, directory)
            tasks = {path: catalog.tasks[path]["steps"] for path in catalog.suites[name]["tasks"]}
        else:
            raise Refusal(
                f"{directory} holds no {f'suite {suite!r}' if suite else 'task or step'}",
                f"run a suite from {catalog.work_dir}",
            )
        self.suite = catalog.suites[alone["suite"] if alone else name]
        self.configs = [self.suite["config"], *([alone["config"]] if alone else [])]
        super().__init__(directory, catalog.work_dir, mode, name, tasks)

    def plan(self, only: list[str] | None, skip: list[str]) -> PlanDocument:
        if self.name == "step" and (only or skip):
            raise Refusal(
                "--steps and --skip_steps have nothing to choose from in a step's directory",
                "use them in the directory of a task or a suite",
            )
        if self.mode == "plan":
            return super().plan(only, skip)
        migrate(self.catalog, self.work_dir)
        self.catalog.refresh_code()
        plan = super().plan(only, skip)
        self.claim_records(plan)
        return plan

    def steps_to_run(self, task: str) -> list[str]:
        record = self.catalog.tasks[task]
        file, at_set_up = record["config"], record["option"]
        if self.judge.config_digest(file) != self.catalog.configs.get(file):
            text = self.judge.config(file).get(record["name"], "steps_to_run", fallback=at_set_up)
            if text != at_set_up:
                return step_names(text, task, record["steps"])
        return record["steps_to_run"]

    def steps(self, tasks: list[TaskEntry]) -> dict[str, StepEntry]:
        paths = dict.fromkeys(path for task in tasks for path in task["steps"])
        self.find_outside_makers(paths)
        steps = {path: self.step(path, paths) for path in paths}
        if self.mode == "serial":
            _end_tasks_at_failures(tasks, steps)
        if self.mode != "plan":  # even if all have finished, since --rerun spreads along these
            add_observed_edges(self.work_dir, steps, self.standings)
        return steps

    def step(self, path: str, in_run: Collection[str]) -> StepEntry:
        record = self.catalog.steps[path]
        directory = f"{self.work_dir}/{path}"
        step = record["plan"].copy()
        step["path"] = path
        if record["cached"]:
            step["finished"] = CACHED
            return step
        for other in (*(step.get("needs") or ()), *map(self.makers.get, step["inputs"])):
            if other is not None and other not in in_run:
                self.require_finished(other, path)
        step["needs"] = [other for other in step.get("needs") or () if other in in_run]
        step["follows"] = [other for other in step.get("follows") or () if other in in_run]
        edit = self.mode != "plan" and self.judge.changed_options(record.get("options", {}), {})
        if edit:
            raise StaleSetUp(record["suite"], f"{edit}, and the setup() of step '{path}' reads it")
        self.standings[path] = self.judge.standing(directory, record)
        step["finished"], step["rerun_reason"], basis, *_ = self.standings[path]
        if basis and self.mode != "plan" and self.judge.is_redeclared(basis, record):
            raise StaleSetUp(record["suite"], f"the code that declares step '{path}' changed")
        payload: Payload = {"directory": directory, "run_ends": self.run_ends}
        if pool := step.get("pool"):
            step["pool"] = {**pool, "engine": self.engine(record)}
            payload["source"] = self.judge.source_digest(record["code"])
        step["payload"] = payload
        return step

    def claim_records(self, plan: PlanDocument) -> None:
        """The run's logs, events and results must not take the place of any file of the user's."""
        os.makedirs(f"{self.work_dir}/{LOGS}", exist_ok=True)
        files = [f"{self.directory}/{self.name}{ending}" for ending in RUN_FILES]
        files += (log for task in plan["tasks"] if (log := task.get("log")))
        files += (log for step in plan["steps"] if (log := step.get("log")))
        for directory in dict.fromkeys((self.directory, self.work_dir)):
            with Made(directory) as made:
                for file in files:
                    if os.path.dirname(file) in (directory, f"{directory}/{LOGS}"):
                        made.claim(file)

    def find_outside_makers(self, paths: dict[str, None]) -> None:
        """What such a step left may be half-written, so it must have finished."""
        catalog = self.catalog
        current = (each for task in catalog.tasks.values() for each in task["steps"].values())
        for path in set(current) - paths.keys():
            self.makers.update(dict.fromkeys(catalog.steps[path]["plan"]["outputs"], path))
        for path in paths if self.makers else ():
            for file in catalog.steps[path]["plan"]["outputs"]:
                self.makers.pop(file, None)

    def require_finished(self, path: str, wanted_by: str) -> None:
        is_cached = path in self.catalog.steps and self.catalog.steps[path]["cached"]
        if not is_cached and not os.path.exists(f"{self.work_dir}/{path}/{MARKER}"):
            raise Refusal(
                f"step '{wanted_by}' depends on '{path}', which is unfinished and not in this run",
                "run that step first, or add it to this run",
            )

    def engine(self, record: StepRecord) -> str | None:
        own, suites = record["config"], self.catalog.suites[record["suite"]]["config"]
        return _engine_of(self.judge.config(own)) or _engine_of(self.judge.config(suites))

    def shared(self, steps: Collection[StepEntry]) -> list[SharedEntry]:
        keys = dict.fromkeys(key for step in steps for key in step.get("shared") or ())
        return [self.catalog.shared[key] for key in keys]

    def provenance(self) -> dict[str, str]:
        return self.suite["provenance"]

    def python(self, steps: Collection[str]) -> PythonEntry:
        keys = dict.fromkeys(self.catalog.steps[path]["code"] for path in steps)
        code = [self.catalog.code[key] for key in keys]
        modules = {module: file for each in code for module, file in each["imports"].items()}
        return {
            "runner": "watchbill.lifecycle:run_step",
            "warm": "watchbill.lifecycle:warm",
            "observe": True,
            "path": list(dict.fromkeys(entry for each in code for entry in each["path"])),
            "imports": [{"module": module, "file": file} for module, file in modules.items()],
        }

    def settings(self) -> dict[str, str]:
        """From the suite's config, and then whatever the task or step run alone sets otherwise."""
        settings = {}
        for path in dict.fromkeys(self.configs):
            config = self.judge.config(path)
            for option in ("start_timeout", "heartbeat_timeout"):
                if not config.getfloat("residents", option, fallback=1.0) > 0:
                    raise config.bad_value("residents", option, "it must be above 0")
            for section in filter(config.has_section, ("parallel", "residents")):
                settings.update({name: text for name, text in config.items(section) if text})
        return settings


def _engine_of(config: Config) -> str | None:
    engine = config.get("pool", "engine", fallback="").lower()
    if engine not in ("", "auto", "embedded", "dask"):
        raise config.bad_value("pool", "engine", f"'{engine}' is not auto, embedded or dask")
    return engine if engine in ("embedded", "dask") else None


def _end_tasks_at_failures(tasks: list[TaskEntry], steps: dict[str, StepEntry]) -> None:
    """For a serial run. Another task still wants a shared step, and a gallery outlives failures."""
    users = Counter(path for task in tasks for path in task["steps"])
    for task in tasks:
        earlier: list[str] = []
        for path in task["steps"]:
            if users[path] == 1 and not steps[path].get("follows"):
                steps[path]["after"], earlier = earlier, []
            earlier.append(path)
