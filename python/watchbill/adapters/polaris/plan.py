"""Turns a Polaris pickle, its config files and its markers into a plan. Writes nothing."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from typing import Any

from watchbill.adapters.polaris import edges, machine, pickles, version
from watchbill.adapters.polaris.markers import stored_verdict
from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_bytes
from watchbill.workdir.plan import LOGS, require_steps, step_names

_BOUNDLESS = {
    **dict.fromkeys(("cores", "nodes", "cores_per_node", "gpus", "gpus_per_node"), sys.maxsize),
    "mpi_allowed": True,
}


def load_plan(
    directory: str,
    suite: str | None = None,
    mode: str = "parallel",
    steps: list[str] | None = None,
    skip_steps: list[str] | None = None,
    declared_edges_only: bool = False,
) -> dict[str, Any]:
    name = pickles.choose(directory, suite)
    version.require_supported()
    file = f"{directory}/{name}.pickle"
    loaded = pickles.load(file)
    if os.path.realpath(loaded.directory) != os.path.realpath(directory):
        raise Refusal(
            f"{directory} was set up as {loaded.directory}, and its steps would write there",
            "set it up again where it now is",
        )
    planner = _Planner(loaded, name, file)
    return planner.plan(mode, planner.choose(steps, skip_steps or []), declared_edges_only)


class _Planner:
    def __init__(self, suite: pickles.Suite, name: str, file: str) -> None:
        self.suite = suite
        self.name = name
        self.file = file
        self.work_dir = os.path.realpath(suite.work_dir)
        self.config = functools.cache(functools.partial(pickles.read_config, suite))
        self.system = machine.describe(suite, _BOUNDLESS)

    def choose(self, only: list[str] | None, skip: list[str]) -> dict[str, list[str]]:
        """The names of the steps to run, by task. The user may give names or paths."""
        words = {
            path: {name: {name, step.path} for name, step in task.steps.items()}
            for path, task in self.suite.tasks.items()
        }
        known = {word for task in words.values() for pair in task.values() for word in pair}
        require_steps([*(only or ()), *skip], known)
        chosen = {}
        for path, task in self.suite.tasks.items():
            if only or self.name == "step":
                names = [name for name in task.steps if not only or words[path][name] & {*only}]
            else:
                names = self.steps_to_run(task)
            if names or not only:
                chosen[path] = [name for name in names if not words[path][name] & {*skip}]
        return chosen

    def steps_to_run(self, task: Any) -> list[str]:
        config = self.config(task.config.filepath)
        if not config.has_option(task.name, "steps_to_run"):
            raise Refusal(
                f"{self.work_dir}/{config.filepath} has no [{task.name}] steps_to_run",
                f"list there the steps to run, out of: {' '.join(task.steps)}",
            )
        return step_names(config.get(task.name, "steps_to_run"), task.path, task.steps)

    def plan(self, mode: str, chosen: dict[str, list[str]], unordered: bool) -> dict[str, Any]:
        steps: dict[str, Any] = {}
        entries: dict[str, dict[str, Any]] = {}
        tasks: list[dict[str, Any]] = []
        for path, names in chosen.items():
            members = self.suite.tasks[path].steps
            log = None if self.name in ("task", "step") else self.log(path)
            tasks.append({"path": path, "steps": [members[n].path for n in names], "log": log})
            for name in names:
                step = members[name]
                if step.path not in steps:
                    steps[step.path] = step
                    entries[step.path] = self.entry(step, path, name)
                    entries[step.path]["log"] = self.step_log(step, mode, log)

        for path, declared in edges.declared(steps).items():
            entries[path].update(declared)
        finished = {path for path, entry in entries.items() if entry["finished"]}
        independent = steps if unordered else edges.shown_independent(self.work_dir, steps)
        order = edges.task_order((task["steps"] for task in tasks), finished, independent)
        for path, after in order.items():
            entries[path]["after"] = after
        return {
            "version": 1,
            "suite": self.name,
            "work_dir": self.work_dir,
            "record_dir": os.path.dirname(self.file),
            "provenance": read_provenance(self.work_dir),
            "python": _python(steps),
            "settings": self.settings(),
            "tasks": tasks,
            "steps": list(entries.values()),
        }

    def entry(self, step: Any, task: str, name: str) -> dict[str, Any]:
        finished, reason = stored_verdict(step)
        return {
            "path": step.path,
            "name": step.name,
            "finished": finished,
            "rerun_reason": reason,
            "payload": {"pickle": self.file, "task": task, "step": name},
            **({} if step.cached else self.resources(step)),
        }

    def resources(self, step: Any) -> dict[str, int]:
        """Steps size themselves from config that may have been edited, so each is asked again."""
        step.config = self.config(step.config.filepath)
        # One that needs its inputs to answer keeps its size from set-up; a fault recurs as it runs.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            step.constrain_resources(_BOUNDLESS)
        ntasks, cpus = step.ntasks or 1, step.cpus_per_task or 1
        min_tasks = min(step.min_tasks or ntasks, ntasks)
        sizes = {
            "ntasks": ntasks,
            "min_tasks": min_tasks,
            "cpus_per_task": cpus,
            "min_cpus_per_task": min(step.min_cpus_per_task or cpus, cpus),
            "threads": step.openmp_threads or 1,
            "gpus": ntasks * step.gpus_per_task,
            "min_gpus": min_tasks * step.gpus_per_task,
        }
        return {field: int(size) for field, size in sizes.items()}

    def log(self, path: str) -> str:
        return f"{self.work_dir}/{LOGS}/{path.replace('/', '_')}.log"

    def step_log(self, step: Any, mode: str, task_log: str | None) -> str | None:
        if self.name == "task":
            return f"{os.path.dirname(self.file)}/{step.name}.log"
        return task_log if mode == "serial" else self.log(step.path)

    def settings(self) -> dict[str, str]:
        config = self.config(self.suite.config_file).combined
        residents = dict(config["residents"]) if config.has_section("residents") else {}
        options = {**self.system.parallel_configs, **residents}
        return {name: text for name, text in options.items() if text}


def _python(steps: dict[str, Any]) -> dict[str, Any]:
    modules = ["polaris.run.serial", *(type(step).__module__ for step in steps.values())]
    return {
        "runner": "watchbill.adapters.polaris.runner:run_step",
        "warm": "watchbill.adapters.polaris.runner:warm",
        "path": [],
        "imports": [{"module": module, "file": None} for module in dict.fromkeys(modules)],
    }


def read_provenance(work_dir: str) -> dict[str, str]:
    """The `label: value` lines above the list of tasks, by the names that results use."""
    text = (read_bytes(f"{work_dir}/provenance") or b"").decode(errors="replace")
    lines = (line.partition(": ") for line in text.partition("\ntasks:")[0].splitlines())
    facts = {label.replace(" ", "_"): value for label, colon, value in lines if colon}
    return {"polaris_version": version.SUPPORTED, **facts}
