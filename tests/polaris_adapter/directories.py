"""Polaris work directories for tests, on Polaris itself if it is installed."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import WATCHBILL

HERE = Path(__file__).parent
HAVE_POLARIS = all(map(importlib.util.find_spec, ("polaris", "mpas_tools")))
MARKER = "polaris_step_complete.log"
ONE_NODE = "system = single_node\ncores_per_node = 4"
PRETEND = ("--local-nodes", "2", "--cores-per-node", "2")


def _lines(file):
    return file.read_text().splitlines()


class Directory:
    """`tasks` maps each task's name to its steps, and each step's name to its attributes."""

    def __init__(self, parent, tasks, parallel=ONE_NODE, name="work"):
        self.work = parent / name
        path = [parent, HERE.parent, *([] if HAVE_POLARIS else [HERE / "stand_in"])]
        path += filter(None, [os.environ.get("PYTHONPATH")])
        self.environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
        script = "from polaris_adapter.scripted import main; main()"
        self._set_up = [sys.executable, "-c", script, self.work, json.dumps(tasks), parallel]
        self.set_up()

    def set_up(self):
        self.call(self._set_up, self.work.parent)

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
        """How often watchbill has started it, from any directory."""
        lines = (line for file in self.work.rglob("*_events.jsonl") for line in _lines(file))
        starts = (json.loads(line) for line in lines if '"step_started"' in line)
        return sum(event["step"] == f"ocean/{step}" for event in starts)

    def resume(self, *arguments, **keywords):
        """Runs the suite, and returns the reason for each finished step that ran again."""
        output = self.watchbill("parallel", *PRETEND, *arguments, **keywords)
        return dict(re.findall(r" rerun +ocean/(\S+): (.*)", output))

    def edit(self, file, old, new):
        text = (self.work / file).read_text()
        assert old in text
        (self.work / file).write_text(text.replace(old, new))

    @property
    def results(self):
        return json.loads((self.work / "custom_results.json").read_text())

    @property
    def steps(self):
        return {step["path"].removeprefix("ocean/"): step for step in self.results["steps"]}
