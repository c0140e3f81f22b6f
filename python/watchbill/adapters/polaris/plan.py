"""Turns a Polaris pickle, its config files and its markers into a plan."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import (
    configs,
    declarations,
    edges,
    features,
    machine,
    markers,
    pickles,
    sizes,
)
from watchbill.adapters.polaris.pickles import Payload
from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_bytes
from watchbill.observing.snapshot import users_modules
from watchbill.workdir.completion import Judge, Standing, run_ends
from watchbill.workdir.observed_edges import add_observed_edges
from watchbill.workdir.planner import Planner, step_names

if TYPE_CHECKING:
    from watchbill.base.types import PythonEntry, StepEntry, TaskEntry

# Each step has a process, a directory and a log of its own, and is bound to its cores.
_WAIVED_RULES = ["global_state", "working_directory", "logging", "parallelism"]


class PolarisPlanner(Planner):
    """With `unordered`, the steps of a task wait only for what they declare."""

    logs_by_task = True

    def __init__(self, directory: str, mode: str, suite: str | None, unordered: bool) -> None:
        name = pickles.choose(directory, suite)
        features.require_functions()
        self.file = f"{directory}/{name}.pickle"
        self.suite = loaded = pickles.load(self.file)
        if os.path.realpath(loaded.directory) != os.path.realpath(directory):
            raise Refusal(
                f"{directory} was set up as {loaded.directory}, and its steps would write there",
                "set it up again where it now is",
            )
        for task in loaded.tasks.values():
            for step in task.steps.values():
                features.require_attributes(step)
        work_dir = os.path.realpath(loaded.first.base_work_dir)
        self.unordered = unordered
        self.parallel = machine.describe(loaded, sizes.BOUNDLESS)
        self.judge = Judge(work_dir, {})
        self.run_ends: list[int] = []
        self.configs: dict[str, Any] = {}  # by file
        self.objects: dict[str, edges.PolarisStep] = {}  # by path
        self.standings: dict[str, Standing] = {}
        tasks = {
            path: {name: step.path for name, step in task.steps.items()}
            for path, task in loaded.tasks.items()
        }
        super().__init__(directory, work_dir, mode, name, tasks)

    def config(self, member: Any) -> Any:
        if (file := configs.path_of(member)) not in self.configs:
            self.configs[file] = configs.read(member)
        return self.configs[file]

    def steps_to_run(self, path: str) -> list[str]:
        task = self.suite.tasks[path]
        config = self.config(task)
        if not config.has_option(task.name, "steps_to_run"):
            raise Refusal(
                f"{configs.path_of(task)} has no [{task.name}] steps_to_run",
                f"list there the steps to run, out of: {' '.join(task.steps)}",
            )
        return step_names(config.get(task.name, "steps_to_run"), task.path, task.steps)

    def steps(self, tasks: list[TaskEntry]) -> dict[str, StepEntry]:
        self.run_ends = run_ends(self.work_dir, self.directory, remember=self.mode != "plan")
        homes: dict[str, tuple[str, str]] = {}  # each step's first task, and its name there
        for task in tasks:
            names = {path: name for name, path in self.tasks[task["path"]].items()}
            for path in (path for path in task["steps"] if path not in homes):
                homes[path] = task["path"], names[path]
                self.objects[path] = self.suite.tasks[task["path"]].steps[names[path]]
        # All are judged before any is sized, which changes its attributes.
        self.standings = {path: self.standing(step) for path, step in self.objects.items()}
        entries = {path: self.entry(step, *homes[path]) for path, step in self.objects.items()}

        edges.declare(self.objects, entries)
        finished = {path for path, entry in entries.items() if entry["finished"]}
        free = entries if self.unordered else edges.shown_independent(self.work_dir, self.objects)
        members = [task["steps"] for task in tasks]
        for path, after in edges.task_order(members, finished, free).items():
            entries[path]["after"] = after
        if self.mode != "plan":
            add_observed_edges(self.work_dir, entries, self.standings)
            unobserved = {
                path
                for path, standing in self.standings.items()
                if standing.basis is None and not self.objects[path].cached
            }
            ordered = (each for each in members if not all(path in free for path in each))
            edges.follow_unobserved(ordered, entries, unobserved)
        return entries

    def standing(self, step: Any) -> Standing:
        if not step.cached:
            step.config = self.config(step)
        standing = markers.standing(step, self.judge, reads_data=self.mode != "plan")
        if (
            self.mode != "plan"
            and standing.basis
            and self.judge.changes.is_redeclared(standing.basis)
        ):
            edited = max(os.stat(file).st_mtime_ns for file in declarations.sources_of(step))
            if edited > declarations.set_up_at(step):
                raise Refusal(
                    f"the __init__ or setup of step '{step.path}' has been edited since set-up",
                    "run 'polaris setup' or 'polaris suite' again, so that the edit takes effect",
                )
        return standing

    def entry(self, step: Any, task: str, name: str) -> StepEntry:
        entry = sizes.request(step)
        entry["finished"], entry["rerun_reason"], *_ = self.standings[step.path]
        entry["payload"] = payload = Payload(
            directory=step.work_dir, run_ends=self.run_ends, pickle=self.file, task=task, step=name
        )
        if entry["ntasks"] > 1 and (most := self.max_tasks_per_node()):
            entry["max_tasks_per_node"] = most
        if entry["ntasks"] > 1 and step.baseline_dir and os.path.isdir(step.baseline_dir):
            holders = (each for each in self.suite.tasks.values() if step in each.steps.values())
            payload["baseline_tasks"] = ntasks = sizes.baseline_tasks(step, holders)
            sizes.narrow(entry, ntasks or entry["ntasks"])
        return entry

    def max_tasks_per_node(self) -> int:
        if not (text := self.parallel.get("max_mpi_tasks_per_node") or "0").isdecimal():
            file = configs.path_of(self.suite.first, self.suite.config_file)
            raise Refusal(
                f"{file}: [parallel] max_mpi_tasks_per_node: '{text}' is not a whole number",
                "correct that option",
            )
        return int(text)

    def settings(self) -> dict[str, str]:
        config = machine.read_config(self.suite).combined
        residents = dict(config["residents"]) if config.has_section("residents") else {}
        return {name: text for name, text in {**self.parallel, **residents}.items() if text}

    def python(self, steps: Collection[str]) -> PythonEntry:
        """All of the user's code that the pickle names is imported where that can be observed."""
        packages = {
            "polaris",
            *(type(self.objects[path]).__module__.split(".")[0] for path in steps),
        }
        own = users_modules(named := self.suite.modules)
        modules = [name for name in named if name in own or name.split(".")[0] in packages]
        return {
            "runner": "watchbill.adapters.polaris.runner:run_step",
            "warm": "watchbill.adapters.polaris.runner:warm",
            "observe": True,
            "path": [],
            "imports": [{"module": name, "file": None} for name in ("polaris.run", *modules)],
            "waived_rules": _WAIVED_RULES,
            "ordered_tasks": True,
        }

    def provenance(self) -> dict[str, str]:
        facts = _provenance_of(self.work_dir)
        if baseline := facts.get("baseline_work_directory"):
            theirs = _provenance_of(baseline)
            for name in ("build_directory", "polaris_git_version", "component_git_version"):
                facts[f"baseline_{name}"] = theirs.get(name, "")
        facts["polaris_version"] = features.find("polaris.version:__version__") or "unknown"
        return {name: value for name, value in facts.items() if value}


def _provenance_of(work_dir: str) -> dict[str, str]:
    """The `label: value` lines above the list of tasks, by the names that results use."""
    text = (read_bytes(f"{work_dir}/provenance") or b"").decode(errors="replace")
    lines = (line.partition(": ") for line in text.partition("\ntasks:")[0].splitlines())
    return {label.replace(" ", "_"): value for label, colon, value in lines if colon}
