"""The points at which `watchbill check` watches a run. In any other run they do nothing."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from watchbill.check.watcher import Watcher

watcher: Watcher | None = None


def errand_starting(errand: dict[str, Any]) -> None:
    """A process has just been forked, and has one thread. May return in a child of it."""
    if watcher is not None:
        watcher.start(errand)


def user_code(piece: str | None) -> AbstractContextManager[None]:
    """Surrounds a piece, or with None the body of a step."""
    return nullcontext() if watcher is None else watcher.user_code(piece)


def launching(request: dict[str, Any]) -> None:
    """An MPI launch is about to be asked for. May change its `args` and `directory`."""
    if watcher is not None:
        watcher.trace_ranks(request)
