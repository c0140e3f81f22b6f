"""Hears the run on a lease's link, and asks it for what only the run can do."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from watchbill import _core
from watchbill.pool import failures

if TYPE_CHECKING:
    from watchbill.base.types import LeaseCost, LeaseTerms, ToProcess

_SECONDS_FOR_THE_MINIMUM = 60
# The run may take back, unannounced, a worker above the minimum that has not joined yet.
_SECONDS_FOR_THE_REST = 2

Loss = concurrent.futures.Future[BaseException]


class Roster:
    def __init__(
        self, link: _core.Link, exchange: _core.Exchange, terms: LeaseTerms, owner: str
    ) -> None:
        self.trouble: str | None = None  # why the lease can run nothing more
        self._link = link
        self._exchange = exchange
        self._terms = terms
        self._owner = owner
        self._changed = threading.Condition()
        self._joined = 0
        self._dask_address: str | None = None
        self._dask_loss: Loss | None = None  # set from a block's start until its processes are gone
        self._digests: dict[str, str] | None = None
        self._cost: LeaseCost | None = None
        self._is_over = False
        self._thread = threading.Thread(target=self._listen, name="watchbill-lease", daemon=True)
        self._thread.start()

    def await_workers(self) -> None:
        def have(count: int) -> bool:
            return self._joined >= count or self.trouble is not None

        with self._changed:
            self._changed.wait_for(
                lambda: have(self._terms["min_workers"]), _SECONDS_FOR_THE_MINIMUM
            )
            self._changed.wait_for(lambda: have(self._terms["granted"]), _SECONDS_FOR_THE_REST)
        if self.trouble is not None:
            raise concurrent.futures.BrokenExecutor(self.trouble)

    @contextlib.contextmanager
    def dask_cluster(self, scratch: str) -> Iterator[tuple[str, Loss]]:
        """Gives the address of a new Dask scheduler, and the first loss among its processes."""
        self._dask_address = None
        self._dask_loss = loss = Loss()
        self._link.send({"type": "UseDask", "scratch": scratch})
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._dask_address or loss.done() or self._is_over)
            if self._dask_address is None:
                raise loss.result() if loss.done() else RuntimeError("the pool was shut down")
            yield self._dask_address, loss
        finally:
            self._link.send({"type": "UseDask"})
            with self._changed:
                self._changed.wait_for(lambda: self._dask_loss is None or self._is_over)

    def digest_in_a_new_worker(self, variable: str) -> str | None:
        with self._changed:
            self._link.send({"type": "AskDigests", "variables": [variable]})
            self._changed.wait_for(lambda: self._digests is not None or self._is_over)
            digests, self._digests = self._digests or {}, None
            return digests.get(variable)

    def close(self, cost: LeaseCost) -> LeaseCost | None:
        """Returns once the workers are gone, with the whole cost unless the run is gone too."""
        self._link.send({"type": "CloseLease", "cost": cost})
        self._thread.join()
        return self._cost

    def _listen(self) -> None:
        while self._cost is None and (message := self._link.receive()) is not None:
            try:
                self._hear(message)
            except Exception as error:
                self.fail(f"the driver could not follow the run: {failures.summary(error)}")
            with self._changed:
                self._changed.notify_all()
        if self._cost is None:
            self.fail("the pool's scheduler is gone")
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def _hear(self, message: ToProcess) -> None:
        match message["type"]:
            case "WorkerJoined" | "WorkerLoss" | "RelayLost" | "Drain" | "LeaseFinal":
                self._exchange.hear(message)
                self._joined += message["type"] == "WorkerJoined"
            case "DaskReady":
                self._dask_address = message["address"]
            case "DaskLost":
                self._fail_dask(failures.loss_of(message["loss"], self._owner))
            case "DaskClosed":
                self._dask_loss = None
            case "Digests":
                self._digests = message["digests"]
            case "LeaseFailed":
                self.fail(message["error"])
            case "CloseLease":
                self._cost = message["cost"]

    def _fail_dask(self, error: BaseException) -> None:
        with self._changed:
            if (loss := self._dask_loss) is not None and not loss.done():
                loss.set_result(error)
            self._changed.notify_all()

    def fail(self, why: str) -> None:
        """Break the pool, so that every piece fails."""
        with self._changed:
            self.trouble = self.trouble or why
        self._exchange.closed = True
        self._exchange.abandon(why)
        self._fail_dask(concurrent.futures.BrokenExecutor(why))
