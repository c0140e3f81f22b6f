"""Asking the scheduler's process to run an MPI program on this step's cores."""

from __future__ import annotations

import logging
import operator
import os
import subprocess
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.observing import journal
from watchbill.process import entries, place, threads, watch

if TYPE_CHECKING:
    from watchbill.base.types import MpiRequest

_one_at_a_time = threading.Lock()


class LaunchFailed(subprocess.CalledProcessError):
    """The program ran and failed. What it printed is in the step's log."""

    def __init__(self, returncode: int, cmd: list[str], account: str) -> None:
        super().__init__(returncode, cmd)
        self.account = account

    def __str__(self) -> str:
        return self.account


def _environment_edits() -> dict[str, str | None]:
    """What the suite and the step have changed since the resident started."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry)
    first = {name: value for name, _, value in pairs}
    names = first.keys() | os.environ.keys()
    return {name: os.environ.get(name) for name in names if os.environ.get(name) != first.get(name)}


def run_parallel(
    args: Sequence[str | os.PathLike[str]],
    *,
    ntasks: int = 1,
    cpus_per_task: int = 1,
    openmp_threads: int = 1,
    gpus: int = 0,
    directory: str | os.PathLike[str] = ".",
    logger: logging.Logger | None = None,
) -> None:
    """Run the program to its end, with its output in the step's log. Raises if it fails."""
    link, spec = place.link, place.spec
    if link is None or spec is None or spec["role"] != "step" or "lease" in spec:
        raise Refusal(
            "an MPI program can be launched only from the run() of a running step",
            "give it a step of its own, with ntasks; inside a pool, run tools with wb.here().run()",
        )
    words = [str(word) for word in args]
    if logger:
        logger.info("Running: %s", " ".join(words))
    request: MpiRequest = {
        "type": "MpiRequest",
        "args": words,
        "tasks": operator.index(ntasks),
        "cores_per_task": operator.index(cpus_per_task),
        "gpus": operator.index(gpus),
        "directory": os.path.abspath(directory),
        "environment": {**_environment_edits(), **threads.variables(openmp_threads)},
    }
    if journal.setting:  # watchbill-rank then has each rank observed
        request["environment"][journal.DIRECTORY_VARIABLE] = journal.setting
    watch.launching(request)
    entries.flush_streams()
    with _one_at_a_time:
        link.send(request)
        answer = link.receive()
    if answer is None:
        raise RuntimeError(f"the run ended while {words[0]} was running")
    if answer["type"] == "Refused":
        raise Refusal(answer["cause"], answer["hint"])
    if answer["type"] == "Launched" and answer["error"]:
        raise LaunchFailed(answer["returncode"], words, answer["error"])
