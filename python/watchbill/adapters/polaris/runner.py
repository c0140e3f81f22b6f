"""One attempt at a Polaris step, through Polaris's own code, in a process of its own.

Polaris marks a step complete before it looks for the outputs. Here the marker is removed first and
written last, so that no failure or kill leaves one behind.
"""

from __future__ import annotations

import contextlib
import os
import pickle
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import machine, pickles
from watchbill.adapters.polaris.markers import forget_verdict, mark_complete
from watchbill.base.errors import Refusal
from watchbill.config import DEFAULTS
from watchbill.lifecycle.runner import Lifecycle
from watchbill.lifecycle.waiting import await_files
from watchbill.process import place, watch
from watchbill.workdir.completion import AFTER_RUN

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec, Verdict


def warm(work_dir: str) -> None:
    """Load the suite once for all the steps of a node, if there is no doubt which suite it is."""
    if len(names := pickles.names_in(work_dir)) == 1:
        with contextlib.suppress(Refusal):  # a task may be what is run, from its own pickle
            pickles.load(f"{work_dir}/{names[0]}.pickle")


def run_step(spec: StepSpec) -> Verdict:
    return PolarisLifecycle(spec).run()


class PolarisLifecycle(Lifecycle):
    def load(self) -> Any:
        """Does what `polaris serial` has done by the time that it comes to a step."""
        import mpas_tools.io

        payload: pickles.Payload = self.spec["payload"]
        suite = pickles.load(payload["pickle"])
        self._task = task = suite.tasks[payload["task"]]
        step = task.steps[payload["step"]]
        self.home = os.path.realpath(step.work_dir)
        forget_verdict(step.work_dir)
        machine.describe(suite, self.spec["available"])
        machine.route_launches(step)
        task.config = pickles.read_config(suite, task.config.filepath)
        step.config = pickles.read_config(suite, step.config.filepath)
        # A step that asks for a subprocess would start from its own config, and is in one already.
        io_config = step.config if step.run_as_subprocess else task.config
        mpas_tools.io.default_format = io_config.get("io", "format")
        mpas_tools.io.default_engine = io_config.get("io", "engine")
        task.logger = place.here().logger
        os.environ["PYTHONUNBUFFERED"] = "1"
        return step

    def execute(self, step: Any) -> None:
        from polaris.run import serial

        serial.complete_step_run = _hand_over
        # Polaris takes all that it is offered, up to its target.
        offer = {
            **place.available_resources(),
            "cores_per_node": self.spec["granted"]["cpus_per_task"],
        }
        _await(step.inputs, "input")
        with watch.user_code(None):
            serial._run_step(self._task, step, False, offer, self.spec.get("log"))
        os.chdir(getattr(self._task, "work_dir", step.work_dir))

    def complete(self, step: Any) -> None:
        mark_complete(step)


def _hand_over(step: Any) -> None:
    """Polaris's `complete_step_run`, without the marker."""
    if step.is_dependency:
        with open(f"{step.work_dir}/{AFTER_RUN}", "wb") as file:
            pickle.dump(step, file, protocol=pickle.HIGHEST_PROTOCOL)
    _await(step.outputs, "output")


def _await(files: list[str], kind: str) -> None:
    """Another node may have written them. Polaris names those that stay missing."""
    with contextlib.suppress(Refusal):
        await_files(files, kind, DEFAULTS)
