"""The worker's end of a tunnel: bytes between a Dask comm's TLS socket and the worker loop.

Each direction holds one buffer at most, so a slow reader holds its writer back. Results stay in
the local socket until they have been handed to TCP. So the worker loop can tell when they have
left, and wait for that before it starts a piece that might keep the GIL from this thread.
"""

from __future__ import annotations

import contextlib
import select
import socket
import ssl

_BUFFER_BYTES = 256 << 10
_RECORD_BYTES = 16 << 10  # the most that TLS gives in one read
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def relay(remote: ssl.SSLSocket, local: socket.socket) -> None:
    """Return when either socket reaches its end."""
    local.setblocking(False)
    bundles, results = _Bundles(remote, local), _Results(local, remote)
    far, near = remote.fileno(), local.fileno()
    poll = select.poll()
    with contextlib.suppress(OSError, EOFError):
        remote.send(b"\0")  # tells the driver that Dask no longer reads from this socket
        while True:
            events = {far: 0, near: 0}
            events[near if bundles.held else far] |= (
                select.POLLOUT if bundles.held else select.POLLIN
            )
            events[far if results.held else near] |= (
                select.POLLOUT if results.held else select.POLLIN
            )
            poll.register(far, events[far])
            poll.register(near, events[near])
            for descriptor, event in poll.poll():
                if event & ~(select.POLLIN | select.POLLOUT):
                    return
                if event & select.POLLIN:
                    (bundles if descriptor == far else results).take()
                if event & select.POLLOUT:
                    (results if descriptor == far else bundles).give()


class _Direction:
    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source = source
        self.sink = sink
        self.buffer = memoryview(bytearray(_BUFFER_BYTES))
        self.held = self.buffer[:0]

    def give(self) -> None:
        try:
            while self.held:
                self.held = self.held[self.sink.send(self.held) :]
        except _WOULD_BLOCK:
            pass


class _Bundles(_Direction):
    def take(self) -> None:
        # With room for a whole record, nothing is left inside TLS where poll would not see it.
        size, count = 0, _RECORD_BYTES
        try:
            while count == _RECORD_BYTES and size < _BUFFER_BYTES:
                count = self.source.recv_into(self.buffer[size:])
                size += count
        except _WOULD_BLOCK:
            pass
        if not count:
            raise EOFError
        self.held = self.buffer[:size]
        self.give()


class _Results(_Direction):
    size = 0

    def take(self) -> None:
        self.size = self.source.recv_into(self.buffer, 0, socket.MSG_PEEK)
        if not self.size:
            raise EOFError
        self.held = self.buffer[: self.size]
        self.give()

    def give(self) -> None:
        super().give()
        if not self.held:
            self.source.recv_into(self.buffer, self.size)
