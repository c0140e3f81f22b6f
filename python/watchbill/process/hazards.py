"""What makes a process unsafe to fork: other threads, a started MPI library, open files."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import os
import stat
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from watchbill.base.errors import Refusal

_TASKS = "/proc/self/task"


def other_threads() -> set[str]:
    """The kernel's list; `threading` knows nothing of threads that C libraries start."""
    return set(os.listdir(_TASKS)) - {str(os.getpid())}


class ThreadWatch:
    """Notes which module was being imported when each thread appeared."""

    def __init__(self) -> None:
        self._importing: list[str] = []
        self._origins: dict[str, list[str]] = {}
        # The one function that every import passes through; no public hook sees a module's end.
        self._machinery: Any = importlib.import_module("importlib._bootstrap")
        self._load = self._machinery._load_unlocked

    def __enter__(self) -> ThreadWatch:
        def load(spec: Any) -> object:
            with self.importing(spec.name):
                return self._load(spec)

        self._machinery._load_unlocked = load
        return self

    def __exit__(self, *_: object) -> None:
        self._machinery._load_unlocked = self._load

    @contextlib.contextmanager
    def importing(self, name: str) -> Iterator[None]:
        self._look()
        self._importing.append(name)
        try:
            yield
        finally:
            self._look()
            self._importing.pop()

    def _look(self) -> None:
        if os.stat(_TASKS).st_nlink > 3:  # two links, and one for each thread
            for thread in other_threads():
                self._origins.setdefault(thread, list(dict.fromkeys(self._importing)))

    def refuse_threads(self) -> None:
        # A thread that has just been joined, or a brief one, is soon gone from /proc.
        deadline = time.monotonic() + 1
        while (threads := other_threads()) and time.monotonic() < deadline:
            time.sleep(0.002)
        if not threads:
            return
        chain = self._origins.get(min(threads, key=int)) or ["the suite"]
        by = f" (by way of {' -> '.join(chain[:-1])})" if len(chain) > 1 else ""
        raise Refusal(
            f"importing {chain[-1]}{by} started a thread, so the kernel counts "
            f"{len(threads) + 1} threads in the process that steps and workers are forked from; "
            "a lock that one of them held at a fork would never be released",
            "move that import, or the call that starts the thread, into the step's run() or "
            "into the function that the pool runs",
        )


def started_mpi() -> str | None:
    """The path of an MPI library on which MPI_Init has been called."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(None, 5)[-1].strip() for line in maps if "/libmpi" in line}
    for path in sorted(paths):
        import ctypes

        started = ctypes.c_int(0)
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(path).MPI_Initialized(ctypes.byref(started))
        if started.value:
            return path
    return None


def refuse_started_mpi() -> None:
    if library := started_mpi():
        raise Refusal(
            f"importing the suite initialised MPI ({library}), which does not survive a fork",
            "import mpi4py.MPI or ESMF only in the program that an MPI step launches, "
            "or install the nompi builds of ESMF, HDF5 and netCDF",
        )


def open_descriptors() -> list[int]:
    """All but the standard three."""
    numbers = (int(name) for name in os.listdir("/proc/self/fd"))
    return [n for n in numbers if n > 2 and os.path.lexists(f"/proc/self/fd/{n}")]


class OpenFile(NamedTuple):
    descriptor: int
    path: str
    position: int

    def reopen(self) -> None:
        """Give this process a position of its own in the file; forks otherwise share one."""
        copy = os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDONLY)
        os.lseek(copy, self.position, os.SEEK_SET)
        os.dup2(copy, self.descriptor, inheritable=False)
        os.close(copy)


def files_left_open() -> list[OpenFile]:
    """Files open for reading. One open for update is refused; one only written, a log, is safe."""
    files = []
    for descriptor in open_descriptors():
        about = os.fstat(descriptor)
        if not stat.S_ISREG(about.st_mode) or about.st_nlink == 0:
            continue
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        if access == os.O_RDWR:
            raise Refusal(
                f"importing the suite left {path} open for update, "
                "and steps that shared it would corrupt it",
                "close it, or open it in the step that uses it",
            )
        if access == os.O_RDONLY:
            files.append(OpenFile(descriptor, path, os.lseek(descriptor, 0, os.SEEK_CUR)))
    return files
