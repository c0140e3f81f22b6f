"""Running the real `watchbill` command on a suite written in a test."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
WATCHBILL = [sys.executable, "-m", "watchbill"]

_HEAD = '''
import os, signal, subprocess, sys, time
from pathlib import Path
import watchbill as wb

component = wb.Component("c")
task = wb.Task(component, "t")

class Call(wb.Step):
    def run(self):
        globals()[self.name](self)

class CallWithPool(wb.Step):
    def run_with_pool(self, pool):
        globals()[self.name](self, pool)

def step(needs=(), **keywords):
    """Makes the function a step of that name; one given `workers` also takes the pool."""
    def add(function):
        kind = CallWithPool if "workers" in keywords else Call
        made = kind(component, function.__name__, **keywords)
        for name in needs:
            made.add_dependency(task.steps[name])
        task.add_step(made)
        return function
    return add
'''


def wait_until(condition, seconds=60):
    """For what other processes do, where there is nothing to block on. Returns the true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def read_results(directory, suite="custom"):
    def refuse(constant):
        raise ValueError(f"{constant} is not strict JSON")

    return json.loads((directory / f"{suite}_results.json").read_text(), parse_constant=refuse)


def steps_by_name(results):
    """By the last part of their paths."""
    return {step["path"].rpartition("/")[2]: step for step in results["steps"]}


def latest_events(directory, kind):
    """Those of the latest run."""
    path = directory / "custom_events.jsonl"
    found = []
    for line in path.read_text().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # a line that is still being written
            event = json.loads(line)
            if event["event"] == "run_started":
                found = []
            if event["event"] == kind:
                found.append(event)
    return found


class Suite:
    """A file of steps and its work directory. `prefix` starts each command, as salloc would."""

    def __init__(self, directory, source=None, config=None, prefix=()):
        self.directory = Path(directory)
        self.work = self.directory / "work"
        self.file = self.directory / "analysis.py"
        self.prefix = list(prefix)
        self.mark = uuid.uuid4().hex
        self.environment = {**os.environ, "WATCHBILL_TEST_MARK": self.mark}
        self.options = []
        self.started = []
        if source is not None:
            self.write(source)
        if config is not None:
            (self.directory / "user.cfg").write_text(textwrap.dedent(config))
            self.options = ["-f", self.directory / "user.cfg"]

    def write(self, source):
        """`source` declares steps with @step(...), or adds them to `task`."""
        self.file.write_text(_HEAD + textwrap.dedent(source) + "\ncomponent.add_task(task)\n")

    def start(self, *arguments):
        command = [*self.prefix, *WATCHBILL, "run", self.file, "-w", self.work, *self.options]
        process = subprocess.Popen(
            [str(word) for word in (*command, *arguments)],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.started.append(process)
        return process

    def finish(self, process, status):
        """Waits for the run, checks its exit status, and returns what it printed."""
        output, _ = process.communicate(timeout=200)
        assert process.returncode == status, output
        return output

    def run(self, *arguments, status=0):
        output = self.finish(self.start(*arguments), status)
        assert not self.processes()
        return output

    @property
    def results(self):
        return read_results(self.work)

    @property
    def steps(self):
        return steps_by_name(self.results)

    def events(self, kind):
        return latest_events(self.work, kind)

    def path(self, step, name=""):
        return self.work / "c" / step / name

    def log(self, step):
        return (self.work / "case_outputs" / f"c_{step}.log").read_text()

    def processes(self):
        """Every live process that a run of this suite started."""
        return [
            process
            for process in psutil.process_iter(["environ", "status"])
            if (process.info["environ"] or {}).get("WATCHBILL_TEST_MARK") == self.mark
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]

    def clean_up(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.started:
            process.stdout.close()
            process.wait()
