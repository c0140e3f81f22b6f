"""Where this process runs: its node, cores and log, and its link to the resident."""

from __future__ import annotations

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.process import entries, watch

if TYPE_CHECKING:
    import subprocess

    from watchbill.base.types import AvailableResources, ProcessSetup, ProcessSpec, ProcessStart
    from watchbill.process.hazards import OpenFile

# Set in each forked process; elsewhere they stay as they are here.
link: _core.Link | None = None
spec: ProcessSpec | None = None
setup: ProcessSetup | None = None
shared: dict[str, int] = {}
status_block = 0

# A piece's own `logger`, `cores` and `gpus`.
local = threading.local()

# Set in the fork server, for its children.
private_files: list[OpenFile] = []
_thread_pools: Any = None

_TWISTER_WORDS = 624
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


class Place(NamedTuple):
    """The node, cores and log of a running step or piece, as `here` gives them."""

    node: str
    pid: int
    cores: tuple[int, ...]
    gpus: tuple[str, ...]
    logger: logging.Logger

    def run(
        self, argv: Sequence[str | os.PathLike[str]], **keywords: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run a program on these cores, with its output in the log. Raise an error if it fails.

        Keywords, such as `cwd` and `env`, are passed to `subprocess.Popen`.
        """
        import shlex
        import subprocess

        if isinstance(argv, str):
            raise TypeError(f"run() takes a list of words, such as {shlex.split(argv)!r}")
        words = [str(word) for word in argv]
        self.logger.info("Running: %s", shlex.join(words))
        lines = []
        with subprocess.Popen(
            words,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            **{"stdin": subprocess.DEVNULL, **keywords},
        ) as tool:
            for line in tool.stdout or ():
                self.logger.info("%s", line.rstrip("\n"))
                lines.append(line)
        finished = subprocess.CompletedProcess[str](words, tool.returncode, "".join(lines))
        finished.check_returncode()
        return finished


def here() -> Place:
    """Return the `Place` where the calling step or piece is running."""
    node, cpus, gpus = (setup["node"], setup["cpus"], setup["gpus"]) if setup else ("", [], [])
    return Place(
        node=node or os.uname().nodename,
        pid=os.getpid(),
        cores=tuple(getattr(local, "cores", None) or cpus or sorted(os.sched_getaffinity(0))),
        gpus=tuple(getattr(local, "gpus", None) or gpus),
        logger=getattr(local, "logger", None) or _plain_logger(),
    )


def available_resources() -> AvailableResources:
    """The running step's part of the allocation, in the form that Polaris steps expect."""
    if spec is None or spec["role"] != "step":
        raise Refusal("resources are known only while a step runs", "ask for them in run()")
    granted = spec["granted"]
    return {
        **spec["available"],
        "cores": granted["cores"],
        "gpus": granted["gpus"],
        "nodes": len(granted["nodes"]),
    }


def _plain_logger() -> logging.Logger:
    logger = logging.getLogger("watchbill.here")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler(sys.stdout))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    return logger


def thread_variables(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def find_thread_pools() -> None:
    """Find the BLAS and OpenMP libraries loaded so far, and hold them to one thread."""
    global _thread_pools
    if "numpy" in sys.modules:  # all of ours come with it, and the search is not free
        import threadpoolctl

        _thread_pools = threadpoolctl.ThreadpoolController()
        for pool in _thread_pools.lib_controllers:
            if pool.num_threads != 1:
                pool.set_num_threads(1)


def enter(cpus: list[int], environment: dict[str, str | None], threads: int) -> None:
    """Take on these CPUs, variables and library threads, with random state of our own."""
    if cpus:
        os.sched_setaffinity(0, cpus)
    entries.edit_environment(edits=environment)
    if os.environ.get(_THREAD_VARIABLES[0]) != str(threads):
        os.environ.update(thread_variables(threads))
        if _thread_pools is not None:
            _thread_pools.limit(limits=threads)
    _reseed()


def _reseed() -> None:
    # The standard library's generator reseeds itself at a fork. NumPy's and Dask's do not.
    if numpy_random := sys.modules.get("numpy.random"):
        # Seeding costs a new fork several times as much as taking a whole state.
        key = sys.modules["numpy"].frombuffer(os.urandom(4 * _TWISTER_WORDS), "uint32")
        try:
            numpy_random.set_state(("MT19937", key, _TWISTER_WORDS))
        except ValueError:  # the suite chose another generator
            numpy_random.seed()
    if dask_random := sys.modules.get("dask.array.random"):
        getattr(dask_random, "_cached_states", {}).clear()


def _open_log(path: str, fresh: bool) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if fresh else 0)
    try:
        log = os.open(path, flags, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        log = os.open(path, flags, 0o666)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for source, target in ((nothing, 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    os.close(log)
    os.close(nothing)


def _apply(setup: ProcessSetup) -> None:
    if setup["log"]:
        _open_log(setup["log"], setup["fresh_log"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or a kill would lose what it printed last
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for file in private_files:
        file.reopen()
    enter(setup["cpus"], setup["environment"], setup["threads"])


def run_process(**start: Unpack[ProcessStart]) -> None:
    """All that a forked process does in Python: set up, call its entry, and send the outcome."""
    global link, spec, setup, shared, status_block
    link, spec, setup = _core.Link(start["link"]), start["spec"], start["setup"]
    shared, status_block = start["shared"], start["status_block"]
    pid = os.getpid()

    def perform() -> object:
        nonlocal pid
        _apply(start["setup"])
        watch.process_starting(start["spec"])
        pid = os.getpid()
        return entries.find(start["entry"])(start["spec"])

    value, refusal = entries.attempt(perform)
    if os.getpid() == pid:  # a child that the user's code forked may return here too
        link.send({"type": "EntryResult", "value": value, "refusal": refusal})
