"""Turns a Polaris pickle, its config files and its markers into a plan. Writes nothing."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import edges, machine, pickles, version
from watchbill.adapters.polaris.markers import stored_verdict
from watchbill.adapters.polaris.pickles import Payload
from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_bytes
from watchbill.workdir.planner import Planner, step_names

if TYPE_CHECKING:
    from watchbill.base.types import PythonEntry, StepEntry, TaskEntry

_BOUNDLESS = {
    **dict.fromkeys(("cores", "nodes", "cores_per_node", "gpus", "gpus_per_node"), sys.maxsize),
    "mpi_allowed": True,
}


class PolarisPlanner(Planner):
    """With `unordered`, the steps of a task wait only for what they declare."""

    logs_by_task = True

    def __init__(self, directory: str, mode: str, suite: str | None, unordered: bool) -> None:
        name = pickles.choose(directory, suite)
        version.require_supported()
        self.file = f"{directory}/{name}.pickle"
        self.suite = loaded = pickles.load(self.file)
        if os.path.realpath(loaded.directory) != os.path.realpath(directory):
            raise Refusal(
                f"{directory} was set up as {loaded.directory}, and its steps would write there",
                "set it up again where it now is",
            )
        self.unordered = unordered
        self.config = functools.cache(functools.partial(pickles.read_config, loaded))
        self.system = machine.describe(loaded, _BOUNDLESS)
        self.objects: dict[str, edges.PolarisStep] = {}  # by path
        tasks = {
            path: {name: step.path for name, step in task.steps.items()}
            for path, task in loaded.tasks.items()
        }
        super().__init__(directory, os.path.realpath(loaded.work_dir), mode, name, tasks)

    def steps_to_run(self, path: str) -> list[str]:
        task = self.suite.tasks[path]
        config = self.config(task.config.filepath)
        if not config.has_option(task.name, "steps_to_run"):
            raise Refusal(
                f"{self.work_dir}/{config.filepath} has no [{task.name}] steps_to_run",
                f"list there the steps to run, out of: {' '.join(task.steps)}",
            )
        return step_names(config.get(task.name, "steps_to_run"), task.path, task.steps)

    def steps(self, tasks: list[TaskEntry]) -> dict[str, StepEntry]:
        entries: dict[str, StepEntry] = {}
        for task in tasks:
            names = {path: name for name, path in self.tasks[task["path"]].items()}
            for path in (path for path in task["steps"] if path not in entries):
                step = self.objects[path] = self.suite.tasks[task["path"]].steps[names[path]]
                entries[path] = entry = self.entry(step)
                entry["finished"], entry["rerun_reason"] = stored_verdict(step)
                entry["payload"] = Payload(pickle=self.file, task=task["path"], step=names[path])

        edges.declare(self.objects, entries)
        finished = {path for path, entry in entries.items() if entry["finished"]}
        free = entries if self.unordered else edges.shown_independent(self.work_dir, self.objects)
        members = (task["steps"] for task in tasks)
        for path, after in edges.task_order(members, finished, free).items():
            entries[path]["after"] = after
        return entries

    def entry(self, step: Any) -> StepEntry:
        """Steps size themselves from config that may have been edited, so each is asked again."""
        if not step.cached:
            step.config = self.config(step.config.filepath)
            # One that needs its inputs to answer keeps its size from set-up. A fault recurs later.
            with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
                step.constrain_resources(_BOUNDLESS)
        ntasks, cpus = int(step.ntasks or 1), int(step.cpus_per_task or 1)
        min_tasks = min(int(step.min_tasks or ntasks), ntasks)
        return {
            "path": step.path,
            "name": step.name,
            "inputs": [],
            "outputs": [],
            "ntasks": ntasks,
            "min_tasks": min_tasks,
            "cpus_per_task": cpus,
            "min_cpus_per_task": min(int(step.min_cpus_per_task or cpus), cpus),
            "threads": int(step.openmp_threads or 1),
            "gpus": int(ntasks * step.gpus_per_task),
            "min_gpus": int(min_tasks * step.gpus_per_task),
        }

    def settings(self) -> dict[str, str]:
        config = self.config(self.suite.config_file).combined
        residents = dict(config["residents"]) if config.has_section("residents") else {}
        options = {**self.system.parallel_configs, **residents}
        return {name: text for name, text in options.items() if text}

    def python(self, steps: Collection[str]) -> PythonEntry:
        modules = ["polaris.run.serial", *(type(self.objects[path]).__module__ for path in steps)]
        return {
            "runner": "watchbill.adapters.polaris.runner:run_step",
            "warm": "watchbill.adapters.polaris.runner:warm",
            "observe": False,
            "path": [],
            "imports": [{"module": module, "file": None} for module in dict.fromkeys(modules)],
        }

    def provenance(self) -> dict[str, str]:
        """The `label: value` lines above the list of tasks, by the names that results use."""
        text = (read_bytes(f"{self.work_dir}/provenance") or b"").decode(errors="replace")
        lines = (line.partition(": ") for line in text.partition("\ntasks:")[0].splitlines())
        facts = {label.replace(" ", "_"): value for label, colon, value in lines if colon}
        return {"polaris_version": version.SUPPORTED, **facts}
