"""A lease's Dask worker, on a background thread of the process that runs its pieces.

Pieces arrive through the "tunnel" handler and never pass Dask's scheduler, which is how they are
quick and never run twice. The worker registers with the scheduler only under `pool.dask()`, so it
starts without waiting for one and has no heartbeat to send while it is idle.
"""

from __future__ import annotations

import asyncio
import ctypes
import logging
import os
import socket
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NoReturn

from distributed.comm.tcp import TLS
from distributed.core import Server
from distributed.worker import Worker
from distributed.worker_memory import WorkerMemoryManager
from distributed.worker_state_machine import FreeKeysEvent

from watchbill import _core
from watchbill.observing import journal
from watchbill.pool import dask_setup
from watchbill.pool.dask_relay import relay
from watchbill.process import place
from watchbill.process.entries import flush_streams
from watchbill.process.memory import memory_kib

if TYPE_CHECKING:
    from watchbill.base.types import DaskEndpoint, WorkerSpec

_M_TRIM_THRESHOLD = -1  # from <malloc.h>
_TRANSFER_SHARE = 0.1  # of the memory limit, for data on its way in from other workers


def start(spec: WorkerSpec, endpoint: DaskEndpoint) -> tuple[socket.socket, str]:
    """Return the socket on which bundles will arrive, and the address that the driver calls."""
    dask_setup.configure_server_process()
    near, far = socket.socketpair()
    address: Future[str] = Future()

    async def serve() -> None:
        try:
            with dask_setup.credentials(endpoint["key"]) as security:
                worker = await LeaseWorker(spec, endpoint["host"], far, security)
                address.set_result(worker.address)
                await worker.finished()
        except Exception as error:
            address.set_exception(error)

    threading.Thread(target=asyncio.run, args=(serve(),), name="dask", daemon=True).start()
    return near, address.result()


class LeaseWorker(dask_setup.LeaseServer, Worker):
    def __init__(self, spec: WorkerSpec, host: str, tunnel: socket.socket, security: Any) -> None:
        self._listen_at = dask_setup.listening_address(host)
        self._memory_mib = spec["memory_mib"]
        self._tunnel = tunnel
        self._running: list[str] = []
        self._inherited_bytes = _anonymous_bytes()
        super().__init__(
            self._listen_at,  # until `join` names the scheduler
            name=f"{place.here().node}-{spec['worker']}",
            nthreads=spec["pieces_per_worker"],
            security=security,
            memory_limit=0,  # until `join`, because a limit makes a directory to spill into
        )
        self.handlers.update(tunnel=self.carry_pieces, join=self.join, leave=self.leave)
        self.monitor.get_process_memory = self._own_bytes  # type: ignore[method-assign]

    async def start_unsafe(self) -> LeaseWorker:
        await Server.start_unsafe(self)
        await self.listen(self._listen_at, **self.security.get_listen_args("worker"))
        self.ip = self.host
        self.state.address = self.address
        return self

    async def carry_pieces(self, comm: TLS) -> None:
        """Take the comm's socket from the event loop, which is too slow for it and may be busy."""
        del self.handlers["tunnel"]
        assert comm.stream is not None
        remote: Any = comm.stream.socket
        self.loop.remove_handler(remote)
        with self._tunnel:
            await asyncio.to_thread(relay, remote, self._tunnel)
        comm.abort()

    async def join(self, scheduler: str, scratch: str) -> None:
        """Start to take Dask's tasks."""
        self.use_directory(os.path.join(scratch, str(self.name)))
        os.makedirs(self.local_directory)
        limit = self._memory_mib << 20
        self.memory_manager = WorkerMemoryManager(
            self, nthreads=self.state.nthreads, memory_limit=limit
        )
        self.state.data = self.memory_manager.data
        if limit:
            self.state.transfer_incoming_bytes_limit = limit * _TRANSFER_SHARE
        # As Dask's nanny would: glibc otherwise keeps the memory of chunks that have been spilled.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 10)
        if self.scheduler.address != scheduler:
            self.scheduler = self.rpc(scheduler)
            self.execution_state["scheduler"] = scheduler
            await self._register_with_scheduler()
        self.start_periodic_callbacks()

    async def execute(self, key: Any, *, stimulus_id: str) -> Any:
        """Show the task's key in the status block, so that a death can be blamed on it."""
        self._running.append(name := str(key).encode("ascii", "backslashreplace").decode())
        _core.note_dask_tasks(place.status_block, ", ".join(self._running))
        try:
            return await super().execute(key, stimulus_id=stimulus_id)
        finally:
            journal.forward()
            self._running.remove(name)
            _core.note_dask_tasks(place.status_block, ", ".join(self._running))

    def leave(self) -> None:
        self.stop_periodic_callbacks()
        self.handle_stimulus(FreeKeysEvent(keys=list(self.state.tasks), stimulus_id="leave"))

    async def handle_scheduler(self, comm: Any) -> None:
        """Outlive the scheduler, which ends when another worker does, so as to take no blame."""
        try:
            await self.handle_stream(comm)
        except Exception as error:
            _end_process(repr(error))
        self.stop_periodic_callbacks()
        logging.getLogger("distributed").setLevel(logging.CRITICAL)

    async def close(self, *args: Any, reason: str = "", **keywords: Any) -> Any:
        """Dask closes a worker that has gone wrong. Ending makes that a loss like any other."""
        if self.listener is None:
            return None  # it failed to start, which `start` reports
        _end_process(reason)

    def _own_bytes(self) -> int:
        """Dask counts all that is resident, but imports and shared inputs are not this worker's."""
        return max(_anonymous_bytes() - self._inherited_bytes, 0)


def _anonymous_bytes() -> int:
    return memory_kib()["RssAnon"] << 10


def _end_process(reason: str) -> NoReturn:
    logging.getLogger("distributed.worker").critical("Dask closed this worker: %s", reason)
    flush_streams()
    os._exit(1)
