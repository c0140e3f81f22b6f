"""Hears the run on a lease's link, and connects each worker that joins."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from watchbill import _core
from watchbill.pool import failures

if TYPE_CHECKING:
    from watchbill.base.types import LeaseCost, LeaseTerms, ToProcess, WorkerJoined

_SECONDS_FOR_THE_MINIMUM = 60
# The run may take back, unannounced, a worker above the minimum that has not joined yet.
_SECONDS_FOR_THE_REST = 2

Loss = concurrent.futures.Future[BaseException]


class Roster:
    def __init__(
        self, link: _core.Link, exchange: _core.Exchange, terms: LeaseTerms, owner: str
    ) -> None:
        self.engine = terms["engine"]
        self.trouble: str | None = None  # why the lease can run nothing more
        self._link = link
        self._exchange = exchange
        self._terms = terms
        self._owner = owner
        self._tunnels: _core.Tunnels | None = None
        self._changed = threading.Condition()
        self._joined = 0
        self._dask_ready: tuple[str, list[str]] | None = None  # its scheduler and workers
        self._dask_loss: Loss | None = None
        self._dask_workers: set[int] = set()  # those of the latest block that are still here
        self._cost: LeaseCost | None = None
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
        self._raise_trouble()

    @contextlib.contextmanager
    def on_dask(
        self, at_rest: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> Iterator[tuple[str, list[str], Loss]]:
        """Freezes the lease on Dask. Gives its scheduler, its workers, and their first loss."""
        self._dask_ready = None
        self._link.send({"type": "UseDask", "wanted": True})
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._dask_ready or self.trouble)
            self._raise_trouble()
            assert self._dask_ready is not None and self._dask_loss is not None
            yield *self._dask_ready, self._dask_loss
        finally:
            loss, self._dask_loss = self._dask_loss, None
            if loss is None or not loss.done() or self.trouble:
                self._link.send({"type": "UseDask", "wanted": False})
            else:
                # After a loss the run replaces the other workers too, so they must hold no piece.
                with at_rest(), self._changed:
                    self._link.send({"type": "UseDask", "wanted": False})
                    self._changed.wait_for(
                        lambda: not self._dask_workers or self.trouble, _SECONDS_FOR_THE_MINIMUM
                    )

    def close(self, cost: LeaseCost) -> LeaseCost | None:
        """Returns once the workers are gone, with the whole cost unless the run is gone too."""
        self._link.send({"type": "CloseLease", "cost": cost})
        self._thread.join()
        if self._tunnels is not None:
            self._tunnels.close()
        return self._cost

    def _raise_trouble(self) -> None:
        if self.trouble is not None:
            raise concurrent.futures.BrokenExecutor(self.trouble)

    def _listen(self) -> None:
        while (message := self._link.receive()) is not None:
            if message["type"] == "CloseLease":
                self._cost = message["cost"]
                return
            try:
                self._hear(message)
            except Exception as error:
                self._break(f"the driver could not follow the run: {failures.summary(error)}")
            with self._changed:
                self._changed.notify_all()
        self._break("the pool's scheduler is gone")

    def _hear(self, message: ToProcess) -> None:
        match message["type"]:
            case "WorkerJoined":
                self._exchange.join(message, self._connect(message))
                self._joined += 1
            case "WorkerLoss":
                self._exchange.hear(message)
                self._dask_workers.discard(message["worker"])
                self._fail_dask(failures.loss_of(message, self._owner))
            case "WorkerRetired" | "Drain":
                self._exchange.hear(message)
                self._dask_workers.discard(message["worker"])
            case "LeaseFinal":
                self._exchange.hear(message)
            case "DaskReady":
                contacts = {each["worker"]: each["contact"] for each in self._exchange.workers()}
                present = [contacts[worker] for worker in message["workers"] if worker in contacts]
                self._dask_workers = contacts.keys() & message["workers"]
                self._dask_loss = Loss()
                self._dask_ready = message["address"], present
            case "LeaseFailed":
                self._break(message["error"])

    def _connect(self, worker: WorkerJoined) -> int:
        self.engine = worker["engine"]
        if self.engine == "embedded":
            return _core.call_worker(worker["contact"])
        if self._tunnels is None:
            self._tunnels = _core.Tunnels(self._terms["key"])
        host, _, port = worker["contact"].removeprefix("tls://").rpartition(":")
        return self._tunnels.open(host.strip("[]"), int(port))

    def _fail_dask(self, error: BaseException) -> None:
        if (loss := self._dask_loss) is not None and not loss.done():
            loss.set_result(error)

    def _break(self, why: str) -> None:
        with self._changed:
            self.trouble = self.trouble or why
            self._changed.notify_all()
        self._exchange.closed = True
        self._exchange.abandon(why)
        self._fail_dask(concurrent.futures.BrokenExecutor(why))
