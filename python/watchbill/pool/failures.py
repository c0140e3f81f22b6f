"""The errors that a failed piece's future holds, and how an exception gets home from its worker."""

from __future__ import annotations

import pickle
import traceback
from concurrent.futures import BrokenExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.pool import exceptions

if TYPE_CHECKING:
    from watchbill.base.types import WorkerLoss

_LONGEST_SUMMARY = 1000

_STAGES = {
    "state": "Its worker could not take on the caller's directory, settings or variables.",
    "function": "Its function could not be loaded there.",
    "arguments": "Its arguments could not be loaded there.",
    "result": "It ran, but its result could not be sent back. Return plain data or a path.",
    "sending": "It could not be sent. Pass paths and plain data, and open files inside the piece.",
    "receiving": "It ran, but its result could not be loaded by the driver.",
}


class WorkerLost(BrokenProcessPool):
    """The error of a piece whose worker died, or was cut off, before it had answered."""

    def __init__(
        self,
        message: str,
        piece: str | None = None,
        node: str | None = None,
        cause: str | None = None,
        culprit: str | None = None,
    ) -> None:
        super().__init__(message)
        self.piece = piece
        self.node = node
        self.cause = cause
        self.culprit = culprit


class PieceFailed(RuntimeError):
    """Fails a step, in one line that names the piece. Its cause is the piece's own exception."""


class NoWorkerCanStart(BrokenProcessPool):
    """The pool's initializer raised an exception, which is this one's cause."""


class Packed(Exception):
    """An exception from another process, on its way through this one."""


def summary(error: BaseException) -> str:
    try:
        text = error.cause if isinstance(error, Refusal) else str(error)
    except Exception:
        text = "(it cannot be printed)"
    line = " ".join(text.split())[:_LONGEST_SUMMARY]
    return f"{type(error).__name__}: {line}" if line else type(error).__name__


def pack(error: BaseException, stage: str) -> bytes:
    """With its traceback, and as text too, in case the driver cannot make the exception again."""
    if isinstance(error, Packed):
        packed: bytes = error.args[0]
        return packed
    text = "".join(traceback.format_exception(error)).rstrip()
    pickled: bytes | str
    try:
        pickled = exceptions.dumps(error)
    except BaseException as trouble:
        pickled = summary(trouble)
    return pickle.dumps((stage, summary(error), text, pickled))


def _unpack(packed: bytes) -> tuple[BaseException, str]:
    stage, line, text, pickled = pickle.loads(packed)
    if isinstance(pickled, bytes):
        try:
            if isinstance(error := pickle.loads(pickled), BaseException):
                return error, stage
            pickled = f"it came back as {type(error).__name__}"
        except Exception as trouble:
            pickled = summary(trouble)
    error = RuntimeError(line)
    error.add_note(f"The exception itself could not be sent back ({pickled}). It was:\n{text}")
    return error, stage


def noted(error: BaseException, subject: str, stage: str, node: str | None = None) -> BaseException:
    place = f" on {node}" if node else ""
    note = f"From {subject}{place}. {_STAGES.get(stage, '')}".rstrip()
    # Not by `add_note`, which a frozen dataclass refuses.
    if isinstance(notes := vars(error).setdefault("__notes__", []), list):
        notes.append(note)
    return error


def error_for(facts: _core.Failure, piece: str, subject: str) -> BaseException:
    """The error for a piece that the dispatcher has failed. `subject` names the piece in full."""
    node, cause, detail = facts.node, facts.cause, facts.detail
    if cause == "raised":
        error, stage = _unpack(facts.exception)
        return noted(error, subject, stage, node)
    if cause == "broken":
        return BrokenExecutor(f"{subject} could not finish: {detail}")
    if cause == "unfit":
        return Refusal(
            f"{subject} asks for {detail}",
            "ask for less or for a node in pool.lease.nodes, or give the pool more workers",
        )
    worker = f"its worker on {node} {detail}"
    if facts.running:
        return WorkerLost(f"{subject} failed: {worker}", piece, node, cause, piece)
    if culprit := facts.culprit:
        message = f"{subject} ran, but its result was lost: {worker} while running '{culprit}'"
        return WorkerLost(message, piece, node, cause, culprit)
    return WorkerLost(f"{subject} may have run, but was not answered: {worker}", piece, node, cause)


def loss_of(message: WorkerLoss, owner: str) -> WorkerLost:
    """For a `worker_lost` that no piece is to blame for, though a task of Dask's may be."""
    node, status = message["node"], message.get("status_block")
    tasks = (status["dask_tasks"] or None) if status else None
    doing = f" while running Dask's task {tasks}" if tasks else ""
    text = f"a worker of {owner} on {node} {message['detail']}{doing}"
    return WorkerLost(text, tasks, node, message["cause"], tasks)
