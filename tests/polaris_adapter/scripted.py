"""Lays out a Polaris work directory whose steps run a line of Python each.

python -c 'from polaris_adapter.scripted import main; main()' DIRECTORY TASKS_JSON PARALLEL
"""

import json
import os
import pickle
import pkgutil
import sys
from pathlib import Path

import polaris
import pyremap.remapper.build_map  # noqa: F401 (as the modules of Polaris's steps do)
from polaris.run import setup_config

CONFIG = """
[io]
format = NETCDF4_CLASSIC
engine = netcdf4
[parallel]
{parallel}
"""


class Scripted(polaris.Step):
    code = ""
    matches_baseline = None

    def run(self, **names):
        exec(self.code, {"self": self, "os": os, "Path": Path, **names})

    def validate_baselines(self):
        if self.matches_baseline is None:
            return super().validate_baselines()
        return True, self.matches_baseline


class Pooled(Scripted):
    def run_with_pool(self, pool):
        self.run(pool=pool)


class HandsOut(Scripted):
    """With later Polaris's way to hand out work."""

    hands_out_work = True

    def run_pieces(self, pieces):
        self.run(pieces=pieces)


class ChecksCF(Scripted):
    """With later Polaris's check of the CF conventions."""

    cf_check = is_compliant = True

    def check_cf(self):
        return True, self.is_compliant


def add_step(component, steps, name, work, config, depends=(), kind="Scripted", **attributes):
    """`kind` is a class of this module, or "module:Class"."""
    step = steps[name] = (globals().get(kind) or pkgutil.resolve_name(kind))(component, name)
    vars(step).update(attributes, work_dir=f"{work}/{step.path}", base_work_dir=work, config=config)
    for other in depends:
        step.dependencies[other] = steps[other]
        steps[other].is_dependency = True
    for files in (step.inputs, step.outputs):
        files[:] = [os.path.abspath(f"{step.work_dir}/{file}") for file in files]


def save(directory, name, contents):
    os.makedirs(directory, exist_ok=True)
    Path(directory, f"{name}.pickle").write_bytes(pickle.dumps(contents, protocol=5))


def main():
    work, described, parallel = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    lists = (f"[{task}]\nsteps_to_run = {' '.join(steps)}\n" for task, steps in described.items())
    os.makedirs(work, exist_ok=True)
    Path(work, "ocean.cfg").write_text(CONFIG.format(parallel=parallel) + "".join(lists))
    Path(work, "provenance").write_text("****\ncompiler: gnu\n\ntasks:\n  path: x\n")
    config = setup_config(work, "ocean.cfg")
    component = polaris.Component("ocean")
    tasks, steps = {}, {}
    for name, members in described.items():
        task = polaris.Task(component, name)
        task.work_dir, task.base_work_dir, task.config = f"{work}/{task.path}", work, config
        tasks[task.path] = task
        for member, attributes in members.items():
            if member not in steps:
                add_step(component, steps, member, work, config, **attributes)
            task.add_step(steps[member])
    for step in steps.values():
        save(step.work_dir, "step", step)
    for path, task in tasks.items():
        contents = {"name": "task", "tasks": {path: task}, "work_dir": task.work_dir}
        save(task.work_dir, "task", contents)
    save(work, "custom", {"name": "custom", "tasks": tasks, "work_dir": work})
