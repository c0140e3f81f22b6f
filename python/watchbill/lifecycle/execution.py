"""Calling a step to do its work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from watchbill.base.errors import Refusal
from watchbill.model.resources import take_grant
from watchbill.process import place, watch

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec
    from watchbill.pool.executor import Executor


class Execution:
    """For watchbill's own steps. An adapter overrides what differs for another program's."""

    def __init__(self, step: Any, spec: StepSpec) -> None:
        self.step = step
        self.spec = spec

    def run(self, inputs: Mapping[str, object]) -> None:
        step, offer = self.step, self.offer()
        with watch.user_code(None):
            step.constrain_resources(offer)
            step.runtime_setup()
        if step.args is not None:
            for command in self.commands():
                with contextlib.chdir(step.work_dir):
                    self.launch(command)
        elif self.uses_pool():
            from watchbill.pool import step_pool

            basis = self.spec["payload"].get("source"), inputs
            with (
                step_pool(self.spec, step.logger, step.work_dir, basis, step) as pool,
                watch.user_code(None),
            ):
                self.use_pool(pool)
        else:
            with watch.user_code(None):
                step.run()

    def offer(self) -> Mapping[str, object]:
        """What the step is to fit itself to."""
        take_grant(self.step, self.spec["granted"])
        return place.available_resources()

    def commands(self) -> Iterator[Sequence[str]]:
        for command in self.step.args:
            if isinstance(command, str):
                raise Refusal(
                    f"its args hold the text '{command}' where a command belongs",
                    "args is a list of commands, such as [['./model', '-n', 'namelist']]",
                )
            yield command

    def launch(self, command: Sequence[str]) -> None:
        step = self.step
        step.component.run_parallel_command(
            command,
            step.cpus_per_task,
            step.ntasks,
            step.openmp_threads,
            step.logger,
            gpus=step.gpus,
        )

    def uses_pool(self) -> bool:
        return bool(self.step.uses_pool)

    def use_pool(self, pool: Executor) -> None:
        self.step.run_with_pool(pool)
