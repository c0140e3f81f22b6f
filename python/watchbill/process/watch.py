"""The points at which `watchbill check` watches a run. In any other run they do nothing."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from watchbill.base.types import MpiRequest, ProcessSpec


class Watcher(Protocol):
    def start(self, spec: ProcessSpec) -> None: ...
    def user_code(self, piece: str | None) -> AbstractContextManager[None]: ...
    def trace_ranks(self, request: MpiRequest) -> None: ...


watcher: Watcher | None = None


def process_starting(spec: ProcessSpec) -> None:
    """A process has just been forked, and has one thread. May return in a child of it."""
    if watcher is not None:
        watcher.start(spec)


def user_code(piece: str | None) -> AbstractContextManager[None]:
    """Surrounds a piece, or with None the body of a step."""
    return nullcontext() if watcher is None else watcher.user_code(piece)


def launching(request: MpiRequest) -> None:
    """An MPI launch is about to be asked for. May change its `args` and `directory`."""
    if watcher is not None:
        watcher.trace_ranks(request)
