"""How a driver reaches its workers on the Dask engine.

Each node has one stock Dask worker, which runs no task. Its process holds the node's relay
(`src/pool/relay.hpp`). Beside the driver is the gateway, a process that holds their Dask scheduler
and one connection to each of them. It is apart from the driver so that a driver that keeps the GIL
does not starve its workers.
"""

from __future__ import annotations

import asyncio
import socket
import threading
from typing import TYPE_CHECKING, Any

import dask.config
from distributed import Scheduler, SchedulerPlugin, Worker
from distributed.comm.core import Comm, connect

from watchbill import _core
from watchbill.pool.dask import servers
from watchbill.pool.dask.carrying import carry, readable

if TYPE_CHECKING:
    from watchbill.base.types import DaskSpec

_SECONDS_TO_CONNECT = 60
_UNREACHABLE = "set [residents] interface to a network that joins all the nodes"
_SETTINGS: dict[str, Any] = {
    "distributed.comm.compression": False,
    "distributed.comm.offload": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
}


def run_gateway(spec: DaskSpec) -> None:
    async def run(keywords: dict[str, Any]) -> str:
        with servers.brief_directory() as directory:
            scheduler = Scheduler(**keywords, local_directory=directory, plugins=[_Gateway()])
            await servers.start(scheduler)
        _rest(scheduler)
        servers.announce(scheduler.address)
        await scheduler.finished()
        return "Dask closed it"

    dask.config.set(_SETTINGS)
    servers.serve(spec, run)


class _Gateway(SchedulerPlugin):
    """Joins each Dask worker that arrives to a local socket, at which the driver will call."""

    def __init__(self) -> None:
        self._links: set[asyncio.Task[None]] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        link = asyncio.create_task(self._link(worker, scheduler.security))
        self._links.add(link)
        link.add_done_callback(self._links.discard)

    @staticmethod
    async def _link(worker: str, security: Any) -> None:
        comm = await connect(worker, _SECONDS_TO_CONNECT, **security.get_connection_args("client"))
        listener = _core.WorkerListener()
        await comm.write({"op": "relay", "contact": listener.contact, "reply": False})
        driver = -1
        while driver < 0:
            await readable(listener.fileno())
            driver = listener.admit_caller()
        await carry(socket.socket(fileno=driver), comm)


def run_relay(spec: DaskSpec) -> None:
    async def run(keywords: dict[str, Any]) -> str:
        called, ended = asyncio.Event(), asyncio.Event()

        async def relay(comm: Comm, contact: str) -> None:
            called.set()
            near, far = socket.socketpair()
            threading.Thread(target=_core.relay, args=(far.detach(),), daemon=True).start()
            servers.announce(contact)
            try:
                await carry(near, comm)
            finally:
                ended.set()

        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                with servers.brief_directory() as directory:
                    worker = Worker(
                        scheduler, **keywords, nthreads=1, memory_limit=0, local_directory=directory
                    )
                    worker.handlers["relay"] = relay
                    await servers.start(worker)
                _rest(worker)
                await called.wait()
        except TimeoutError:
            return (
                f"it and the Dask scheduler at {scheduler} cannot reach each other; {_UNREACHABLE}"
            )
        await ended.wait()
        return "it lost its connection to the driver"

    scheduler = servers.scheduler_address()
    dask.config.set(_SETTINGS)
    servers.serve(spec, run)


def _rest(server: Scheduler | Worker) -> None:
    """With no tasks there is nothing to monitor, and the residents' heartbeats are enough."""
    for callback in server.periodic_callbacks.values():
        callback.stop()
