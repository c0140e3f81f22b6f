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
from watchbill.process import entries, threads, watch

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
first_environment: dict[str, str] = {}  # kept only in a step that has a pool

# A piece's own `logger`, `cores` and `gpus`.
local = threading.local()

# Set in the fork server, for its children.
private_files: list[OpenFile] = []

_TWISTER_WORDS = 624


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


def own_variables() -> list[str]:
    """The environment variables that say which cores and GPUs are this process's."""
    return [*threads.VARIABLES, *(setup["environment"] if setup else ())]


def enter(
    cpus: list[int], environment: dict[str, str | None], thread_count: int, cores: int = 0
) -> None:
    """Take on these CPUs, variables and library threads, with random state of our own."""
    if cpus:
        os.sched_setaffinity(0, cpus)
    entries.edit_environment(edits=environment)
    threads.limit(thread_count, max(cores, thread_count))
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
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _apply(setup: ProcessSetup, spec: ProcessSpec) -> None:
    if setup["log"]:
        _open_log(setup["log"], setup["fresh_log"])
    if setup["log"] or spec["role"] != "step":  # a tool that asks a question then gets no answer
        os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
        if nothing != 0:
            os.close(nothing)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or a kill would lose what it printed last
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for file in private_files:
        file.reopen()
    cores = spec["granted"]["cpus_per_task"] if spec["role"] == "step" else 0
    enter(setup["cpus"], setup["environment"], setup["threads"], cores)
    if "lease" in spec:
        first_environment.update(os.environ)


def run_process(**start: Unpack[ProcessStart]) -> None:
    """All that a forked process does in Python: set up, call its entry, and send the outcome."""
    global link, spec, setup, shared, status_block
    link, spec, setup = _core.Link(start["link"]), start["spec"], start["setup"]
    shared, status_block = start["shared"], start["status_block"]
    pid = os.getpid()

    def perform() -> object:
        nonlocal pid
        _apply(start["setup"], start["spec"])
        watch.process_starting(start["spec"])
        pid = os.getpid()
        return entries.find(start["entry"])(start["spec"])

    value, refusal = entries.attempt(perform)
    if os.getpid() == pid:  # a child that the user's code forked may return here too
        link.send({"type": "EntryResult", "value": value, "refusal": refusal})
