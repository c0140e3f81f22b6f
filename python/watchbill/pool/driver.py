"""The submitting end of a lease: its link to the run, its failures, and its end.

Two threads serve it, beside the core's own. One hears the run; the other finishes futures and calls
their callbacks, so a slow callback delays neither dispatching nor timeouts.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.pool import failures
from watchbill.pool.facts import Cost, Lease
from watchbill.pool.groups import Groups
from watchbill.pool.options import Options, Receipts, WorkerStart
from watchbill.pool.roster import Roster
from watchbill.pool.state.capture import Capture

if TYPE_CHECKING:
    import distributed

    from watchbill.base.types import LeaseTerms, PieceFailed
    from watchbill.pool.future import Future
    from watchbill.pool.mapping import Map
    from watchbill.process.standalone import Standalone

_MOST_FAILURES_RECORDED = 100
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1

drivers: weakref.WeakSet[Driver] = weakref.WeakSet()


def _disown_all() -> None:
    for driver in drivers:
        driver.disown()


os.register_at_fork(after_in_child=_disown_all)


class Driver:
    """Every pool starts here. A `wb.Pool` also gives the scheduler that it started for itself."""

    def __init__(
        self,
        link: _core.Link,
        terms: LeaseTerms,
        receipts: Receipts,
        start: WorkerStart,
        scheduler: Standalone | None = None,
    ) -> None:
        began = scheduler.began if scheduler else time.monotonic()
        self.terms = terms
        self.receipts = receipts
        self.options = Options(retries=terms["retries"])
        self.exchange = _core.Exchange(terms, start.most_pieces, link)
        self.groups = functools.lru_cache(64)(functools.partial(Groups, self))
        self.tolerant = terms["retries"] > 0  # whether any work was to outlive a lost worker
        self.uncovered = 0  # failures that `may_fail` did not cover
        self.first_failures: list[tuple[BaseException, str]] = []  # of those, each with one line

        self._link = link
        self._step = terms.get("step")
        self._scheduler = scheduler
        self.at_end = contextlib.ExitStack()
        self._recorded = 0
        self._disowned = False
        self._maps: set[Map] = set()
        self._closing = threading.Lock()
        self._final_cost: Cost | None = None
        self._dask_block = threading.RLock()
        self._dask_client: distributed.Client | None = None
        self._roster = Roster(link, self.exchange, terms, self.owner)
        self.capture = Capture(
            self.exchange, start.environment, start.shared, self._roster.digest_in_a_new_worker
        )
        self._spill_in = receipts.directory or os.getcwd()
        self._deliverer = threading.Thread(
            target=self.exchange.deliver,
            args=(self._failed,),
            name="watchbill-results",
            daemon=True,
        )
        self._deliverer.start()
        self._start_seconds = 0.0
        drivers.add(self)
        try:
            if start.initializer is not None:
                self.capture.set_initializer(start.initializer, start.initargs)
            self._roster.await_workers()
        except BaseException:
            self.abort()
            raise
        self._start_seconds = time.monotonic() - began

    @property
    def owner(self) -> str:
        return f"step '{self._step}'" if self._step else "the pool"

    @property
    def broken(self) -> BaseException | None:
        why = self._roster.trouble
        return None if why is None else concurrent.futures.BrokenExecutor(why)

    def closed_error(self) -> BaseException:
        return self.broken or RuntimeError("cannot schedule new futures after shutdown")

    def disown(self) -> None:
        """In a fork of the driver's process, which has its sockets but none of its threads."""
        self.exchange.closed = self._disowned = True
        self._roster.trouble = "a pool cannot be used in a forked process"

    def subject(self, piece: str) -> str:
        return f"piece '{piece}' of {self.owner}" if self._step else f"piece '{piece}'"

    def lease(self) -> Lease:
        nodes = self.exchange.workers_by_node()
        return Lease(sum(nodes.values()), sorted(nodes), self.terms.get("memory_per_worker"))

    def cost(self) -> Cost:
        if self._final_cost is not None:
            return self._final_cost
        return Cost.read({**self.exchange.cost(), "start_seconds": self._start_seconds})

    def begin_map(self, work: Map) -> None:
        self._maps.add(work)
        if self.exchange.closed:
            work.cancel()
            raise self.closed_error()

    def end_map(self, work: Map, group: _core.Group) -> None:
        self._maps.discard(work)
        self.exchange.end_map(group)

    def unsendable(self, target: Future[Any] | Map, piece: int, error: BaseException) -> None:
        self._fail_here(target, piece, error, "sending")

    def note_unread(self, error: BaseException) -> None:
        """A map's iterable raised, and its reader may never come to see that."""
        if not isinstance(error, concurrent.futures.CancelledError):
            self._note(error, f"the items of a map raised {failures.summary(error)}")

    def _fail_here(
        self, target: Future[Any] | Map, piece: int, error: BaseException, stage: str
    ) -> None:
        subject = self.subject(target._group.label(piece))
        self._fail(target, target._group, piece, failures.noted(error, subject, stage), None, stage)

    def _failed(
        self,
        target: Future[Any] | Map | None,
        first: int,
        count: int,
        facts: _core.Failure | BaseException,
    ) -> None:
        if isinstance(facts, BaseException):
            assert target is not None
            return self._fail_here(target, first, facts, "receiving")
        group = facts.group
        if facts.cause == "unfit":
            lease = self.lease()
            where = ", ".join(lease.nodes) or "no node"
            facts.detail = (
                f"{group.asked}, but the pool can get no more workers than its {lease.workers} "
                f"on {where}"
            )
        for piece in range(first, first + count):
            if piece < first + _MOST_FAILURES_RECORDED:  # a map raises only its first error
                label = group.label(piece)
                error = failures.error_for(facts, label, self.subject(label))
            self._fail(target, group, piece, error, facts.node, facts.cause)
        if isinstance(error, failures.NoWorkerCanStart):
            self._roster.fail(str(error))

    def _fail(
        self,
        target: Future[Any] | Map | None,
        group: _core.Group,
        piece: int,
        error: BaseException,
        node: str | None,
        cause: str,
    ) -> None:
        if self._step and cause != "broken":
            label, line = group.label(piece), failures.summary(error)
            if self._recorded < _MOST_FAILURES_RECORDED:
                self._recorded += 1
                event: PieceFailed = {
                    "step": self._step,
                    "piece": label,
                    "node": node or None,
                    "cause": cause,
                    "error": line,
                }
                self._link.send({"type": "PieceFailure", "event": event})
            if not group.may_fail:
                where = f" on {node}" if node else ""
                self._note(error, f"{self.subject(label)} failed{where}: {line}")
        if target is not None:
            target._fail(piece, error)

    def _note(self, error: BaseException, line: str) -> None:
        self.uncovered += 1
        if self._step and len(self.first_failures) < _MOST_FAILURES_RECORDED:
            self.first_failures.append((error, line))

    @contextlib.contextmanager
    def dask(self) -> Iterator[distributed.Client]:
        import shutil
        import tempfile

        from watchbill.pool.dask.client import client

        with self._dask_block, contextlib.ExitStack() as stack:
            if self.exchange.closed:
                raise self.closed_error()
            if self._dask_client is None:
                scratch = tempfile.mkdtemp(prefix="dask-spill-", dir=self._spill_in)
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
                address, loss = stack.enter_context(self._roster.dask_cluster(scratch))
                self._dask_client = stack.enter_context(client(address, self.terms["key"], loss))
                stack.callback(setattr, self, "_dask_client", None)
            yield self._dask_client

    def shutdown(self, *, wait: bool = True, cancel_futures: bool = False) -> None:
        if self._disowned:
            return
        self.exchange.closed = True
        if cancel_futures:
            self._cancel_queued()
        if wait and threading.current_thread() is not self._deliverer:
            self._close(patiently=True)
        elif self._final_cost is None:
            threading.Thread(target=self._close, args=(True,), daemon=True).start()

    def abort(self) -> None:
        """Shut down at once, stopping whatever is running."""
        if not self._disowned:
            self._abandon()
            self._close(patiently=False)

    def _cancel_queued(self) -> None:
        for work in list(self._maps):
            work.cancel()
        for future in self.exchange.withdraw_queued():
            future._withdrawn()

    def _abandon(self) -> None:
        self.exchange.closed = True
        self._cancel_queued()
        self.exchange.abandon("the pool was stopped")

    def _close(self, patiently: bool) -> None:
        with self._closing:
            if self._final_cost is not None:
                return
            try:
                if patiently:
                    for work in list(self._maps):
                        work.finish()
                    while not self.exchange.wait_until_idle(_SECONDS_BETWEEN_SIGNAL_CHECKS):
                        pass
            except BaseException:
                self._abandon()
                raise
            finally:
                self._release()

    def _release(self) -> None:
        began = time.monotonic()
        self.exchange.stop()
        self._final_cost = self.cost()
        try:
            if whole := self._roster.close(self.exchange.cost()):
                self._final_cost = Cost.read(whole)
        finally:
            if self._scheduler:
                self._scheduler.close()
            self.at_end.close()
        if self._scheduler:  # starting and stopping it are part of the cost
            self._final_cost = dataclasses.replace(
                self._final_cost,
                start_seconds=self._start_seconds,
                stop_seconds=time.monotonic() - began,
            )
        self._deliverer.join()
        self.groups.cache_clear()
        self.exchange.release()
