"""A named list of steps that users set up and run together."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest
from watchbill.model import late_steps
from watchbill.model.member import Member, PathLike

if TYPE_CHECKING:
    from watchbill.model.component import Component
    from watchbill.model.step import Step


class Task(Member):
    """A named list of steps that are set up and run together."""

    def __init__(
        self,
        component: Component,
        name: str,
        subdir: PathLike | None = None,
        indir: PathLike | None = None,
    ) -> None:
        super().__init__(component, name, subdir, indir)
        self.config_filename = f"{os.path.basename(name)}.cfg"
        self.steps: dict[str, Step] = {}
        self.step_symlinks: dict[str, str] = {}
        self.steps_to_run: list[str] = []
        self.free_running_steps: set[str] = set()  # names or subdirs of steps never to be cached

    def configure(self) -> None:
        """Override this to add or remove steps, once the user's config options are known."""

    def add_step(
        self,
        step: Step | None = None,
        subdir: PathLike | None = None,
        symlink: str | None = None,
        run_by_default: bool = True,
    ) -> None:
        """Add `step`, or the step that the component already has at `subdir`.

        `symlink` names a link to the step, which set-up makes in the task's directory.
        """
        if (step is None) == (subdir is None):
            raise Refusal(f"add_step of task '{self.path}' takes either a step or a subdir")
        if step is None:
            key = os.path.normpath(subdir or "")
            late_steps.refuse_in_a_run(self.component, f"step '{key}' cannot be added")
            if key not in self.component.steps:
                raise Refusal(
                    f"component '{self.component.name}' has no step at '{key}'",
                    suggest(key, self.component.steps),
                )
            step = self.component.steps[key]
        if isinstance(step, type):
            raise Refusal(
                f"add_step of task '{self.path}' was given the class {step.__name__}",
                f"give it a step, such as {step.__name__}(component, ...)",
            )
        late_steps.refuse_in_a_run(self.component, f"step '{step.path}' cannot be added")
        if step.name in self.steps:
            raise Refusal(
                f"task '{self.path}' already has a step called '{step.name}'",
                "give each step of a task its own name",
            )
        step.component.add_step(step)
        step.component.step_users[step.subdir] += 1
        self.steps[step.name] = step
        if symlink:
            self.step_symlinks[step.name] = symlink
        if run_by_default:
            self.steps_to_run.append(step.name)

    def remove_step(self, step: Step) -> None:
        """Take a step out of this task, and out of its component if no other task has it."""
        late_steps.refuse_in_a_run(self.component, f"step '{step.path}' cannot be removed")
        if self.steps.get(step.name) is not step:
            raise Refusal(f"task '{self.path}' does not have the step '{step.path}'")
        del self.steps[step.name]
        self.step_symlinks.pop(step.name, None)
        if step.name in self.steps_to_run:
            self.steps_to_run.remove(step.name)
        step.component.step_users[step.subdir] -= 1
        if not step.component.step_users[step.subdir]:
            step.component.remove_step(step)
