"""The journal of what this process, and all that it starts, does with files.

The observer is in `src/preload`. Python adds notes of its own, on the code and options used.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from watchbill import _core

if TYPE_CHECKING:
    from watchbill.base.types import Listing

FILE_PREFIX = ".watchbill-journal."  # one for each node, in the step's directory
DIRECTORY_VARIABLE = "WATCHBILL_JOURNAL"
VARIABLES = ("LD_PRELOAD", "WATCHBILL_JOURNAL_MEMORY")  # what `start` sets in the C environment

_SEPARATOR = "\x1f"
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, from which the kernel takes the times of files


def _attach() -> _core.Observer:
    return _core.attach_observer(os.path.dirname(_core.__file__))


# A Python program that a step has started reports to that step's journal.
_observer = _attach() if VARIABLES[1] in os.environ else None
run_began = 0  # set in a fork server whose steps are observed, by `file_clock`
_replayed: set[str] = set()
setting: str | None = None  # of DIRECTORY_VARIABLE, for a launcher to pass on


def file_clock() -> int:
    return time.clock_gettime_ns(_FILE_CLOCK)


def start(
    directory: str | None = None,
    began: int = 0,
    *,
    everywhere: bool = False,
    forwards: bool = False,
) -> None:
    """Give this process a journal, which this thread writes only inside a `Span` or `everywhere`.

    `directory` is the step's. A link there cannot be written through to a file older than `began`.
    A process that `forwards` passes all that it sees on to the step's own process.
    """
    global _observer, setting
    _observer = _attach()
    setting = directory and f"{began}:{os.path.realpath(directory)}/"
    _observer.start(setting, forwards)
    _observer.pause(not everywhere)


def stop() -> None:
    if _observer is not None:
        _observer.stop()
        _observer.pause(False)


def is_started() -> bool:
    return _observer is not None and _observer.is_started


def note(kind: str, *words: str) -> None:
    if _observer is not None:
        _observer.note(_SEPARATOR.join((kind, *words)))


def forward() -> None:
    """Pass on what has been seen, before a result after which this process may be ended."""
    if _observer is not None:
        _observer.collect()


def replay_once(key: str, entries: bytes) -> None:
    """Count what another span saw as seen here too, once for each span that begins here."""
    if _observer is not None and key not in _replayed:
        _replayed.add(key)
        _observer.replay(entries)


@contextlib.contextmanager
def paused(pause: bool = True) -> Iterator[None]:
    """For watchbill's own work with files, in the calling thread."""
    if _observer is None:
        yield
        return
    before = _observer.pause(pause)
    try:
        yield
    finally:
        _observer.pause(before)


class Span:
    """All that is seen from its making until `end`, or inside its `with` block."""

    def __init__(self) -> None:
        _replayed.clear()
        self.entries = b""
        self.overflowed = self.lost = False
        self.is_observed = is_started()
        self._open = _observer.begin_span() if _observer and self.is_observed else None

    def end(self) -> None:
        # A fork that the user's code let return has nothing to collect.
        if _observer is not None and self._open is not None and is_started():
            self.entries, self.overflowed, self.lost = _observer.end_span(self._open)
        self._open = None

    @property
    def is_whole(self) -> bool:
        return self.is_observed and not self.overflowed and not self.lost

    def __enter__(self) -> Span:
        self._unpaused = paused(False)
        self._unpaused.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._unpaused.__exit__(None, None, None)
        self.end()


class Seen(NamedTuple):
    """What a journal adds up to. `src/observe/summary.hpp` describes the fields."""

    files: dict[str, str]
    sources: dict[str, str]
    listed: dict[str, Listing]
    made: set[str]
    changed: set[str]
    removed: list[str]
    cut_short: list[str]
    refused: list[str]
    unobserved: list[str]
    notes: list[str]
    whole: bool

    @classmethod
    def of(cls, memory: bytes, files: list[bytes] | None = None) -> Seen:
        found = _core.summarise_journal(memory, files or [])
        return cls(
            found["files"],
            found["sources"],
            found["listed"],
            set(found["made"]),
            set(found["changed"]),
            found["removed"],
            found["cut_short"],
            found["refused"],
            found["unobserved"],
            found["notes"],
            found["whole"],
        )

    def noted(self, kind: str) -> list[list[str]]:
        start = kind + _SEPARATOR
        return [text.split(_SEPARATOR)[1:] for text in self.notes if text.startswith(start)]
