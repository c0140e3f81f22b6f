"""The plan of a run, made from the catalog without importing any of the users' modules."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Collection
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import digest
from watchbill.base.spelling import suggest
from watchbill.config import Config
from watchbill.observing.basis import Basis
from watchbill.workdir.catalog import Catalog
from watchbill.workdir.completion import MARKER, RUN_FILES, Judge, last_run_ended
from watchbill.workdir.made import Made
from watchbill.workdir.migration import migrate

LOGS = "case_outputs"
_LONGEST_LOG_NAME = 200


def engine_of(config: Config) -> str | None:
    engine = config.get("pool", "engine", fallback="").lower()
    if engine not in ("", "auto", "embedded", "dask"):
        raise config.bad_value("pool", "engine", f"'{engine}' is not auto, embedded or dask")
    return engine if engine in ("embedded", "dask") else None


def step_names(text: str, task: str, known: dict[str, Any]) -> list[str]:
    """The names in a `steps_to_run` option. One that has spaces is set off by commas."""
    parts = [part.strip() for part in text.replace("\n", ",").split(",")]
    names = [name for part in parts for name in ([part] if part in known else part.split())]
    for name in names:
        if name not in known:
            raise Refusal(f"task '{task}' has no step '{name}'", suggest(name, known))
    return list(dict.fromkeys(names))


def require_steps(words: list[str], known: set[str]) -> None:
    """Refuses any of the user's words that is no step's name or path."""
    for word in words:
        if word not in known:
            raise Refusal(f"there is no step '{word}' here", suggest(word, known))


def choose_suite(suite: str | None, known: Collection[str], directory: str) -> str:
    """The suite that the user named, or else the only one."""
    if suite is None and len(known) > 1:
        raise Refusal(f"several suites are set up in {directory}", f"name one: {', '.join(known)}")
    if suite is not None and suite not in known:
        raise Refusal(f"no suite '{suite}' is set up in {directory}", suggest(suite, known))
    return next(iter(known)) if suite is None else suite


class StaleSetUp(Refusal):
    """An option that a step's setup() read has been edited since."""

    def __init__(self, suite: str, step: str, reason: str) -> None:
        super().__init__(f"{reason}, and the setup() of step '{step}' reads it", "set up again")
        self.suite = suite


class Planner:
    def __init__(self, catalog: Catalog, directory: str, mode: str) -> None:
        self.catalog = catalog
        self.directory = directory
        self.mode = mode
        self.judge = Judge(catalog.work_dir, catalog.code)
        self.logs: dict[str, str] = {}
        self.makers: dict[str, str] = {}  # of each file that a step outside the run makes
        self.last_run_ended = last_run_ended(directory)
        self.bases: dict[str, Basis] = {}  # what each step was last seen to use

    def plan(self, suite: str | None, only: list[str] | None, skip: list[str]) -> dict[str, Any]:
        catalog = self.catalog
        here = os.path.relpath(self.directory, catalog.work_dir)
        suite = suite and suite.removesuffix(".pickle")
        if here in catalog.tasks and suite in (None, "task"):
            name, setup = "task", catalog.tasks[here]["suite"]
            tasks = self.chosen_steps([here], only, skip)
        elif here in catalog.steps and suite in (None, "step"):
            if only or skip:
                raise Refusal(
                    "--steps and --skip_steps have nothing to choose from in a step's directory",
                    "use them in the directory of a task or a suite",
                )
            name, setup, tasks = "step", catalog.steps[here]["suite"], {here: [here]}
        else:
            name = setup = self.suite_named(suite, here)
            tasks = self.chosen_steps(catalog.suites[name]["tasks"], only, skip)

        if self.mode != "plan":
            migrate(catalog, catalog.work_dir)
        paths = dict.fromkeys(path for steps in tasks.values() for path in steps)
        self.find_outside_makers(paths)
        steps = {path: self.step(path, paths) for path in paths}
        listed = [{"path": path, "steps": members} for path, members in tasks.items()]
        if self.mode == "serial":
            self.arrange_serially(name, listed, steps)
        else:
            for path, step in steps.items():
                step["log"] = self.log(path)
        if self.mode != "plan":
            os.makedirs(f"{catalog.work_dir}/{LOGS}", exist_ok=True)
            catalog.refresh_code()
            self.add_observed_edges(steps)
            self.claim_records(name, [*listed, *steps.values()])
        shared = dict.fromkeys(key for step in steps.values() for key in step.get("shared", ()))
        first = catalog.tasks.get(here) or catalog.steps.get(here) or catalog.suites[setup]
        return {
            "version": 1,
            "suite": name,
            "work_dir": catalog.work_dir,
            "record_dir": self.directory,
            "provenance": catalog.suites[setup]["provenance"],
            "python": self.python(paths),
            "settings": self.settings(catalog.suites[setup]["config"], first["config"]),
            "shared": [catalog.shared[key] for key in shared],
            "tasks": listed,
            "steps": list(steps.values()),
        }

    def suite_named(self, suite: str | None, here: str) -> str:
        if here != ".":
            raise Refusal(
                f"{self.directory} holds no {f'suite {suite!r}' if suite else 'task or step'}",
                f"run a suite from {self.catalog.work_dir}",
            )
        return choose_suite(suite, self.catalog.suites, self.directory)

    def edited(self, config: str) -> Config | None:
        unchanged = self.judge.config_digest(config) == self.catalog.configs.get(config)
        return None if unchanged else self.judge.config(config)

    def chosen_steps(
        self, paths: list[str], only: list[str] | None, skip: list[str]
    ) -> dict[str, list[str]]:
        tasks = {path: self.catalog.tasks[path] for path in paths}
        known = {word for task in tasks.values() for pair in task["steps"].items() for word in pair}
        require_steps([*(only or ()), *skip], known)
        chosen = {}
        for path, task in tasks.items():
            steps, names = task["steps"], task["steps_to_run"]
            if only:
                names = [name for name in steps if name in only or steps[name] in only]
            elif (config := self.edited(task["config"])) is not None:
                text = config.get(task["name"], "steps_to_run", fallback=task["option"])
                names = names if text == task["option"] else step_names(text, path, steps)
            members = [steps[name] for name in names if not {name, steps[name]} & set(skip)]
            if members or not only:
                chosen[path] = members
        return chosen

    def step(self, path: str, in_run: dict[str, None]) -> dict[str, Any]:
        entry = self.catalog.steps[path]
        directory = f"{self.catalog.work_dir}/{path}"
        step = {"path": path, **entry["plan"]}
        if entry["cached"]:
            return {**step, "finished": {"execution": "pass", "cached": True}}
        for kind in ("needs", "follows"):
            if kind in step:
                step[kind] = [other for other in step[kind] if other in in_run]
        makers = (self.makers.get(file) for file in step["inputs"])
        for other in (*entry["plan"].get("needs", ()), *makers):
            if other is not None and other not in in_run:
                self.require_finished(other, path)
        if "pool" in step:
            step["pool"] = {**step["pool"], "engine": self.engine(entry)}
        if self.mode != "plan" and (
            edit := self.judge.changed_options(entry.get("options", {}), {})
        ):
            raise StaleSetUp(entry["suite"], path, edit)
        step["finished"], step["rerun_reason"], basis = self.judge.standing(directory, entry)
        if basis is not None:
            self.bases[path] = basis
        step["payload"] = {"directory": directory, "last_run_ended": self.last_run_ended}
        if "pool" in step:
            step["payload"]["source"] = self.judge.source_digest(entry["code"])
        return step

    def add_observed_edges(self, steps: dict[str, dict[str, Any]]) -> None:
        """A step that read another's files without declaring them must follow it all the same."""
        if all(step.get("finished") for step in steps.values()):
            return
        makers = {f"{self.catalog.work_dir}/{path}": path for path in steps}
        makers |= {file: path for path, step in steps.items() for file in step["outputs"]}

        @functools.cache
        def maker_of(place: str) -> str | None:
            above = os.path.dirname(place)
            return makers.get(place) or (maker_of(above) if above != place else None)

        shared = {os.path.dirname(file) for file in makers if not maker_of(os.path.dirname(file))}
        for path, basis in self.bases.items():
            found = {maker_of(place) for place in basis.reads.places(shared)} - {None, path}
            steps[path]["read_from"] = sorted(map(str, found))

    def claim_records(self, suite: str, members: list[dict[str, Any]]) -> None:
        """The run's logs, events and results must not take the place of any file of the user's."""
        files = [f"{self.directory}/{suite}{ending}" for ending in RUN_FILES]
        files += filter(None, (member.get("log") for member in members))
        for directory in dict.fromkeys((self.directory, self.catalog.work_dir)):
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
        cached = self.catalog.steps.get(path, {}).get("cached")
        if not cached and not os.path.exists(f"{self.catalog.work_dir}/{path}/{MARKER}"):
            raise Refusal(
                f"step '{wanted_by}' depends on '{path}', which is unfinished and not in this run",
                "run that step first, or add it to this run",
            )

    def engine(self, entry: dict[str, Any]) -> str | None:
        own = engine_of(self.judge.config(entry["config"]))
        return own or engine_of(self.judge.config(self.catalog.suites[entry["suite"]]["config"]))

    def log(self, path: str) -> str:
        name = path.replace("/", "_")
        if len(name.encode()) > _LONGEST_LOG_NAME or self.logs.setdefault(name, path) != path:
            name = f"{name[-50:]}_{digest(path)[:8]}"
        return f"{self.catalog.work_dir}/{LOGS}/{name}.log"

    def arrange_serially(
        self, kind: str, tasks: list[dict[str, Any]], steps: dict[str, dict[str, Any]]
    ) -> None:
        """Give the steps their serial logs, and make a failure end its task."""
        users = Counter(path for task in tasks for path in task["steps"])
        for task in tasks:
            if self.directory == self.catalog.work_dir:
                task["log"] = self.log(task["path"])
            earlier: list[str] = []
            for path in task["steps"]:
                step = steps[path]
                if kind == "task":
                    step["log"] = f"{self.directory}/{step['name'].replace('/', '_')}.log"
                step.setdefault("log", task.get("log"))
                # Another task still wants a shared step, and a gallery outlives failures.
                if users[path] == 1 and not step.get("follows"):
                    step["after"], earlier = earlier, []
                earlier.append(path)

    def python(self, paths: dict[str, None]) -> dict[str, Any]:
        keys = dict.fromkeys(self.catalog.steps[path]["code"] for path in paths)
        code = [self.catalog.code[key] for key in keys]
        modules = {module: file for each in code for module, file in each["imports"].items()}
        return {
            "runner": "watchbill.lifecycle:run_step",
            "warm": "watchbill.lifecycle:warm",
            "observe": True,
            "path": list(dict.fromkeys(entry for each in code for entry in each["path"])),
            "imports": [{"module": module, "file": file} for module, file in modules.items()],
        }

    def settings(self, *paths: str) -> dict[str, str]:
        """From the suite's config, and then whatever the task or step run alone sets otherwise."""
        settings = {}
        for path in dict.fromkeys(paths):
            config = self.judge.config(path)
            for option in ("start_timeout", "heartbeat_timeout"):
                if not config.getfloat("residents", option, fallback=1.0) > 0:
                    raise config.bad_value("residents", option, "it must be above 0")
            for section in filter(config.has_section, ("parallel", "residents")):
                settings.update({name: text for name, text in config.items(section) if text})
        return settings
