"""The Dask scheduler and workers of a `pool.dask()` block, which end with it."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, Worker, WorkerPlugin

from watchbill import _core
from watchbill.observing import journal
from watchbill.pool.dask import servers
from watchbill.pool.worker import move_in
from watchbill.process import place
from watchbill.process.memory import memory_kib

if TYPE_CHECKING:
    from watchbill.base.types import DaskSpec

_M_TRIM_THRESHOLD = -1  # from <malloc.h>


def run_scheduler(spec: DaskSpec) -> None:
    async def run(keywords: dict[str, Any]) -> str:
        await servers.start(scheduler := _Scheduler(**keywords, local_directory=spec["scratch"]))
        servers.announce(scheduler.address)
        await scheduler.finished()
        return "Dask closed its scheduler"

    move_in(spec)
    servers.serve(spec, run)


class _Scheduler(Scheduler):
    async def remove_worker(self, address: str, **keywords: Any) -> Any:
        """Dask would run again all that a lost worker ran or held, and no setting stops that.

        So it is never told. The driver hears of the loss from the worker's resident.
        """
        return "OK"


def run_worker(spec: DaskSpec) -> None:
    async def run(keywords: dict[str, Any]) -> str:
        worker = Worker(
            scheduler,
            **keywords,
            name=spec["name"],
            nthreads=spec["threads"],
            memory_limit=spec["memory_mib"] << 20,
            local_directory=spec["scratch"],
            plugins=(_TaskNotes(),),
        )
        # Dask counts all that is resident, but imports and shared inputs are not this worker's.
        inherited = memory_kib()["RssAnon"]
        monitor: Any = worker.monitor
        monitor.get_process_memory = lambda: max(memory_kib()["RssAnon"] - inherited, 0) << 10
        await servers.start(worker)
        servers.announce(worker.address)
        await worker.finished()
        return "Dask closed it"

    scheduler = servers.scheduler_address()
    # As Dask's nanny would: glibc otherwise keeps the memory of chunks that have been spilled.
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 10)
    move_in(spec)
    servers.serve(spec, run)


class _TaskNotes(WorkerPlugin):
    """Shows the running tasks in the status block, so that a death can be blamed on them."""

    def __init__(self) -> None:
        self._running: dict[object, str] = {}

    def transition(self, key: Any, start: str, finish: str, **keywords: Any) -> None:
        if finish in ("executing", "long-running"):
            self._running[key] = str(key).encode("ascii", "backslashreplace").decode()
        elif self._running.pop(key, None) is not None:
            journal.forward()
        else:
            return
        _core.note_dask_tasks(place.status_block, ", ".join(self._running.values()))
