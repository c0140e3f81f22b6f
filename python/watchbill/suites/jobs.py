"""Job scripts for Slurm and PBS, sized for the steps that they run."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
from dataclasses import dataclass
from typing import Any

from watchbill import _core
from watchbill.config import Config
from watchbill.suites.placing import Placer, link
from watchbill.task import Task
from watchbill.workdir.catalog import Catalog

_DEFAULT = "<<<default>>>"
_LOAD_SCRIPT = "load_polaris_env.sh"

# Each kind of scheduler target, and the option of [parallel] that lists the machine's.
_KINDS = {
    "slurm": {"partition": "partitions", "qos": "qos", "constraint": "constraints"},
    "pbs": {"queue": "queues", "constraint": "constraints"},
}


def is_word(text: str) -> bool:
    return re.fullmatch(r"\w[\w.+-]*", text) is not None


def chosen(config: Config, option: str, section: str = "job") -> str | None:
    """An option that goes in a script's header, unless it is left to the machine."""
    value = config.get(section, option, fallback="")
    if value in ("", _DEFAULT):
        return None
    if not re.fullmatch(r"[\w.+,:&|*@/=()\[\]-]+", value):
        raise config.bad_value(section, option, f"{value!r} cannot go in a job script's header")
    return value


def link_load_script(directory: str) -> None:
    if script := os.environ.get("WATCHBILL_LOAD_SCRIPT") or os.environ.get("POLARIS_LOAD_SCRIPT"):
        link(os.path.abspath(script), f"{directory}/{_LOAD_SCRIPT}")


@dataclass
class Demand:
    """Of one resource: the widest step's target and minimum, and all the steps' minimums."""

    target: int = 0
    minimum: int = 0
    together: int = 0

    def add(self, target: int, minimum: int) -> None:
        self.target, self.minimum = max(self.target, target), max(self.minimum, minimum)
        self.together += minimum


def _demands(steps: list[dict[str, Any]]) -> dict[str, Demand]:
    demands = {name: Demand() for name in ("cores", "gpus", "memory")}
    for step in (entry["plan"] for entry in steps if not entry["cached"]):
        if pool := step.get("pool"):
            each = pool["cores_per_worker"]
            demands["cores"].add(pool["workers"] * each, pool["min_workers"] * each)
        else:
            target = step["ntasks"] * step["cpus_per_task"]
            demands["cores"].add(target, step["min_tasks"] * step["min_cpus_per_task"])
        demands["gpus"].add(step["gpus"], step["min_gpus"])
        memory = step.get("memory_mib", 0)
        demands["memory"].add(memory, step.get("min_memory_mib", memory))
    return demands


def _seconds(config: Config, section: str, option: str) -> int | None:
    if (text := chosen(config, option, section)) is None:
        return None
    if not (found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]?\d):([0-5]?\d)", text)):
        raise config.bad_value(section, option, f"'{text}' is not HH:MM:SS or D-HH:MM:SS")
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


class _Scripts:
    def __init__(self, config: Config, system: str) -> None:
        self.config = config
        self.system = system
        self.concurrent = config.getboolean("job", "concurrent_steps")
        self.wall_time = _seconds(config, "job", "wall_time") or 3600
        self.warnings: dict[str, None] = {}
        self.per_node = {
            "cores": config.getint("parallel", "cores_per_node", fallback=0),
            "gpus": config.getint("parallel", "gpus_per_node", fallback=0),
            "memory": _core.parse_size(config.get("parallel", "memory_per_node", fallback="0")),
        }
        if self.per_node["cores"] < 1:
            problem = "job scripts need cores_per_node beside it"
            raise config.bad_value("parallel", "system", problem)

    def write(self, path: str, name: str, suite: str, steps: list[dict[str, Any]]) -> int:
        """Returns how many nodes it asks for."""
        demands = _demands(steps)
        wanted = least = 1
        for resource, size in self.per_node.items():
            if size:
                demand = demands[resource]
                amount = math.sqrt(demand.target * demand.minimum)
                if self.concurrent and resource != "memory":
                    amount = max(amount, demand.together)
                wanted = max(wanted, math.ceil(amount / size))
                least = max(least, math.ceil(demand.minimum / size))
        if chosen(self.config, "nodes"):
            wanted = least = self.config.getint("job", "nodes")
        targets, nodes = self.targets(wanted, least)
        name = chosen(self.config, "job_name") or re.sub(r"[^\w.+-]", "_", f"watchbill_{name}")
        header = self.slurm_header if self.system == "slurm" else self.pbs_header
        command = [sys.executable, "-P", "-m", "watchbill"]
        command += ["parallel" if self.concurrent else "serial", *filter(None, [suite])]
        lines = [
            "#!/bin/bash",
            *header(name, nodes, targets, uses_gpus=demands["gpus"].target > 0),
            "",
            f"cd {shlex.quote(os.path.dirname(path))} || exit 2",
            f"if [ -e {_LOAD_SCRIPT} ]; then source ./{_LOAD_SCRIPT}; fi",
            f"exec {shlex.join(command)}",
        ]
        Placer(os.path.dirname(path)).write(path, os.fsencode("\n".join(lines) + "\n"))
        return nodes

    def targets(self, wanted: int, least: int) -> tuple[dict[str, str], int]:
        """The partition, QOS and so on, and the nodes that they allow."""
        config, kinds = self.config, _KINDS[self.system]
        offered = {
            kind: config.getlist("parallel", key, fallback=[]) for kind, key in kinds.items()
        }
        target = chosen(config, "scheduler_target")
        home = next((kind for kind in kinds if target in offered[kind]), None)
        if target and home is None:
            self.warn(f"this machine has no partition, QOS or queue '{target}'; using its default")
        picked, nodes = {}, wanted
        for kind, names in offered.items():
            asked = chosen(config, kind) or (target if kind == home else None)
            if asked and names and kind != "constraint":
                problem = self.misfit(kind, asked, least) if asked in names else "is not offered"
                if problem:
                    self.warn(f"the {kind} '{asked}' {problem}; using the machine's default")
                    asked = None
            fitting = [name for name in names if not self.misfit(kind, name, least)]
            if name := asked or next(iter(fitting or names), None):
                picked[kind] = name
                section = f"{kind}.{name}"
                nodes = min(nodes, config.getint(section, "max_nodes", fallback=nodes))
                nodes = max(nodes, config.getint(section, "min_nodes", fallback=1), least)
        return picked, nodes

    def misfit(self, kind: str, name: str, nodes: int) -> str:
        section = f"{kind}.{name}"
        if nodes > (most := self.config.getint(section, "max_nodes", fallback=nodes)):
            return f"allows {most} of the {nodes} nodes needed"
        if self.wall_time > (_seconds(self.config, section, "max_wallclock") or self.wall_time):
            return f"allows a wall time of only {self.config.get(section, 'max_wallclock')}"
        return ""

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def clock(self) -> str:
        return f"{self.wall_time // 3600}:{self.wall_time // 60 % 60:02}:{self.wall_time % 60:02}"

    def slurm_header(
        self, name: str, nodes: int, targets: dict[str, str], uses_gpus: bool
    ) -> list[str]:
        options = {
            "job-name": name,
            "account": chosen(self.config, "account", "parallel"),
            "nodes": nodes,
            "time": self.clock(),
            **targets,
            "gpus-per-node": uses_gpus and self.per_node["gpus"],
            "output": f"{name}.o%j",
        }
        flags = [f"--{option}={value}" for option, value in options.items() if value]
        # With --no-kill the job outlives a node, and only what ran there fails.
        return [f"#SBATCH {flag}" for flag in (*flags, "--exclusive", "--mem=0", "--no-kill")]

    def pbs_header(
        self, name: str, nodes: int, targets: dict[str, str], uses_gpus: bool
    ) -> list[str]:
        select = ":".join(filter(None, [str(nodes), targets.get("constraint")]))
        options = {
            "-N ": name,
            "-A ": chosen(self.config, "account", "parallel"),
            "-l select=": select,
            "-l place=": "scatter:excl",
            "-l walltime=": self.clock(),
            "-l filesystems=": chosen(self.config, "filesystems"),
            "-q ": targets.get("queue"),
            "-j ": "oe",
            "-W tolerate_node_failures=": "all",
        }
        return [f"#PBS {flag}{value}" for flag, value in options.items() if value]


def write_scripts(
    config: Config, suite: str, tasks: list[Task], catalog: Catalog
) -> dict[str, Any]:
    """Write a script for the suite, each task and each step. Returns set-up's summary."""
    to_run = {t.path: [t.steps[name].path for name in t.steps_to_run] for t in tasks}
    paths = dict.fromkeys(path for members in to_run.values() for path in members)
    steps = [catalog.steps[path] for path in paths]
    cores = _demands(steps)["cores"]
    summary = {
        "suite": suite,
        "work_dir": catalog.work_dir,
        "tasks": list(to_run),
        "steps": len(steps),
        "cached": sum(step["cached"] for step in steps),
        "target_cores": cores.target,
        "minimum_cores": cores.minimum,
        "warnings": [],
    }
    system = config.get("parallel", "system", fallback="").lower()
    if system not in _KINDS:
        return summary
    scripts = _Scripts(config, system)
    script = f"{catalog.work_dir}/job_script.{suite}.sh"
    nodes = scripts.write(script, suite, suite, steps)
    warnings = list(scripts.warnings)
    own = {step.path: [step.path] for task in tasks for step in task.steps.values()}
    for path, members in (own | to_run).items():
        entries = [catalog.steps[member] for member in members]
        scripts.write(f"{catalog.work_dir}/{path}/job_script.sh", path, "", entries)
    submit = "sbatch" if system == "slurm" else "qsub"
    return {**summary, "warnings": warnings, "job_script": script, "nodes": nodes, "submit": submit}
