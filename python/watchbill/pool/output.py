"""Marks each line that a piece prints or logs with the piece's name."""

from __future__ import annotations

import io
import logging
import os
import sys
import threading
from typing import Any

from watchbill import _core

_LONGEST_HELD = 1 << 16


class _MarkedLines(io.RawIOBase):
    """Writes whole lines in one call, so that those of many workers do not mix in a log."""

    def __init__(self, descriptor: int, loop: _core.WorkerLoop) -> None:
        self._descriptor = descriptor
        self._loop = loop
        self._begun: dict[int, bytes] = {}  # each thread's unfinished line

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        """The next piece needs it."""

    def write(self, data: Any) -> int:
        given, thread = bytes(data), threading.get_ident()
        *lines, rest = (self._begun.pop(thread, b"") + given).split(b"\n")
        if len(rest) > _LONGEST_HELD:
            lines.append(rest)
        elif rest:
            self._begun[thread] = rest
            self._loop.want_attention()
        label = self._loop.label()
        mark = b"" if label is None else f"[{label}] ".encode()
        text = b"".join(mark + line + b"\n" for line in lines)
        while text:
            text = text[os.write(self._descriptor, text) :]
        return len(given)

    def end_line(self) -> None:
        if threading.get_ident() in self._begun:
            self.write(b"\n")
        if self._begun:
            self._loop.want_attention()


class Output:
    """Takes over `sys.stdout` and `sys.stderr`."""

    def __init__(self, loop: _core.WorkerLoop) -> None:
        self._files = _MarkedLines(1, loop), _MarkedLines(2, loop)
        stdout, stderr = (
            io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)  # type: ignore[type-var]
            for file in self._files
        )
        sys.stdout, sys.stderr = stdout, stderr

        self.logger = logging.getLogger("watchbill.piece")
        self.logger.setLevel(logging.INFO)
        self.logger.propagate = False
        self.logger.addHandler(logging.StreamHandler(stdout))

    def end_lines(self) -> None:
        for file in self._files:
            file.end_line()
