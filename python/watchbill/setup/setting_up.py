"""Setting tasks up in a work directory. Doing it again changes only what has to change."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.base.file_names import MARKER
from watchbill.base.scratch import SCRATCH
from watchbill.config import Config
from watchbill.config.layered import Layers
from watchbill.config.reader import Entry
from watchbill.config.stored import answers_to
from watchbill.model import late_steps
from watchbill.model.component import Component
from watchbill.model.member import Member
from watchbill.model.step import Step, file_placer
from watchbill.model.task import Task
from watchbill.observing import calls, journal
from watchbill.setup import provenance
from watchbill.setup.cleaning import clean
from watchbill.setup.code import CodeIndex
from watchbill.setup.config_files import ConfigFiles
from watchbill.setup.discovery import Source
from watchbill.setup.entries import Describer
from watchbill.setup.inputs import place_files
from watchbill.setup.jobs.scripts import link_load_script, write_scripts
from watchbill.setup.jobs.sizing import demands_of, uncached
from watchbill.setup.machines import find_machine
from watchbill.setup.placing import drop_old_links, link_unless_replaced, made_in, save_records
from watchbill.setup.request import Request
from watchbill.setup.selection import Choice, settle_caching
from watchbill.workdir import pickles
from watchbill.workdir.catalog import STATE, Catalog
from watchbill.workdir.completion import run_ends
from watchbill.workdir.made import BY_SETUP_METHOD, is_within, stamp
from watchbill.workdir.migration import migrate
from watchbill.workdir.planner import LOGS, step_names

if TYPE_CHECKING:
    from watchbill.base.types import SetUpSummary


def catalog_to_extend(work_dir: str) -> Catalog:
    """A set-up calls this before it imports anything of the user's."""
    work_dir = os.path.realpath(work_dir)
    if (catalog := Catalog.read(work_dir)) is not None:
        migrate(catalog, work_dir)
    if catalog is None or catalog.work_dir != work_dir:
        return Catalog(work_dir, files_recorded=True)
    catalog.refresh_code()
    return catalog


class SetUp:
    def __init__(
        self, source: Source, choices: list[Choice], request: Request, catalog: Catalog
    ) -> None:
        self.source = source
        self.choices = choices
        self.request = request
        self.work_dir = request.work_dir
        self.tasks = [choice.task for choice in choices]
        self.steps: dict[str, Step] = {}
        self.files = ConfigFiles(self.work_dir, request.config_file)
        self.machine, self.machine_files = find_machine(request.machine, source.components)
        self.catalog = catalog
        self.asked: dict[str, list[list[str]]] = {}  # the options that each step's setup() read
        self.written = set(catalog.written)
        self.ran = {
            file: {(name, line) for name, line in each}
            for file, each in (catalog.ran or {}).items()
        }

    def run(self) -> SetUpSummary:
        """Returns a summary for the terminal."""
        try:
            return self.set_up()
        finally:
            save_records()

    def set_up(self) -> SetUpSummary:
        request = self.request
        if request.clean:
            self.clean()
        components = dict.fromkeys(task.component for task in self.tasks)
        configs = {component: self.component_config(component) for component in components}
        layers = {component: config.layers() for component, config in configs.items()}
        for task in self.tasks:
            self.configure(task, layers[task.component])
        if not self.steps:
            raise Refusal(
                f"there is nothing to run: task '{self.tasks[0].path}' has no steps",
                "add one with task.add_step(step)",
            )
        self.files.note_misspelt_options()
        settle_caching(self.choices)
        self.find_dependencies()
        with late_steps.refused_in_setup(self.tasks, self.steps, self.catalog.steps):
            from_setup = {path: self.set_up_step(step) for path, step in self.steps.items()}
        file_placer.set(place_files)
        for step in self.steps.values():
            step.process_inputs_and_outputs()
        self.find_dependencies()
        self.record_steps(from_setup)
        for task in self.tasks:
            self.record_task(task)

        config = configs[self.tasks[0].component]
        home = self.tasks[0].component.directory
        facts = provenance.gather(config, home, self.machine, request.baseline_dir)
        provenance.write(self.work_dir, facts, self.tasks)
        self.record_suite(config, facts)
        return self.summary(config)

    def summary(self, config: Config) -> SetUpSummary:
        to_run = (task.steps[name].path for task in self.tasks for name in task.steps_to_run)
        steps = {path: self.catalog.steps[path] for path in to_run}
        cores = demands_of(uncached(steps.values()))["cores"]
        return {
            "suite": self.request.suite,
            "work_dir": self.work_dir,
            "tasks": [task.path for task in self.tasks],
            "steps": len(steps),
            "cached": sum(step["cached"] for step in steps.values()),
            "target_cores": cores.target,
            "minimum_cores": cores.minimum,
            "job": write_scripts(config, self.request.suite, list(steps), self.catalog),
        }

    def clean(self) -> None:
        catalog = self.catalog
        chosen = {task.path for task in self.tasks}
        before = (catalog.tasks[path]["steps"].values() for path in chosen & catalog.tasks.keys())
        chosen.update(*before)
        others = (catalog.tasks.keys() | catalog.steps.keys()) - chosen
        ours, theirs = ({f"{self.work_dir}/{path}" for path in each} for each in (chosen, others))
        clean(ours, theirs, run_ends(self.work_dir, self.work_dir, remember=False))

    @contextlib.contextmanager
    def users_code(self, member: Member | None = None) -> Iterator[None]:
        """Observes a configure() or a setup(). What it makes in its own directory is recorded."""
        with journal.Span() as span:
            yield
        if not span.entries:
            return
        seen = journal.Seen.of(span.entries)
        self.written |= seen.made | seen.changed
        for file, functions in (calls.ran_in(seen) or {}).items():
            self.ran.setdefault(file, set()).update(functions)
        if isinstance(member, Step):
            self.asked[member.path] = seen.noted("option")
        if member is not None:
            made = made_in(member.work_dir)
            again = {p for p in seen.changed if (made.origin(p) or "").endswith(BY_SETUP_METHOD)}
            for path in seen.made | again:
                if is_within(path, member.work_dir) and path != member.work_dir:
                    made.note(path, BY_SETUP_METHOD)

    def component_config(self, component: Component) -> Config:
        config = self.request.config_for(component, self.machine_files)
        self.files.adopt(config, Layers({}, {}))
        with self.users_code():
            component.configure(
                config, [each for each in self.tasks if each.component is component]
            )
        return config

    def place(self, member: Member) -> None:
        member.base_work_dir = self.work_dir
        member.work_dir = f"{self.work_dir}/{member.path}"
        if self.request.baseline_dir:
            member.baseline_dir = f"{self.request.baseline_dir}/{member.path}"

    def configure(self, task: Task, layers: Layers) -> None:
        self.place(task)
        if task.config.filepath is None:
            task.config.filepath = f"{task.path}/{task.config_filename}"
        for member in (task, *task.steps.values()):
            if member.config.filepath is not None:
                self.files.adopt(member.config, layers)
        with self.users_code(task):
            task.configure()
        self.files.adopt(task.config, layers)
        names = ", ".join(task.steps_to_run).replace("$", "$$")
        default = Entry(names, "the task", "# The steps to run, in order\n")
        task.config.add_default(task.name, "steps_to_run", default)
        for step in task.steps.values():
            if self.steps.get(step.path) is step:
                continue
            if self.steps.setdefault(step.path, step) is not step:
                raise Refusal(
                    f"two different steps are at '{step.path}'", "give each its own subdir"
                )
            self.place(step)
            if step.config.filepath is not None:
                self.files.adopt(step.config, layers)
            elif step.config.has_own_options:
                step.config_filename = f"{os.path.basename(step.name)}.cfg"
                step.config.filepath = f"{step.path}/{step.config_filename}"
                self.files.adopt(step.config, task.config.layers())
            else:
                step.config, step.config_filename = task.config, task.config_filename

    def find_dependencies(self) -> None:
        """A dependency outside the chosen tasks must have been set up here before."""
        for step in self.steps.values():
            for other in () if step.cached else step.dependencies.values():
                if self.steps.get(other.path) is other:
                    continue
                if other.path not in self.catalog.steps:
                    raise Refusal(
                        f"step '{step.path}' depends on '{other.path}', which no chosen task has",
                        "add that step to the task, or choose a task that has it too",
                    )
                self.place(other)
                other.cached = self.catalog.steps[other.path]["cached"]

    def set_up_step(self, step: Step) -> list[str]:
        """Returns the outputs that its setup() writes, which a run must not clear away."""
        self.furnish(step)
        for name in (MARKER, SCRATCH):
            made_in(step.work_dir).claim(f"{step.work_dir}/{name}")
        if type(step).setup is Step.setup:
            return []

        def contents() -> dict[str, str | None]:
            with os.scandir(step.work_dir) as entries:
                return {e.path: None if e.is_dir() else stamp(e.path) for e in entries}

        drop_old_links(made_in(step.work_dir))  # or it might write through one
        before = contents()
        with self.users_code(step):
            step.setup()
        written = {path for path, mark in contents().items() - before.items()}
        if earlier := self.catalog.steps.get(step.path):
            written.update(earlier["from_setup"])
        return sorted(written & {os.path.join(step.work_dir, name) for name in step.outputs})

    def furnish(self, member: Member) -> None:
        try:
            os.mkdir(member.work_dir)
        except FileExistsError:
            pass
        except FileNotFoundError:
            os.makedirs(member.work_dir)
        name = member.config_filename or os.path.basename(member.config.path)
        link_unless_replaced(member.work_dir, member.config.path, f"{member.work_dir}/{name}")
        link_load_script(member.work_dir)

    def record_steps(self, from_setup: dict[str, list[str]]) -> None:
        code = CodeIndex(self.source)
        describer = Describer(self.steps, self.catalog, code)
        for path, step in self.steps.items():
            facts = self.request.suite, from_setup[path], self.asked.get(path, [])
            self.catalog.steps[path] = describer.describe(step, *facts)
            made_in(step.work_dir).write(
                f"{step.work_dir}/{pickles.STEP}", pickles.dumps(step, step)
            )
        self.catalog.code.update(code.table)

    def record_task(self, task: Task) -> None:
        self.furnish(task)
        for name, symlink in task.step_symlinks.items():
            path = os.path.normpath(f"{task.work_dir}/{symlink}")
            link_unless_replaced(task.work_dir, task.steps[name].work_dir, path)
        option = task.config.entries()[task.name, "steps_to_run"]
        text = (option.value or "").replace("$$", "$")
        if option.source != "the task":
            text = task.config.get(task.name, "steps_to_run")
            task.steps_to_run = step_names(text, task.path, task.steps)
        self.catalog.tasks[task.path] = {
            "name": task.name,
            "suite": self.request.suite,
            "config": task.config.path,
            "steps": {name: step.path for name, step in task.steps.items()},
            "steps_to_run": task.steps_to_run,
            "option": text,
        }
        contents = {"name": "task", "tasks": {task.path: task}, "work_dir": self.work_dir}
        made_in(task.work_dir).write(
            f"{task.work_dir}/{pickles.TASK}", pickles.dumps(contents, task)
        )

    def record_suite(self, config: Config, facts: dict[str, str]) -> None:
        suite, tasks = self.request.suite, {task.path: task for task in self.tasks}
        for directory in (STATE, LOGS):
            os.makedirs(f"{self.work_dir}/{directory}", exist_ok=True)
        link_load_script(self.work_dir)
        contents = {"name": suite, "tasks": tasks, "work_dir": self.work_dir}
        made_in(self.work_dir).write(
            f"{self.work_dir}/{suite}.pickle", pickles.dumps(contents, None)
        )
        self.catalog.configs.update(self.files.write())
        self.catalog.suites[suite] = {
            "tasks": list(tasks),
            "config": config.path,
            "provenance": facts,
            "call": self.request.again,
        }
        for path, questions in self.asked.items():
            self.catalog.steps[path]["options"] = answers_to(questions)
        self.catalog.written = sorted(filter(os.path.isfile, self.written))
        is_known = calls.tool is not None
        self.catalog.ran = (
            {file: sorted(each) for file, each in self.ran.items()} if is_known else None
        )
        save_records()
        self.catalog.write()
