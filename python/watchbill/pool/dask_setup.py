"""What a lease's Dask scheduler, workers and client have in common: settings, keys, no files.

These modules override parts of Dask that it does not promise to keep, which is why the package
pins Dask's version.
"""

from __future__ import annotations

import contextlib
import logging
import ssl
import sys
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed.core
from distributed.comm.addressing import unparse_host_port
from distributed.comm.core import CommClosedError
from distributed.security import Security

from watchbill import _core

# Residents decide when a worker is lost. Dask's own deadlines would take a worker that holds the
# GIL for a dead one, and run its tasks again.
PATIENCE = "24h"
NO_DEADLINES = {
    "distributed.comm.timeouts.connect": PATIENCE,
    "distributed.comm.timeouts.tcp": PATIENCE,
}

_SERVER_SETTINGS: dict[str, Any] = {
    **NO_DEADLINES,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.locks.lease-timeout": PATIENCE,
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.preload": [],
    "distributed.worker.preload": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.profile.enabled": False,
    # A paused worker with nothing left to spill waits for ever; the resident names one that
    # passes its limit.
    "distributed.worker.memory.pause": False,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.log-length": 1,
    "distributed.diagnostics.nvml": False,
}

# These watch the event loop for Dask's dashboard, fifty times a second.
_UNWANTED_CALLBACKS = ("tick", "ticks", "shift_counters")


@contextlib.contextmanager
def credentials(key: str) -> Iterator[Security]:
    """Mutual TLS, with the run's one certificate as its own authority.

    Python's ssl reads keys only from paths, and Dask would write one given as text to /tmp.
    """
    with open(_core.memory_file("watchbill-key"), "w", encoding="ascii") as file:
        file.write(key)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}"
        yield Security(
            require_encryption=True,
            tls_min_version=ssl.TLSVersion.TLSv1_3,
            tls_max_version=ssl.TLSVersion.TLSv1_3,
            tls_ciphers=None,
            tls_ca_file=path,
            **{
                f"tls_{role}_{part}": path
                for role in ("client", "scheduler", "worker")
                for part in ("cert", "key")
            },
        )


def listening_address(host: str) -> str:
    return f"tls://{unparse_host_port(host, 0)}"


def configure_server_process() -> None:
    dask.config.set(_SERVER_SETTINGS)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    for chatty in ("distributed.gc", "distributed.comm.tcp"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    for part in ("worker", "scheduler", "core"):
        logging.getLogger(f"distributed.{part}").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Tracebacks from everyone who was talking to a lost worker would bury the loss itself."""
    return not (record.exc_info and isinstance(record.exc_info[1], CommClosedError))


class _NoWorkSpace:
    """Stands in for Dask's scratch space, which makes directories and takes locks in them."""

    def __init__(self, base_dir: str) -> None:
        self.base_dir = base_dir


class LeaseServer:
    """Makes a Dask server that touches no file, has no HTTP port, and sleeps until it is used."""

    local_directory: str
    periodic_callbacks: dict[str, Any]

    def __init__(self, *args: Any, **keywords: Any) -> None:
        core: Any = distributed.core
        real = core.WorkSpace
        core.WorkSpace = _NoWorkSpace
        try:
            keywords.update(local_directory="unused", needs_workdir=False)
            super().__init__(*args, **keywords)
        finally:
            core.WorkSpace = real
        sys.path.remove(self.local_directory)
        for name in _UNWANTED_CALLBACKS:
            del self.periodic_callbacks[name]

    def start_http_server(self, *args: Any, **keywords: Any) -> None:
        """Dask's HTTP ports ask for no key."""

    def stop_periodic_callbacks(self) -> None:
        for callback in self.periodic_callbacks.values():
            callback.stop()

    def use_directory(self, path: str) -> None:
        """For spilled data and uploaded modules."""
        self.local_directory = path
        sys.path.insert(0, path)
