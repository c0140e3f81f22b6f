"""The client behind `pool.dask()`. Once a worker is lost, every call on it raises that loss."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import dask.config
import distributed
from distributed.comm.core import CommClosedError

from watchbill.pool import dask_setup

# A broken connection is often the first sign of a lost worker. Its resident then names the cause.
_SECONDS_FOR_A_CAUSE = 10
_SECONDS_TO_CLOSE = 10


@contextlib.contextmanager
def client(
    address: str, key: str, contacts: Sequence[str], loss: Future[BaseException]
) -> Iterator[distributed.Client]:
    """A client on the scheduler at `address` and the workers at `contacts`, as Dask's default.

    The pool gives `loss` its result, the error to raise, when it hears that a worker is lost.
    """
    with contextlib.ExitStack() as stack:
        # Dask does not restore "scheduler" if the caller has a client of its own.
        stack.enter_context(dask.config.set(dask_setup.NO_DEADLINES, scheduler="dask.distributed"))
        security = stack.enter_context(dask_setup.credentials(key))
        lease = LeaseClient(address, security, loss)
        stack.callback(lease.close, timeout=_SECONDS_TO_CLOSE)
        scratch = lease.sync(lease.scheduler.begin, workers=list(contacts))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        lease.sync(lease.gather_workers, contacts, scratch)
        stack.callback(lease.dismiss_workers, contacts)
        stack.enter_context(lease.as_current())
        yield lease
        lease.raise_if_lost()


class LeaseClient(distributed.Client):
    scheduler: Any

    def __init__(self, address: str, security: Any, loss: Future[BaseException]) -> None:
        self._loss = loss
        self._error: BaseException | None = None
        self._failed = asyncio.Event()
        # Results come straight from the workers: the scheduler has no memory booked for them.
        super().__init__(address, security=security, direct_to_workers=True)

    @property
    def dashboard_link(self) -> None:
        return None

    async def gather_workers(self, contacts: Sequence[str], scratch: str) -> None:
        where = {"scheduler": self.scheduler.address, "scratch": scratch}
        await asyncio.gather(*(self.rpc(each).join(**where) for each in contacts))
        await self._update_scheduler_info()

    def dismiss_workers(self, contacts: Sequence[str]) -> None:
        async def dismiss() -> None:
            await self.scheduler.end()
            await asyncio.gather(*(self.rpc(each).leave() for each in contacts))

        if self.status == "running" and self._error is None:
            # A task that was abandoned may hold its worker's GIL. The worker leaves when it can.
            with contextlib.suppress(TimeoutError):
                self.sync(dismiss, callback_timeout=_SECONDS_TO_CLOSE)

    def raise_if_lost(self) -> None:
        if self._error is not None:
            raise self._error

    def sync(self, func: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Every call that waits on the cluster comes through here."""

        def call(*args: Any, **keywords: Any) -> Awaitable[Any]:
            return self._unless_lost(lambda: func(*args, **keywords))

        return super().sync(call, *args, **keywords)

    async def _unless_lost(self, start: Callable[[], Awaitable[Any]]) -> Any:
        self.raise_if_lost()
        work = asyncio.ensure_future(start())
        failed = asyncio.ensure_future(self._failed.wait())
        try:
            await asyncio.wait([work, failed], return_when=asyncio.FIRST_COMPLETED)
            if work.done() and isinstance(work.exception(), CommClosedError):
                await asyncio.wait([failed], timeout=_SECONDS_FOR_A_CAUSE)
            self.raise_if_lost()
            return work.result()
        finally:
            work.cancel()
            failed.cancel()

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
            self._failed.set()
            # What Dask was waiting for now fails too, and nobody is left to collect its errors.
            asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
            for state in list(self.futures.values()):
                state.set_error(error, None)

    async def _start(self, **keywords: Any) -> Any:  # type: ignore[override]
        loop: Any = self.loop
        self._loss.add_done_callback(lambda loss: loop.add_callback(self._fail, loss.result()))
        return await self._unless_lost(lambda: super(LeaseClient, self)._start(**keywords))

    async def _reconnect(self) -> None:
        """The scheduler has ended, and there will be no other."""
        self.scheduler_comm = None
        for callback in self._periodic_callbacks.values():
            callback.stop()
        error = RuntimeError("the lease's Dask scheduler ended; the step's log may say why")
        asyncio.get_running_loop().call_later(_SECONDS_FOR_A_CAUSE, self._fail, error)

    def _send_to_scheduler(self, msg: dict[str, Any]) -> None:
        if msg["op"] == "update-graph":
            self.raise_if_lost()
        super()._send_to_scheduler(msg)
