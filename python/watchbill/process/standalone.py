"""A run of one lease, whose driver is the program that made a `wb.Pool`."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
import time
from typing import TYPE_CHECKING

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.process import entries

if TYPE_CHECKING:
    from watchbill.base.types import StartPool

_STOP_PATIENCE = 30  # seconds


class Standalone:
    """The scheduler's process, and the link to it. It ends by itself when its caller does.

    It is a new Python and never a fork of the caller, so that what the workers see does not depend
    on whether they are on the caller's node.
    """

    def __init__(self, request: StartPool) -> None:
        self.began = time.monotonic()
        self.imports_began = time.time_ns()
        ours, theirs = socket.socketpair()
        with theirs:
            self._pid = _spawn(theirs)
        self._owner = os.getpid()
        self.link = _core.Link(ours.detach())
        try:
            self.link.send(request)
            # In Python, so that Ctrl-C is heard while the nodes start.
            _wait_for(self.link, select.POLLIN, None)
            answer = self.link.receive()
            if answer is None:
                raise RuntimeError("the pool's scheduler ended before the pool could start")
            if answer["type"] == "Refused":
                raise Refusal(answer["cause"], answer["hint"])
        except BaseException:
            self.close()
            raise
        assert answer["type"] == "LeaseTerms"
        self.terms = answer

    def close(self) -> None:
        """Return once every process of the pool is gone."""
        if self._owner != os.getpid():
            return
        self._owner = 0
        self.link.send({"type": "Stop"})
        # The scheduler holds its end of the link to the last.
        if not _wait_for(self.link, select.POLLRDHUP, _STOP_PATIENCE * 1000):
            os.kill(self._pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        self.link.close()


def _wait_for(link: _core.Link, event: int, milliseconds: int | None) -> bool:
    poll = select.poll()
    poll.register(link.fileno(), event)
    return bool(poll.poll(milliseconds))


def _spawn(theirs: socket.socket) -> int:
    entries.flush_streams()
    descriptor = 4 if theirs.fileno() == 3 else 3
    program = (
        "import os, sys; os.setsid(); sys.path.append(sys.argv[1]); from watchbill import _core; "
        f"_core.serve_pool({descriptor})"
    )
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-c", program, os.path.dirname(entries.PACKAGE)],
        os.environ,
        file_actions=[
            (os.POSIX_SPAWN_DUP2, theirs.fileno(), descriptor),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        ],
        setsigmask=(),
    )
