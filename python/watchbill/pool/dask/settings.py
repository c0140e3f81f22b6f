"""The settings and keys that a lease's Dask schedulers, workers and clients have in common."""

from __future__ import annotations

import contextlib
import logging
import ssl
from collections.abc import Iterator
from typing import Any

import dask.config
from distributed.comm.core import CommClosedError
from distributed.security import Security

from watchbill import _core

# Residents decide when a worker is lost. Dask's own deadlines would take a worker that holds the
# GIL for a dead one, and run its tasks again.
_PATIENCE = "24h"
NO_DEADLINES = {
    "distributed.comm.timeouts.connect": _PATIENCE,
    "distributed.comm.timeouts.tcp": _PATIENCE,
}

_SERVERS: dict[str, Any] = {
    **NO_DEADLINES,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.locks.lease-timeout": _PATIENCE,
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.preload": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.preload": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
    # A paused worker with nothing left to spill waits for ever; the resident names one that
    # passes its limit.
    "distributed.worker.memory.pause": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": _PATIENCE,
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.log-length": 1,
    "distributed.diagnostics.nvml": False,
}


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


def configure_server_process() -> None:
    dask.config.set(_SERVERS)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    for chatty in ("distributed.gc", "distributed.comm.tcp"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    for part in ("worker", "scheduler", "core"):
        logging.getLogger(f"distributed.{part}").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Tracebacks from everyone who was talking to a lost worker would bury the loss itself."""
    return not (record.exc_info and isinstance(record.exc_info[1], CommClosedError))
