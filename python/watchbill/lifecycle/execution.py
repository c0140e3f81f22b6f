"""Calling one of watchbill's own steps to do its work."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.model.resources import take_grant
from watchbill.model.step import Step
from watchbill.process import place, watch

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec


def execute(step: Step, spec: StepSpec, inputs: Mapping[str, object]) -> None:
    take_grant(step, spec["granted"])
    with watch.user_code(None):
        step.constrain_resources(place.available_resources())
        step.runtime_setup()
    if step.args is not None:
        for command in step.args:
            if isinstance(command, str):
                raise Refusal(
                    f"its args hold the text '{command}' where a command belongs",
                    "args is a list of commands, such as [['./model', '-n', 'namelist']]",
                )
            with contextlib.chdir(step.work_dir):
                step.component.run_parallel_command(
                    command,
                    step.cpus_per_task,
                    step.ntasks,
                    step.openmp_threads,
                    step.logger,
                    gpus=step.gpus,
                )
    elif step.uses_pool:
        from watchbill.pool import step_pool

        basis = spec["payload"]["source"], inputs
        with step_pool(spec, step.logger, step.work_dir, basis) as pool, watch.user_code(None):
            step.run_with_pool(pool)
    else:
        with watch.user_code(None):
            step.run()
