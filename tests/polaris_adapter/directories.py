"""Polaris work directories for tests, on Polaris itself if it is installed."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import WATCHBILL

HERE = Path(__file__).parent
HAVE_POLARIS = all(map(importlib.util.find_spec, ("polaris", "mpas_tools")))
MARKER = "polaris_step_complete.log"
ONE_NODE = "system = single_node\ncores_per_node = 4"
PRETEND = ("--local-nodes", "2", "--cores-per-node", "2")


class Directory:
    """`tasks` maps each task's name to its steps, and each step's name to its attributes."""

    def __init__(self, parent, tasks, parallel=ONE_NODE):
        self.work = parent / "work"
        path = [HERE.parent, *([] if HAVE_POLARIS else [HERE / "stand_in"])]
        path += filter(None, [os.environ.get("PYTHONPATH")])
        self.environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
        script = "from polaris_adapter.scripted import main; main()"
        self.call([sys.executable, "-c", script, self.work, json.dumps(tasks), parallel], parent)

    def call(self, command, directory=None, status=0):
        done = subprocess.run(
            [str(word) for word in command],
            cwd=directory or self.work,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def watchbill(self, *arguments, **keywords):
        return self.call([*WATCHBILL, *arguments], **keywords)

    def plan(self, **keywords):
        script = (
            "import json, os; from watchbill.commands.planning import load_plan; "
            f"print(json.dumps(load_plan(os.getcwd(), **{keywords!r})))"
        )
        return json.loads(self.call([sys.executable, "-c", script]))

    def __truediv__(self, path):
        return self.work / "ocean" / path

    def runs(self, step):
        file = self / step / "runs"
        return len(file.read_text()) if file.exists() else 0

    @property
    def results(self):
        return json.loads((self.work / "custom_results.json").read_text())

    @property
    def steps(self):
        return {step["path"].removeprefix("ocean/"): step for step in self.results["steps"]}
