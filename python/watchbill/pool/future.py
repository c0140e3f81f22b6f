"""A real Future that makes its lock only when someone needs it."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures._base import FINISHED, PENDING, RUNNING
from typing import Any, TypeVar

from watchbill import _core

Result = TypeVar("Result")


class _MadeOnUse:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, future: Future[Any] | None, owner: type) -> Any:
        if future is None:
            return self
        if not future._watched:
            future._watched = True
            if future._state != FINISHED:
                future._exchange.hurry()
        return vars(future).setdefault(self._name, self._make())


class Future(concurrent.futures.Future[Result]):
    """The `concurrent.futures.Future` of one piece, which can be cancelled while it runs."""

    # Until it is `_watched`, the core finishes it by storing `_result` and `_state`.
    _condition: Any = _MadeOnUse(threading.Condition)
    _waiters: Any = _MadeOnUse(list)
    _done_callbacks: Any = _MadeOnUse(list)
    _piece = 0
    _watched = False
    _state = PENDING
    _result: Any = None
    _exception: BaseException | None = None

    def __init__(self, exchange: _core.Exchange, group: _core.Group) -> None:
        self._exchange = exchange
        self._group = group

    def __repr__(self) -> str:
        self.running()
        return super().__repr__()

    def result(self, timeout: float | None = None) -> Result:
        if self._state != FINISHED and timeout != 0:
            self._exchange.help(self._piece)
        if self._state == FINISHED and self._exception is None:
            return self._result  # type: ignore[no-any-return]
        try:
            return super().result(timeout)
        finally:
            del self  # or the exception's traceback and this future would hold each other

    def done(self) -> bool:
        return self._state not in (PENDING, RUNNING)

    def running(self) -> bool:
        sent = not self.done() and self._exchange.is_sent(self._piece)
        with self._condition:
            if not self.done():
                self._state = RUNNING if sent else PENDING
            return self._state == RUNNING

    def cancel(self) -> bool:
        """Stop the piece. If it is running, its worker is killed and replaced."""
        if not self.done() and self._exchange.cancel(self._piece):
            self._withdrawn()
        return self.cancelled()

    def _withdrawn(self) -> None:
        with self._condition:
            if self.done():
                return
            self._state = concurrent.futures._base.CANCELLED
            self._condition.notify_all()
            self.set_running_or_notify_cancel()
        self._invoke_callbacks()  # type: ignore[attr-defined]

    def _succeed(self, result: Result) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self.set_result(result)

    def _fail(self, piece: int, error: BaseException) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self.set_exception(error)
