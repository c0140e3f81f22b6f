"""Runs a piece on more than its worker's own share, or in a process of its own."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from watchbill import _core
from watchbill.pool import failures, pickling
from watchbill.process import entries, place
from watchbill.process.threads import find_pools

if TYPE_CHECKING:
    from watchbill.base.types import PieceGrant


def with_grant(
    loop: _core.WorkerLoop,
    grant: PieceGrant,
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    own = place.setup
    assert own is not None
    mask = ",".join(own["gpus"])
    # Whichever vendor's variable shows this worker its devices is the one to widen.
    masks = [name for name, value in own["environment"].items() if mask and value == mask]
    threads = grant["threads"] or own["threads"]
    devices = ",".join(dict.fromkeys(grant["gpus"]))
    loop.limit_memory(grant["memory"])
    place.local.cores, place.local.gpus = grant["cpus"], grant["gpus"]
    try:
        _enter(grant["cpus"], dict.fromkeys(masks, devices), threads, threads != own["threads"])
        return function(*args, **kwargs)
    finally:
        _enter(own["cpus"], own["environment"], own["threads"], threads != own["threads"])
        place.local.cores = place.local.gpus = None
        loop.limit_memory(0)


def _enter(
    cpus: list[int], environment: dict[str, str | None], threads: int, threads_change: bool
) -> None:
    if threads_change:
        find_pools()  # a piece may have loaded more
    place.enter(cpus, environment, threads)
    for thread in os.listdir("/proc/self/task") if cpus else ():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cpus)


def in_new_fork(call: Callable[[], Any], at_end: Callable[[], None]) -> Any:
    """If the fork dies, this worker dies in the same way, so the loss is reported as any other."""
    with open(_core.memory_file("watchbill-result"), "w+b") as file:
        entries.flush_streams()
        with warnings.catch_warnings(action="ignore"):  # of our threads, which the fork never needs
            pid = os.fork()
        if pid == 0:
            try:
                place.enter([], {}, int(os.environ.get("OMP_NUM_THREADS", 1)))
                file.write(_outcome(call))
                file.flush()
                at_end()
                _core.flush_c_output()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status != 0 or file.seek(0, os.SEEK_END) == 0:
            _die(status)
        file.seek(0)
        returned, value = pickle.load(file)
    if not returned:
        raise failures.Packed(value)
    return value


def _outcome(call: Callable[[], Any]) -> bytes:
    stage = "call"
    try:
        result = call()
        stage = "result"
        outcome = pickling.dumps((True, result))
    except BaseException as error:
        outcome = pickle.dumps((False, failures.pack(error, stage)))
    return outcome


def _die(status: int) -> NoReturn:
    if status < 0:
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)
