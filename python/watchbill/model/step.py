"""The unit of work: one directory, one process, declared inputs and outputs."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, final

from watchbill.base.errors import Refusal
from watchbill.model.member import Member, PathLike
from watchbill.model.resources import Resources

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from watchbill.model.component import Component
    from watchbill.model.shared import Shared
    from watchbill.science.netcdf import NetCDF

# Set-up lends a step this function, so that a subclass can do its own work before or after it.
file_placer: ContextVar[Callable[[Step], None]] = ContextVar("file_placer")


@final
class InputFile(TypedDict):
    """The arguments of one `add_input_file`."""

    filename: str
    target: str | None
    database: str | None
    database_component: str | None
    url: str | None
    work_dir_target: str | None
    package: str | None
    copy: bool
    checksum: str | None


@final
class GeneratedFile(TypedDict):
    """The arguments of one `add_template_file` or `add_namelist_file`."""

    filename: str
    generate: str  # "template" or "namelist"
    target: str | None
    package: str | None
    values: dict[str, object]


class Step(Member, Resources):
    """A unit of work that has its own directory, process and log.

    Subclass it and override `run` or `run_with_pool`, or set `args` to a list of commands. The
    other keywords, such as `cores`, `ntasks`, `workers` and `memory`, say what it needs.
    """

    args: Sequence[Sequence[PathLike]] | None = None
    default_cached = False
    task_parallelism_allowed = True
    is_dependency = False
    logger = logging.getLogger("watchbill.step")

    def __init__(
        self,
        component: Component,
        name: str,
        subdir: PathLike | None = None,
        indir: PathLike | None = None,
        *,
        cached: bool = False,
        run_as_subprocess: bool = False,
        task_parallelism_allowed: bool | None = None,
        shared: Iterable[Shared[Any]] = (),
        **resources: Any,
    ) -> None:
        super().__init__(component, name, subdir, indir)
        self.set_resources(**resources)
        self.cached = cached
        self.run_as_subprocess = run_as_subprocess  # every step has its own process anyway
        if task_parallelism_allowed is not None:
            self.task_parallelism_allowed = task_parallelism_allowed
        self.shared = list(shared)
        self.input_data: list[InputFile | GeneratedFile] = []
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.validate_vars: dict[str, list[str]] = {}
        self.properties_to_check: dict[str, list[str]] = {}
        self.dependencies: dict[str, Step] = {}
        self.optional_dependencies: list[str] = []

    def setup(self) -> None:
        """Override this to declare more files or resources, once the step has its `config`."""

    def runtime_setup(self) -> None:
        """Override this to prepare for `run` or to set `args`, once resources are final."""

    def run(self) -> None:
        """Override this to do the step's work."""

    def run_with_pool(self, pool: Any) -> None:
        """Override this instead of `run` to hand work to `pool`, which is an `Executor`."""

    def check_properties(self) -> tuple[bool, bool]:
        """Override this to check the outputs. Return whether it did, and whether they passed."""
        if self.properties_to_check:
            raise NotImplementedError(
                f"{type(self).__name__} names properties to check but has no check_properties()"
            )
        return False, True

    def validate_baselines(self) -> tuple[bool, bool]:
        """Compare outputs with the baseline. Return whether it did, and whether they match."""
        if self.baseline_dir is None or not self.validate_vars:
            return False, True
        from watchbill.validate import compare_with_baseline

        return True, compare_with_baseline(self, self.baseline_dir)

    def process_inputs_and_outputs(self) -> None:
        """Link, copy, fetch or generate the inputs, and make `inputs` and `outputs` absolute."""
        file_placer.get()(self)

    def add_input_file(
        self,
        filename: PathLike | None = None,
        target: PathLike | None = None,
        database: str | None = None,
        database_component: str | None = None,
        url: str | None = None,
        work_dir_target: PathLike | None = None,
        package: Any = None,
        copy: bool = False,
        checksum: str | None = None,
    ) -> None:
        """Declare an input, which set-up links into the step's directory as `filename`.

        `target` is absolute or relative to the step's directory, unless it is in a `database` or a
        `package`. `work_dir_target` is relative to the work directory. A download is checked
        against `checksum`, such as "sha256:...".
        """
        source = target or work_dir_target or (url and url.partition("?")[0])
        if filename is None and not source:
            raise Refusal(
                f"step '{self.path}' has an input with no name", "give a filename or a target"
            )
        self.input_data.append(
            {
                "filename": os.fspath(filename or os.path.basename(os.path.normpath(source or ""))),
                "target": _text(target),
                "database": database,
                "database_component": database_component,
                "url": url,
                "work_dir_target": _text(work_dir_target),
                "package": getattr(package, "__name__", package),
                "copy": copy,
                "checksum": checksum,
            }
        )

    def add_template_file(
        self, filename: str, template: PathLike, package: Any = None, **values: Any
    ) -> None:
        """Declare an input that set-up renders from a Jinja2 template.

        The template is in `package`, or else beside the step's class, its component or the suite.
        It can refer to each of `values`, and to `step` and `config`.
        """
        self._generated(filename, "template", template, package, values)

    def add_namelist_file(
        self,
        filename: str,
        defaults: PathLike | None = None,
        package: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Declare a Fortran namelist that set-up writes from the file `defaults` and `options`.

        An option is `name: value` or `group: {name: value}`, and must fit the name and type in the
        defaults unless it is written "+name". A later call for one file overrides an earlier one.
        """
        self._generated(filename, "namelist", defaults, package, options or {})

    def add_output_file(
        self,
        filename: PathLike,
        validate_vars: Iterable[str] | None = None,
        check_properties: Iterable[str] | None = None,
    ) -> None:
        """Declare an output, and the variables in it to compare with a baseline's."""
        name = os.fspath(filename)
        self.outputs.append(name)
        for table, names in (
            (self.validate_vars, validate_vars),
            (self.properties_to_check, check_properties),
        ):
            if names:
                table[name] = [names] if isinstance(names, str) else list(names)

    def add_dependency(self, step: Step, name: str | None = None, required: bool = True) -> None:
        """Wait for `step`, which `dependencies[name]` then gives as it was after its run.

        If it is not `required`, it may fail without blocking this step.
        """
        name = name or step.name
        if self.dependencies.setdefault(name, step) is not step:
            raise Refusal(
                f"step '{self.path}' has two dependencies called '{name}'",
                "tell them apart with add_dependency(step, name=...)",
            )
        step.is_dependency = True
        if not required:
            self.optional_dependencies.append(name)

    def work_path(self, *names: PathLike) -> Path:
        """Return the absolute `Path` of a file in the step's directory."""
        if not self.work_dir:
            raise Refusal(
                f"step '{self.path}' has no directory yet", "call work_path from setup() or run()"
            )
        return Path(self.work_dir, *names)

    def temporary_directory(self) -> TemporaryDirectory[Any]:
        """Return a context manager that gives the `Path` of a new directory inside the step's."""
        from watchbill.base.scratch import SCRATCH, TemporaryPath

        return TemporaryPath(self.work_path(SCRATCH))

    @property
    def netcdf(self) -> NetCDF:
        """A `NetCDF` that reads and writes with the format and engine of the `[io]` options."""
        from watchbill.science.netcdf import NetCDF

        return NetCDF(self.config.get("io", "format"), self.config.get("io", "engine"))

    @property
    def uses_pool(self) -> bool:
        return type(self).run_with_pool is not Step.run_with_pool

    def _generated(
        self, name: str, kind: str, source: PathLike | None, package: Any, values: Mapping[str, Any]
    ) -> None:
        self.input_data.append(
            {
                "filename": name,
                "generate": kind,
                "target": _text(source),
                "package": getattr(package, "__name__", package),
                "values": dict(values),
            }
        )


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)
