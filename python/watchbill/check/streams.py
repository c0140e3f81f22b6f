"""Tells a step's own printing from its logger's, and from libraries' warnings.

All that Python writes goes to a second descriptor for the log. Whatever the tracer then sees on
descriptors 1 and 2 comes from a C library or a subprocess.
"""

from __future__ import annotations

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TextIO

from watchbill.check.origin import UsersCode

if TYPE_CHECKING:
    from watchbill.base.types import NotebookEntry


class _Stream(io.TextIOWrapper):
    def __init__(self, log: TextIO, number: int, written: Callable[[], None]) -> None:
        # Its `buffer` and `fileno()` lead to the real descriptor, where the tracer takes over.
        super().__init__(io.FileIO(number, "w", closefd=False), log.encoding)
        self._log = log
        self._written = written

    def write(self, text: str) -> int:
        if text:
            self._written()
        return self._log.write(text)


def watch_streams(users: UsersCode, note: Callable[[NotebookEntry], None]) -> None:
    """For the rest of this process's life."""
    second = io.FileIO(os.dup(1), "w")
    log = io.TextIOWrapper(second, errors="backslashreplace", write_through=True)
    originals = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    for stream in originals:
        if stream is not None:
            stream.flush()

    def seen(subject: str) -> None:
        if not users.is_importing_library():
            line = users.line_at(sys._getframe())
            note({"kind": "logging", "subject": subject, "action": "writes to", "at": line})

    def emit(handler: Any, record: logging.LogRecord) -> None:
        is_watched = isinstance(handler.stream, _Stream)
        if not is_watched and handler.stream not in originals:
            plain_emit(handler, record)
            return
        if record.pathname in users and not record.name.startswith("watchbill"):
            if handler is logging.lastResort or handler in logging.root.handlers:
                seen("the root logger")
            elif is_watched:  # a handler of the step's own making
                seen("stdout" if handler.stream is sys.stdout else "stderr")
        try:
            log.write(handler.format(record) + handler.terminator)
        except Exception:
            handler.handleError(record)

    def root_is_enabled(level: int) -> bool:
        if _asked_by_user(users):
            seen("the root logger")
        return logging.Logger.isEnabledFor(logging.root, level)

    def show_warning(message: Any, category: Any, filename: str, lineno: int, *_: Any) -> None:
        log.write(warnings.formatwarning(message, category, filename, lineno))

    plain_emit = logging.StreamHandler.emit
    logging.StreamHandler.emit = emit  # type: ignore[method-assign, assignment]
    logging.root.isEnabledFor = root_is_enabled  # type: ignore[method-assign]
    warnings.showwarning = show_warning  # type: ignore[assignment]
    sys.stdout = _Stream(log, 1, lambda: seen("stdout"))
    sys.stderr = _Stream(log, 2, lambda: seen("stderr"))


def _asked_by_user(users: UsersCode) -> bool:
    frame: Any = sys._getframe(2)
    while frame.f_code.co_filename == logging.__file__ and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename in users
