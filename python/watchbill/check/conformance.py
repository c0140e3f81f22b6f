"""Checking one step from Python, as a test of it would."""

from __future__ import annotations

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

import cloudpickle

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.check import settings
from watchbill.model.step import Step
from watchbill.setup.lone_step import set_up_lone_step
from watchbill.workdir.catalog import Catalog

if TYPE_CHECKING:
    from watchbill.base.types import CheckReport, StepReport


@dataclasses.dataclass(frozen=True)
class Violation:
    """One broken rule, as `ConformanceError` lists them."""

    rule: str
    subject: str
    message: str
    fix: str
    file: str | None
    line: int | None
    piece: str | None
    writer: str | None  # of an undeclared read's file
    kept_in_order: bool | None = None


class ConformanceError(AssertionError):
    """The error for a step that broke a rule, or that could not be checked in full."""

    def __init__(self, report: StepReport) -> None:
        super().__init__(report)
        self.step: str = report["path"]
        self.violations = [Violation(**each) for each in report["violations"]]
        self.unchecked: list[str] = report["unchecked"]

    def __str__(self) -> str:
        return " ".join(_core.check_text(self.args[0]).rstrip().split(None, 1))


def check_task_parallel_safe(
    step: Step,
    *,
    config_file: str | os.PathLike[str] | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> None:
    """Run a step as `watchbill check` does, and raise `ConformanceError` unless it passes.

    A step that is not set up is set up, with `config_file`, in a temporary directory inside
    `scratch`. Unfinished steps that it depends on run first. The step object and its work directory
    stay as they are. A step with `task_parallelism_allowed=False` is skipped.
    """
    __tracebackhide__ = True  # for pytest
    if not step.task_parallelism_allowed:
        return
    with tempfile.TemporaryDirectory(prefix="watchbill-check-", dir=scratch) as temporary:
        catalog = Catalog.read(step.base_work_dir) if step.base_work_dir else None
        if catalog is not None and step.path in catalog.steps:
            if config_file is not None:
                raise Refusal(f"step '{step.path}' is set up already", "leave config_file out")
            directory = catalog.work_dir
            suite = [catalog.steps[step.path]["suite"]]
        else:
            directory = os.path.join(os.path.realpath(temporary), "work")
            set_up_lone_step(step, directory, os.fspath(config_file) if config_file else None)
            suite = ["custom", "--throwaway"]
        with open(registered := os.path.join(temporary, "registered.pickle"), "wb") as file:
            cloudpickle.dump(settings.registered, file)
        # In a new process, since this one may have threads.
        command = [sys.executable, "-P", "-m", "watchbill", "check", "--json", "-w", directory]
        finished = subprocess.run(
            [*command, *suite, f"--steps={step.path}"],
            env={**os.environ, settings.REGISTERED: os.path.abspath(registered)},
            capture_output=True,
            errors="replace",
            check=False,
        )
    if finished.returncode not in (0, 1) or not finished.stdout:
        cause, _, hint = finished.stderr.strip().removeprefix("error: ").partition("\nhint: ")
        raise Refusal(f"step '{step.path}' could not be checked: {cause}", hint)
    found: CheckReport = json.loads(finished.stdout)
    for report in found["steps"]:
        if report["path"] == step.path and report["status"] not in ("pass", "skipped"):
            raise ConformanceError(report)
