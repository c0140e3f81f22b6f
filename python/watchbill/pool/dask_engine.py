"""The driver's end of the Dask engine, which needs no import of Dask."""

from __future__ import annotations

import socket

from watchbill import _core


class Tunnels:
    """A stream socket to the worker loop of each of a lease's Dask workers."""

    def __init__(self, key: str) -> None:
        self._tunnels = _core.Tunnels(key)

    def open(self, contact: str) -> socket.socket:
        """Does not block: if the worker cannot be reached, the socket reaches its end."""
        host, _, port = contact.removeprefix("tls://").rpartition(":")
        return socket.socket(fileno=self._tunnels.open(host.strip("[]"), int(port)))

    def close(self) -> None:
        self._tunnels.close()
