"""`pool.map`: takes items ahead of its reader only so far, and gives their results in order."""

from __future__ import annotations

import collections
import contextlib
import itertools
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

from watchbill import _core

if TYPE_CHECKING:
    from watchbill.pool.driver import Driver

_ITEMS_AHEAD = 1 << 17
_ARGUMENT_BYTES_AHEAD = 64 << 20
_SECONDS_AT_FIRST = 1.0  # taking items before `map` returns
_SECONDS_AT_A_TIME = 0.01  # taking items between two looks for results
_SECONDS_A_BATCH = 0.001  # for which a slow iterator may keep its earlier items waiting
_LARGEST_BATCH = 8192


class Map:
    """Pieces are counted by their ids, which run on from `first`."""

    def __init__(
        self,
        driver: Driver,
        group: _core.Group,
        first: int,
        items: Iterator[Any],
        *,
        finite: bool,
        buffersize: int | None,
        bar: Any,
    ) -> None:
        self._group = group
        self._driver = driver
        self._state = driver.capture.pin()
        self._first = first
        self._finite = finite
        self._buffersize = buffersize
        self._bar = bar
        # However large the items, there are enough to keep every worker busy.
        self._fewest_ahead: int = 2 * driver.terms["workers"] * driver.terms["pieces_per_worker"]

        self._feeding = threading.RLock()
        self._items: Iterator[Any] | None = items
        self._fed = first
        self._batch = 1
        self._batches: collections.deque[tuple[int, int]] = collections.deque()  # end, bytes
        self._argument_bytes = 0

        self._changed = threading.Condition()
        self._runs: dict[int, list[Any] | BaseException] = {}
        self._settled = 0
        self._ending: BaseException | None = None  # for the reader, after the last result
        self._read = first
        self._reading = False
        self._wanted = True
        self._unbounded = False
        self._ended = False

    def start(self) -> None:
        self._driver.exchange.expect_map(self._first, self)
        self._driver.exchange.want(self._group, self._first)
        try:
            self._feed(_SECONDS_AT_FIRST)
        except BaseException:
            self.cancel()
            raise
        if self._ending is not None:
            self.unwanted()
            raise self._ending

    def runs(self, deadline: float | None) -> Generator[Iterator[Any]]:
        """The results, a run at a time. Each is let go of as it is read."""
        self._reading = True
        try:
            while (run := self._next_run(deadline)) is not None:
                step = 1 if self._buffersize else len(run)
                run.reverse()
                while run:
                    self._read += step
                    self._feed(_SECONDS_AT_A_TIME)
                    yield map(list.pop, itertools.repeat(run, step))
        finally:
            self.cancel()

    def _next_run(self, deadline: float | None) -> list[Any] | None:
        while True:
            with self._changed:
                if self._read in self._runs:
                    return self._take_run()
                if self._items is None and (self._read == self._fed or self._ended):
                    if self._ending is not None:
                        raise self._ending
                    return None
                patience = None if deadline is None else deadline - time.monotonic()
                if patience is not None and patience <= 0:
                    raise TimeoutError
                if self._room() <= 0:
                    self._driver.exchange.hurry()
                    self._changed.wait(patience)
                    continue
            self._feed(_SECONDS_AT_A_TIME)

    def _take_run(self) -> list[Any]:
        run = self._runs.pop(self._read)
        if isinstance(run, BaseException):
            raise run
        if not self._unbounded:
            self._driver.exchange.want(self._group, self._read + len(run))
        return run

    def _room(self) -> int:
        """How many more items may be taken now."""
        if self._items is None:
            return 0
        ahead = self._fed - self._read
        if self._argument_bytes > _ARGUMENT_BYTES_AHEAD:
            return min(self._fewest_ahead, self._buffersize or _ITEMS_AHEAD) - ahead
        return (self._buffersize or _ITEMS_AHEAD) - ahead

    def _feed(self, seconds: float) -> None:
        with self._feeding:
            while self._batches and self._batches[0][0] <= self._read:
                self._argument_bytes -= self._batches.popleft()[1]
            now = time.monotonic()
            end = now + seconds
            while now < end and (room := self._room()) > 0:
                self._feed_batch(min(room, self._batch))
                before, now = now, time.monotonic()
                quick = now - before < _SECONDS_A_BATCH
                self._batch = (
                    min(self._batch * 4, _LARGEST_BATCH) if quick else self._batch // 4 or 1
                )

    def _feed_batch(self, most: int) -> None:
        if (items := self._items) is None:
            return
        count, size, stop = self._driver.exchange.feed(
            self._group, self._fed, items, most, self._state
        )
        self._fed += count
        self._batches.append((self._fed, size))
        self._argument_bytes += size
        error = stop[0] if isinstance(stop, tuple) else stop
        if not isinstance(error, Exception | None):
            raise error  # Ctrl-C
        if isinstance(stop, tuple):
            self._fed += 1
            self._driver.unsendable(self, self._fed - 1, stop[0])
        elif stop is not None:
            self._take_no_more(None if isinstance(stop, StopIteration) else stop)

    def _take_no_more(self, ending: BaseException | None) -> None:
        with self._changed:
            if self._items is not None:
                self._items, self._ending = None, ending
            self._count(0)

    def arrived(self, first: int, results: list[Any]) -> None:
        with self._changed:
            self._runs[first] = results
            self._count(len(results))

    def _fail(self, piece: int, error: BaseException) -> None:
        with self._changed:
            self._runs[piece] = error
            self._count(1)

    def _count(self, settled: int) -> None:
        self._settled += settled
        if not self._wanted:
            self._runs.clear()
            self._read = self._first + self._settled
        if self._bar is not None:
            self._bar.update(settled)
        if self._items is None and self._first + self._settled == self._fed:
            self._end()
        self._changed.notify_all()

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._driver.end_map(self, self._group)
            if self._bar is not None:
                self._bar.close()

    def cancel(self) -> None:
        """Drop the pieces that have not begun."""
        with self._changed:
            if not self._ended:
                self._items, self._ending = None, CancelledError()
                self._end()
                self._changed.notify_all()

    def unwanted(self) -> None:
        """The results were dropped unread. The work is still to be done."""
        with self._changed:
            if self._reading or self._ended:
                return
            self._wanted = False
            self._count(0)
            self._lift_bounds()
        if self._items is not None:
            with contextlib.suppress(RuntimeError):  # the interpreter is ending, and so is the pool
                threading.Thread(target=self.finish, name="watchbill-map", daemon=True).start()

    def _lift_bounds(self) -> None:
        """Let every piece that has been taken run, however far behind the reader is."""
        with self._changed:
            self._unbounded = True
            self._driver.exchange.want(self._group, None)

    def finish(self) -> None:
        """Take all the items that are left, unless they may be endless and were read in part."""
        self._lift_bounds()
        if self._reading and not self._finite:
            with self._feeding:
                self._take_no_more(self._driver.closed_error())
        while self._items is not None:
            with self._feeding:
                if self._driver.broken is not None:
                    self._take_no_more(self._driver.broken)
                elif self._wanted:
                    self._feed_batch(_LARGEST_BATCH)
                else:
                    self._feed(_SECONDS_AT_A_TIME)
            with self._changed:
                if not self._wanted and self._items is not None and self._room() <= 0:
                    self._changed.wait()
        if self._ending is not None and not self._reading:
            self._driver.note_unread(self._ending)
