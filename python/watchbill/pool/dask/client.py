"""The client behind `pool.dask()`. Once a worker is lost, every call on it raises that loss."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

import dask.config
import distributed
from distributed.comm.core import CommClosedError

from watchbill.pool.dask import settings

# A broken connection is often the first sign of a lost worker. Its resident then names the cause.
_SECONDS_FOR_A_CAUSE = 10
_SECONDS_TO_CLOSE = 10


@contextlib.contextmanager
def client(address: str, key: str, loss: Future[BaseException]) -> Iterator[distributed.Client]:
    """A client on the scheduler at `address`, as Dask's default.

    The pool gives `loss` its result, the error to raise, when it hears that a worker is lost.
    """
    with contextlib.ExitStack() as stack:
        # Dask does not restore "scheduler" if the caller has a client of its own.
        stack.enter_context(dask.config.set(settings.NO_DEADLINES, scheduler="dask.distributed"))
        security = stack.enter_context(settings.credentials(key))
        lease = LeaseClient(address, security, loss)
        stack.callback(lease.end)
        stack.enter_context(lease.as_current())
        yield lease
        lease.raise_if_lost()


def _unless_lost(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def checked(client: LeaseClient, /, *args: Any, **keywords: Any) -> Any:
        client.raise_if_lost()
        return method(client, *args, **keywords)

    return checked


class LeaseClient(distributed.Client):
    submit = _unless_lost(distributed.Client.submit)
    map = _unless_lost(distributed.Client.map)
    compute = _unless_lost(distributed.Client.compute)
    persist = _unless_lost(distributed.Client.persist)
    get = _unless_lost(distributed.Client.get)

    def __init__(self, address: str, security: Any, loss: Future[BaseException]) -> None:
        self.loss = loss
        self.lost = asyncio.Event()
        self.is_ending = False
        # Results come straight from the workers: the scheduler has no memory booked for them.
        super().__init__(address, security=security, direct_to_workers=True)
        loop: Any = self.loop
        loss.add_done_callback(lambda _: self.is_ending or loop.add_callback(self.fail_futures))

    @property
    def dashboard_link(self) -> None:
        return None

    def raise_if_lost(self) -> None:
        if self.loss.done():
            raise self.loss.result()

    def end(self) -> None:
        self.is_ending = True
        logger = logging.getLogger("distributed.client")
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            if self.loss.done():  # it would complain of each connection that it cannot close
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
            self.close(timeout=_SECONDS_TO_CLOSE)

    def sync(self, func: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Every call that waits on the cluster comes through here."""

        def call(*args: Any, **keywords: Any) -> Awaitable[Any]:
            return self.race_with_loss(lambda: func(*args, **keywords))

        return super().sync(call, *args, **keywords)

    async def race_with_loss(self, start: Callable[[], Awaitable[Any]]) -> Any:
        self.raise_if_lost()
        work = asyncio.ensure_future(start())
        lost = asyncio.ensure_future(self.lost.wait())
        try:
            await asyncio.wait([work, lost], return_when=asyncio.FIRST_COMPLETED)
            error = work.exception() if work.done() and not work.cancelled() else None
            is_cut_off = self.status == "connecting" or isinstance(error, CommClosedError)
            if is_cut_off:
                await asyncio.wait([lost], timeout=_SECONDS_FOR_A_CAUSE)
            self.raise_if_lost()
            return work.result()
        finally:
            work.cancel()
            lost.cancel()

    def fail_futures(self) -> None:
        self.lost.set()
        # What Dask was waiting for now fails too, and nobody is left to collect its errors.
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        for state in list(self.futures.values()):
            state.set_error(self.loss.result(), None)
