"""A family of tasks and steps, with one directory and one set of default options."""

from __future__ import annotations

import copy
import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from watchbill.base.errors import Refusal
from watchbill.config import Config
from watchbill.model import late_steps
from watchbill.model.member import PathLike, inside_work_dir
from watchbill.process import place

if TYPE_CHECKING:
    from watchbill.model.step import Step
    from watchbill.model.task import Task

StepType = TypeVar("StepType", bound="Step")


class Component:
    """The tasks and steps of one model or analysis, which share default options.

    Its files, such as `<name>.cfg` and `suites/`, are in `directory`, or else beside its module.
    """

    def __init__(self, name: str, directory: PathLike | None = None) -> None:
        self.name = inside_work_dir(name, "a component")
        if directory is None:
            subclass = type(self) is not Component
            module = vars(sys.modules[type(self).__module__]) if subclass else None
            directory = os.path.dirname((module or sys._getframe(1).f_globals).get("__file__", ""))
        self.directory = os.path.abspath(directory)
        vars(self).update(_assembly())
        late_steps.note_made(self)

    config: Config  # defaults for all of its tasks, above those of `<name>.cfg`
    tasks: dict[str, Task]
    steps: dict[str, Step]
    step_users: Counter[str]
    configs: dict[str, Config]
    cached_files: dict[str, str]

    def configure(self, config: Config, tasks: list[Task]) -> None:
        """Override this to add options that all of the `tasks` being set up will see."""

    def add_task(self, task: Task) -> None:
        """Add a task, so that it can be listed, set up and run."""
        late_steps.refuse_in_a_run(self, f"task '{task.path}' cannot be added")
        self._add(self.tasks, task.subdir, task, "tasks")

    def add_step(self, step: Step) -> None:
        """Add a step at its `subdir`. `Task.add_step` calls this for you."""
        late_steps.refuse_in_a_run(self, f"step '{step.path}' cannot be added")
        self._add(self.steps, step.subdir, step, "steps")

    def remove_step(self, step: Step) -> None:
        """Forget a step. `Task.remove_step` calls this when no other task has the step."""
        late_steps.refuse_in_a_run(self, f"step '{step.path}' cannot be removed")
        self.steps.pop(step.subdir, None)

    def add_config(self, config: Config) -> None:
        """Add a config that is shared. `Step.set_shared_config` calls this for you."""
        self._add(self.configs, config.filepath, config, "configs")

    def get_or_create_shared_step(
        self,
        step_cls: type[StepType],
        subdir: PathLike,
        config: Config | None = None,
        config_filename: str | None = None,
        **keywords: Any,
    ) -> StepType:
        """Return the step at `subdir`, making it with these keywords if there is none yet."""
        step = self.steps.get(os.path.normpath(subdir))
        if step is None:
            step = step_cls(component=self, subdir=subdir, **keywords)
            if config is not None:
                step.set_shared_config(config, link=config_filename)
            self.add_step(step)
        if not isinstance(step, step_cls):
            raise Refusal(
                f"the step at '{step.path}' is a {type(step).__name__}, not a {step_cls.__name__}",
                "give one of them another subdir",
            )
        return step

    def get_available_resources(self) -> dict[str, Any]:
        """Return what the running step was granted, such as its `cores`, `nodes` and `gpus`."""
        return dict(place.available_resources())

    def run_parallel_command(
        self,
        args: Sequence[PathLike],
        cpus_per_task: int = 1,
        ntasks: int = 1,
        openmp_threads: int = 1,
        logger: logging.Logger | None = None,
        gpus_per_task: int = 0,
        gpus: int | None = None,
        placement: object = None,
        memory_cap: object = None,
    ) -> None:
        """Launch an MPI program on the running step's cores, and raise an error if it fails.

        `placement` and `memory_cap` are accepted for Polaris's sake, and have no effect.
        """
        from watchbill.process.launch import run_parallel

        run_parallel(
            args,
            ntasks=ntasks,
            cpus_per_task=cpus_per_task,
            openmp_threads=openmp_threads,
            gpus=ntasks * gpus_per_task if gpus is None else gpus,
            logger=logger,
        )

    def open_model_dataset(self, filename: PathLike, config: Any = None, **keywords: Any) -> Any:
        """Open a model's file with xarray. Override to give its variables their common names."""
        import xarray

        return xarray.open_dataset(filename, **keywords)

    def write_model_dataset(self, ds: Any, filename: PathLike, config: Config) -> None:
        """Write a file for the model. Override to give its variables the model's names."""
        from watchbill.science.netcdf import NetCDF

        NetCDF(config.get("io", "format"), config.get("io", "engine")).write(ds, filename)

    def __getstate__(self) -> dict[str, object]:
        # With these, every step's pickle would hold every other step.
        return {name: value for name, value in vars(self).items() if name not in _ASSEMBLY}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, **_assembly())

    def __deepcopy__(self, copied: dict[int, Any]) -> Component:
        """Unlike a pickle, a copy is whole, so that it can be set up."""
        twin = copied[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), copied))
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _add(self, table: dict[Any, Any], key: object, member: object, kind: str) -> None:
        if table.setdefault(key, member) is not member:
            raise Refusal(
                f"component '{self.name}' has two different {kind} at '{key}'",
                "share one object between them, or give each its own place (subdir or indir)",
            )


def _assembly() -> dict[str, object]:
    """The attributes that describe how a component was put together, which only set-up reads."""
    tables: dict[str, object] = {name: {} for name in ("tasks", "steps", "configs", "cached_files")}
    return {**tables, "step_users": Counter(), "config": Config()}


_ASSEMBLY = frozenset(_assembly())
