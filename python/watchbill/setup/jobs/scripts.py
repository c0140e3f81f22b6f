"""The text of job scripts, and where they go."""

from __future__ import annotations

import functools
import os
import re
import shlex
import sys
from typing import TYPE_CHECKING

from watchbill.config import Config
from watchbill.setup.jobs.options import SYSTEMS, JobOptions
from watchbill.setup.jobs.sizing import Demand, demands_of, nodes_for, uncached
from watchbill.setup.placing import link_unless_replaced, made_in, write_generated
from watchbill.workdir.catalog import Catalog

if TYPE_CHECKING:
    from watchbill.base.types import JobScript

_LOAD_SCRIPT = "load_polaris_env.sh"


def link_load_script(directory: str) -> None:
    if script := os.environ.get("WATCHBILL_LOAD_SCRIPT") or os.environ.get("POLARIS_LOAD_SCRIPT"):
        link_unless_replaced(directory, os.path.abspath(script), f"{directory}/{_LOAD_SCRIPT}")


def write_scripts(config: Config, suite: str, paths: list[str], catalog: Catalog) -> JobScript:
    """For the suite, whose steps to run are `paths`, and for each of its tasks and steps.

    Returns what set-up says of the suite's script. There is none without a batch system.
    """
    system = config.get("parallel", "system", fallback="").lower()
    if system not in SYSTEMS:
        return {"warnings": []}
    options = JobOptions(config, system)
    if not options.per_node["cores"] and not options.nodes:
        return {"warnings": ["no job scripts: they need [parallel] cores_per_node or [job] nodes"]}
    writer = Writer(options, system)

    def demands(paths: list[str]) -> dict[str, Demand]:
        return demands_of(uncached(catalog.steps[path] for path in paths))

    tasks = {path: catalog.tasks[path] for path in catalog.suites[suite]["tasks"]}
    members = {path: [path] for task in tasks.values() for path in task["steps"].values()}
    for path, task in tasks.items():
        members[path] = [task["steps"][name] for name in task["steps_to_run"]]
    for path, steps in members.items():
        writer.write(f"{catalog.work_dir}/{path}/job_script.sh", path, [], demands(steps))
    return writer.write(f"{catalog.work_dir}/job_script.{suite}.sh", suite, [suite], demands(paths))


class Writer:
    def __init__(self, options: JobOptions, system: str) -> None:
        self.options = options
        self.system = system
        self.targets = functools.cache(options.targets)
        minutes, seconds = divmod(options.wall_time, 60)
        self.wall_time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    def write(
        self, file: str, name: str, arguments: list[str], demands: dict[str, Demand]
    ) -> JobScript:
        options, directory = self.options, os.path.dirname(file)
        sizes = nodes_for(demands, options.per_node, options.concurrent)
        targets, nodes, warnings = self.targets(
            options.nodes or sizes[0], options.nodes or sizes[1]
        )
        name = options.name or re.sub(r"[^\w.+-]", "_", f"watchbill_{name}")[:200]
        if self.system == "slurm":
            header = self.slurm_header(name, nodes, targets, demands["gpus"].target > 0)
        else:
            header = self.pbs_header(name, nodes, targets)
        mode = "parallel" if options.concurrent else "serial"
        lines = [
            "#!/bin/bash",
            *header,
            "",
            f"cd {shlex.quote(directory)} || exit 2",
            f"if [ -e {_LOAD_SCRIPT} ]; then source ./{_LOAD_SCRIPT}; fi",
            f"exec {shlex.join([sys.executable, '-P', '-m', 'watchbill', mode, *arguments])}",
        ]
        write_generated(made_in(directory), file, os.fsencode("\n".join(lines) + "\n"))
        submit = "sbatch" if self.system == "slurm" else "qsub"
        return {"file": file, "nodes": nodes, "submit": submit, "warnings": warnings}

    def slurm_header(self, name: str, nodes: int, targets: dict[str, str], gpus: bool) -> list[str]:
        values = {
            "job-name": name,
            "account": self.options.account,
            "nodes": nodes,
            "time": self.wall_time,
            **targets,
            "gpus-per-node": gpus and self.options.per_node["gpus"],
            "output": f"{name}.o%j",
            "open-mode": "append",  # a requeued job has the same number
        }
        flags = [f"--{option}={value}" for option, value in values.items() if value]
        # With --no-kill the job outlives a node, and only what ran there fails.
        return [f"#SBATCH {flag}" for flag in (*flags, "--exclusive", "--mem=0", "--no-kill")]

    def pbs_header(self, name: str, nodes: int, targets: dict[str, str]) -> list[str]:
        values = {
            "-N ": name,
            "-A ": self.options.account,
            "-l select=": ":".join(filter(None, [str(nodes), targets.get("constraint")])),
            "-l place=": "scatter",
            "-l walltime=": self.wall_time,
            "-l filesystems=": self.options.filesystems,
            "-q ": targets.get("queue"),
            "-j ": "oe",
            "-W tolerate_node_failures=": "all",
        }
        return [f"#PBS {flag}{value}" for flag, value in values.items() if value]
