"""A lease's Dask scheduler, which has work only under `pool.dask()`.

Dask answers the loss of a worker by running its tasks again, and whatever made the results that it
held; no setting stops that. So this scheduler ends at the first loss, before it can act on it.
"""

from __future__ import annotations

import asyncio
import os
import tempfile
from typing import TYPE_CHECKING, Any

from distributed.scheduler import Scheduler

from watchbill.observing import journal
from watchbill.pool import dask_setup
from watchbill.pool.facts import SPILL_PREFIX
from watchbill.process import place

if TYPE_CHECKING:
    from watchbill.base.types import DaskSchedulerSpec

_TASKS_TO_NAME = 5


def run_scheduler(spec: DaskSchedulerSpec) -> None:
    async def serve() -> None:
        with dask_setup.credentials(spec["dask"]["key"]) as security:
            scheduler = await LeaseScheduler(spec, security)
            scheduler.stop_periodic_callbacks()
            assert place.link is not None
            place.link.send({"type": "Listening", "contact": scheduler.address})
            await scheduler.finished()

    dask_setup.configure_server_process()
    if journal.run_began:  # so that the directory to spill in is on record as the step's
        journal.start(spec["directory"], everywhere=True)
    asyncio.run(serve())


class LeaseScheduler(dask_setup.LeaseServer, Scheduler):
    def __init__(self, spec: DaskSchedulerSpec, security: Any) -> None:
        super().__init__(
            host=dask_setup.listening_address(spec["dask"]["host"]),
            security=security,
            dashboard=False,
        )
        self._directory = spec["directory"]
        self._in_use: set[str] = set()
        self.handlers.update(begin=self.begin, end=self.end)

    async def begin(self, workers: list[str]) -> str:
        """Watch these workers, forget any others, and make a directory for them to spill in."""
        self._in_use = set(workers)
        for address in self.workers.keys() - self._in_use:
            await self.remove_worker(address, stimulus_id="begin", expected=True)
        self.use_directory(tempfile.mkdtemp(prefix=SPILL_PREFIX, dir=self._directory))
        self.start_periodic_callbacks()
        return self.local_directory

    def end(self) -> None:
        """Drop every task, including those that were published or fired and forgotten."""
        self._in_use = set()
        self.extensions["publish"].datasets.clear()
        for name, client in list(self.clients.items()):
            self.client_releases_keys([task.key for task in client.wants_what], name, "end")
        self.stop_periodic_callbacks()

    async def remove_worker(self, address: str, **keywords: Any) -> Any:
        if address in self._in_use and (worker := self.workers.get(address)):
            keys = sorted(str(task.key) for task in worker.processing)
            more = ", ..." if len(keys) > _TASKS_TO_NAME else ""
            tasks = ", ".join(keys[:_TASKS_TO_NAME]) + more or "none"
            os.write(2, f"Dask lost worker {worker.name}; its tasks: {tasks}\n".encode())
            os._exit(1)
        return await super().remove_worker(address, **keywords)
