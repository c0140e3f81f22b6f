"""The points at which `watchbill check` watches a run. In any other run they do nothing."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol


class Watcher(Protocol):
    def start(self, spec: dict[str, Any]) -> None: ...
    def user_code(self, piece: str | None) -> AbstractContextManager[None]: ...
    def trace_ranks(self, request: dict[str, Any]) -> None: ...


watcher: Watcher | None = None


def process_starting(spec: dict[str, Any]) -> None:
    """A process has just been forked, and has one thread. May return in a child of it."""
    if watcher is not None:
        watcher.start(spec)


def user_code(piece: str | None) -> AbstractContextManager[None]:
    """Surrounds a piece, or with None the body of a step."""
    return nullcontext() if watcher is None else watcher.user_code(piece)


def launching(request: dict[str, Any]) -> None:
    """An MPI launch is about to be asked for. May change its `args` and `directory`."""
    if watcher is not None:
        watcher.trace_ranks(request)
