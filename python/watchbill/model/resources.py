"""What a step asks for, under Polaris's names and the later ones."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from watchbill import _core
from watchbill.base.errors import Refusal, WrongKind
from watchbill.base.spelling import suggest

if TYPE_CHECKING:
    from watchbill.base.types import StepEntry

Size = int | str

_KEYWORDS = (
    *("ntasks", "min_tasks", "cpus_per_task", "min_cpus_per_task", "cores", "min_cores"),
    *("openmp_threads", "gpus", "min_gpus", "gpus_per_task", "min_gpus_per_task"),
    *("memory", "min_memory", "max_memory", "may_span_nodes", "timeout", "estimate"),
    *("workers", "min_workers", "cores_per_worker", "pieces_per_worker", "retries"),
    *("initializer", "initargs", "max_tasks_per_child"),
)


class Resources:
    """Targets and minimums. While a step runs, the targets are what it was granted.

    `min_tasks` and `min_cpus_per_task` default to 1, as in Polaris. Every other minimum defaults
    to its target.
    """

    path: str

    ntasks: int = 1
    min_tasks: int = 1
    cpus_per_task: int = 1
    min_cpus_per_task: int | None = None
    gpus: int | None = None
    min_gpus: int | None = None
    gpus_per_task: int = 0
    min_gpus_per_task: int = 0
    memory: Size | None = None
    min_memory: Size | None = None
    max_memory: int | None = None  # has no effect, as in Polaris
    may_span_nodes: bool | None = None
    timeout: float | None = None
    estimate: float | None = None
    workers: int | None = None
    min_workers: int | None = None
    cores_per_worker: int = 1
    pieces_per_worker: int = 1
    retries: int = 0
    initializer: Callable[..., object] | None = None
    initargs: Iterable[Any] = ()
    max_tasks_per_child: int | None = None
    memory_budget: int | None = None  # while it runs: the MiB booked, whether declared or not
    placement = None  # for Polaris steps to pass on; every launch is placed without it
    _sized_by_cores = False
    _threads: int | None = None

    @property
    def cores(self) -> int:
        return (self.ntasks or 1) * (self.cpus_per_task or 1)

    @cores.setter
    def cores(self, count: int) -> None:
        self.cpus_per_task = count
        self._sized_by_cores = True

    @property
    def min_cores(self) -> int:
        return (self.min_tasks or 1) * self._least_cpus()

    @min_cores.setter
    def min_cores(self, count: int) -> None:
        self.min_cpus_per_task = count

    @property
    def openmp_threads(self) -> int:
        return self._threads or (self.cpus_per_task if self._sized_by_cores else 1)

    @openmp_threads.setter
    def openmp_threads(self, count: int | None) -> None:
        self._threads = count

    def set_resources(self, **resources: Any) -> None:
        """Change any of the constructor's resource keywords. None leaves one as it is."""
        for name, value in resources.items():
            if name not in _KEYWORDS:
                raise Refusal(
                    f"step '{self.path}' was given the unknown keyword '{name}'",
                    suggest(name, _KEYWORDS),
                )
            if value is not None:
                setattr(self, name, value)

    def constrain_resources(self, available_resources: Mapping[str, Any]) -> None:
        """Fit the step to what it has been given. Override it to size a step at run time."""
        available = available_resources
        least_cpus = self._least_cpus()
        widest = min(available["cores"], available["cores_per_node"])
        self.cpus_per_task = min(self.cpus_per_task or 1, widest)
        self.ntasks = min(self.ntasks or 1, available["cores"] // self.cpus_per_task)
        for name, granted, least in (
            ("cpus_per_task", self.cpus_per_task, least_cpus),
            ("ntasks", self.ntasks, self.min_tasks or 1),
        ):
            if granted < least:
                raise Refusal(
                    f"step '{self.path}' needs {name} of at least {least}, and has {granted}",
                    "declare its resources by the end of setup(), so that they are booked",
                )

    def _least_cpus(self) -> int:
        return self.min_cpus_per_task or (self.cpus_per_task if self._sized_by_cores else 1)


def take_grant(step: Resources, granted: Mapping[str, Any]) -> None:
    step.openmp_threads = step.openmp_threads  # they follow the declaration, never the grant
    step.min_cpus_per_task = step._least_cpus()
    step.ntasks, step.cpus_per_task = granted["ntasks"], granted["cpus_per_task"]
    step.gpus = granted["gpus"]
    if step.gpus_per_task:
        step.gpus_per_task = granted["gpus"] // step.ntasks
    step.memory_budget = granted["memory_mib"]
    if step.memory is not None:
        step.memory = granted["memory_mib"]


def request_of(step: Resources, uses_pool: bool) -> StepEntry:
    """The step's fields in the plan. Their ranges are checked when the plan is read."""

    def count(name: str, default: int) -> int:
        value = getattr(step, name)
        try:
            return default if value is None else operator.index(value)
        except TypeError:
            raise WrongKind(
                f"step '{step.path}' has {name}={value!r}", "give it a whole number"
            ) from None

    def size(name: str) -> int | None:
        value = getattr(step, name)
        try:
            return None if value is None else _core.parse_size(str(value))
        except Refusal as refusal:
            raise Refusal(f"step '{step.path}', {name}: {refusal.cause}", refusal.hint) from None

    ntasks, min_tasks = count("ntasks", 1), count("min_tasks", 1)
    if step._sized_by_cores and ntasks > 1:
        raise Refusal(
            f"step '{step.path}' has both cores and ntasks",
            "size an MPI step by ntasks and cpus_per_task, and any other by cores",
        )
    gpus = count("gpus", ntasks * count("gpus_per_task", 0))
    least_gpus = gpus if step.gpus is not None else min_tasks * count("min_gpus_per_task", 0)
    memory = size("memory")
    request: StepEntry = {
        "path": step.path,
        "name": "",
        "inputs": [],
        "outputs": [],
        "ntasks": ntasks,
        "min_tasks": min_tasks,
        "cpus_per_task": count("cpus_per_task", 1),
        "min_cpus_per_task": count("min_cpus_per_task", step._least_cpus()),
        "threads": count("openmp_threads", 1),
        "gpus": gpus,
        "min_gpus": count("min_gpus", least_gpus),
        "memory_mib": size("min_memory") if memory is None else memory,
        "min_memory_mib": size("min_memory"),
        "may_span_nodes": step.may_span_nodes,
        "timeout": step.timeout,
        "estimate": step.estimate,
    }
    if step.may_span_nodes is None:
        request["may_span_nodes"] = ntasks > 1 or uses_pool
    if uses_pool:
        if step.initializer is not None and not callable(step.initializer):
            raise WrongKind(
                f"step '{step.path}' has initializer={step.initializer!r}, which is not a callable",
                "give it a function, and that function's arguments as initargs",
            )
        if count("max_tasks_per_child", 1) < 1:
            raise Refusal(
                f"step '{step.path}' has max_tasks_per_child={step.max_tasks_per_child}",
                "give it a whole number, 1 or more",
            )
        workers = count("workers", count("min_workers", 1))
        request["pool"] = {
            "workers": workers,
            "min_workers": count("min_workers", workers),
            "cores_per_worker": count("cores_per_worker", 1),
            "pieces_per_worker": count("pieces_per_worker", 1),
            "retries": count("retries", 0),
        }
    return cast("StepEntry", {name: value for name, value in request.items() if value is not None})
