"""`wb.Pool`: a pool of one's own, in any script or notebook."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.base.errors import Refusal, WrongKind
from watchbill.model.resources import Resources, Size, request_of
from watchbill.pool.driver import Driver, drivers
from watchbill.pool.executor import Executor
from watchbill.pool.options import Receipts, WorkerStart
from watchbill.process.standalone import Standalone

if TYPE_CHECKING:
    from watchbill.model.shared import Shared

_INPUT_READERS = ("watchbill.model.shared", "numpy", "pandas", "xarray")


class Pool(Executor):
    """An `Executor` for a script or a notebook, over every node of the allocation it is made in.

    It takes as many of `workers` as fit, but no fewer than `min_workers`, which is 1 by default.
    With no `workers` it takes the whole allocation. `max_workers` is another name for `workers`,
    and it and the next three keywords are as in `ProcessPoolExecutor`.
    `memory` and `gpus` are totals, as for a step. `preload` names modules to import once on each
    node, and `shared` names the `Shared` inputs to load there. `local_nodes` and the three
    keywords after it make a pretend allocation on this machine.
    """

    def __init__(
        self,
        workers: int | None = None,
        min_workers: int | None = None,
        engine: str | None = None,
        preload: str | Iterable[str | ModuleType] | None = None,
        *,
        max_workers: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        max_tasks_per_child: int | None = None,
        cores_per_worker: int = 1,
        pieces_per_worker: int = 1,
        retries: int = 0,
        memory: Size | None = None,
        min_memory: Size | None = None,
        gpus: int | None = None,
        min_gpus: int | None = None,
        may_span_nodes: bool | None = None,
        shared: Iterable[Shared[Any]] = (),
        local_nodes: int | None = None,
        cores_per_node: int | None = None,
        memory_per_node: Size | None = None,
        gpus_per_node: int | None = None,
    ) -> None:
        if engine not in (None, "embedded", "dask"):
            raise Refusal(f"there is no engine {engine!r}", "choose 'embedded' or 'dask'")
        if workers is not None and max_workers is not None:
            raise WrongKind("workers and max_workers are the same thing", "give only one of them")
        if isinstance(max_workers, int) and max_workers < 1:
            raise Refusal("max_workers must be greater than 0", "leave it out to use every core")
        workers = max_workers if workers is None else workers
        resources = Resources()
        resources.path = "pool"
        resources.set_resources(
            workers=workers,
            min_workers=1 if min_workers is None else min_workers,
            cores_per_worker=cores_per_worker,
            pieces_per_worker=pieces_per_worker,
            retries=retries,
            memory=memory,
            min_memory=min_memory,
            gpus=gpus,
            min_gpus=min_gpus,
            may_span_nodes=may_span_nodes,
            initializer=initializer,
            initargs=initargs,
            max_tasks_per_child=max_tasks_per_child,
        )
        step = request_of(resources, uses_pool=True)
        inputs = {each.key: each for each in shared}
        step["shared"] = list(inputs)
        if terms := step["pool"]:
            terms["engine"] = engine
        modules = [preload] if isinstance(preload, str) else list(preload or ())
        if inputs:  # or each worker would import for itself what it needs to read them
            modules += [name for name in _INPUT_READERS if name in sys.modules]
        node_memory = None if memory_per_node is None else _core.parse_size(str(memory_per_node))
        with contextlib.ExitStack() as stack:
            directory = functools.cache(lambda: stack.enter_context(_directory_for_recipes()))
            run = Standalone(
                {
                    "type": "StartPool",
                    "path": [os.path.abspath(entry) for entry in sys.path],
                    "preload": [getattr(module, "__name__", str(module)) for module in modules],
                    "step": step,
                    "shared": [each.plan_entry(directory) for each in inputs.values()],
                    "pretence": {
                        "nodes": local_nodes,
                        "cores_per_node": cores_per_node,
                        "memory_per_node": node_memory,
                        "gpus_per_node": gpus_per_node,
                    },
                    "fills": workers is None,
                }
            )
            receipts = Receipts(None, since=run.imports_began)
            start = WorkerStart.of(resources, dict(os.environ), set(inputs))
            driver = Driver(run.link, run.terms, receipts, start, run)
            driver.at_end.push(stack.pop_all())
        super().__init__(driver, driver.options)
        weakref.finalize(self, driver.shutdown, wait=False).atexit = False  # type: ignore[misc]


def _directory_for_recipes() -> contextlib.AbstractContextManager[str]:
    """The caller's directory is the one place that every node is sure to see."""
    import tempfile

    return tempfile.TemporaryDirectory(prefix=".watchbill-shared-", dir=os.getcwd())


@atexit.register
def _close_all() -> None:
    """As with any executor, pending work is finished first, unless Ctrl-C ended the program."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for driver in list(drivers):
        driver.abort() if interrupted else driver.shutdown()
