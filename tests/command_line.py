"""Running any `watchbill` command on files written in a test."""

import os
import subprocess
import textwrap
from pathlib import Path

from harness import WATCHBILL, latest_events, read_results, steps_by_name

_HEAD = '''
import os, subprocess, sys
from pathlib import Path
import watchbill as wb

ocean = wb.Component("ocean")

class Write(wb.Step):
    """Writes its name and its inputs to out.txt, and notes in runs.txt that it ran."""

    def __init__(self, component, name, reads=(), **keywords):
        super().__init__(component, name, **keywords)
        for other in reads:
            self.add_input_file(f"{other}.txt", work_dir_target=f"ocean/{other}/out.txt")
        self.add_output_file("out.txt")

    def text(self):
        return " ".join([self.name, *(Path(path).read_text() for path in self.inputs)])

    def run(self):
        with open(f"{self.base_work_dir}/runs.txt", "a") as runs:
            print(self.name, file=runs)
        self.logger.info("hello from %s", self.name)
        Path("out.txt").write_text(self.text())

def task(name, *steps):
    made = wb.Task(ocean, name)
    for step in steps:
        made.add_step(step)
    ocean.add_task(made)
    return made
'''


class Project:
    """A directory with the component "ocean" in model.py, and the work directory "work"."""

    def __init__(self, directory, source="", file="model.py"):
        self.directory = Path(directory)
        self.work = self.directory / "work"
        self.file = file
        self.environment = dict(os.environ)
        self.write(file, _HEAD + textwrap.dedent(source))

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(text).encode())
        return path

    def replace(self, name, old, new):
        path = self.directory / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def call(self, *words, status=0, cwd="."):
        """Checks the exit status, and returns what it printed."""
        # -P, as the console script has it: the current directory is not searched for modules.
        command = [WATCHBILL[0], "-P", *WATCHBILL[1:], *map(str, words)]
        done = subprocess.run(
            command,
            cwd=self.directory / cwd,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def setup(self, *words, status=0):
        return self.call("setup", self.file, "-w", self.work, *words, status=status)

    def run(self, *words, status=0):
        return self.call("run", self.file, "-w", self.work, *words, status=status)

    def ran(self):
        """The steps that have run since this was last asked."""
        runs = self.work / "runs.txt"
        names = runs.read_text().split() if runs.exists() else []
        runs.unlink(missing_ok=True)
        return names

    def output(self, step, name="out.txt"):
        return self.work / "ocean" / step / name

    def results(self, name="custom", directory="."):
        return read_results(self.work / directory, name)

    def steps(self):
        return steps_by_name(self.results())

    def reasons(self):
        """Why each step of the latest run was run again."""
        return {
            event["step"].rpartition("/")[2]: event["rerun_reason"]
            for event in latest_events(self.work, "step_started")
            if event.get("rerun_reason")
        }
