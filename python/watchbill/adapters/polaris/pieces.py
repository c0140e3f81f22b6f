"""What later Polaris hands to a step's `run_pieces`, made of watchbill's pool."""

from __future__ import annotations

import concurrent.futures
import contextlib
import itertools
import json
import logging
import os
import pickle
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from watchbill.adapters.polaris import features
from watchbill.base.text_files import write_atomically
from watchbill.pool.executor import Executor
from watchbill.pool.failures import WorkerLost, summary
from watchbill.process import entries, place

if TYPE_CHECKING:
    import distributed

SUMMARY = "polaris_pieces.json"
_LOGS = "pieces"


class PieceFailed(RuntimeError):
    """For a Polaris that has no such error of its own."""

    def __init__(self, message: str, index: int, node: str, log: str | None = None) -> None:
        super().__init__(message)
        self.index, self.node, self.log = index, node, log


class _Answer(NamedTuple):
    outcome: str  # "done", "failed", "died" or "cancelled"
    value: bytes | str  # the pickled result, or else what went wrong
    node: str
    core: int | None = None
    host: str | None = None
    seconds: float | None = None


class _Running(NamedTuple):
    item: int
    log: str
    began: float


class Pieces:
    """`cores` pieces at most run at once. The lease may hold fewer while other steps run."""

    def __init__(self, step: Any, pool: Executor, cores: int) -> None:
        self.cores = cores
        self.records: list[dict[str, Any]] = []
        self._step = step
        self._pool = pool
        self._numbers = itertools.count()
        self._in_dask = False
        self._dask = {"dask_workers": 0, "dask_start_seconds": 0.0}
        self._dask_seconds = 0.0
        self._dask_hosts: set[str] = set()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{step.work_dir}/{SUMMARY}")

    @property
    def slots(self) -> list[tuple[str, int]]:
        """A lease's cores change as it grows, so these are numbered from 0 on each of its nodes."""
        nodes = self._pool.lease.nodes or [place.here().node]
        return sorted((nodes[i % len(nodes)], i // len(nodes)) for i in range(self.cores))

    def map(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        self._require_no_dask("hand out pieces")
        name = getattr(function, "__qualname__", repr(function))
        calls = [self._pickled(function, name, item) for item in zip(*iterables, strict=True)]
        pool = self._pool.options(name=name, fresh=True, may_fail=True, retries=0)
        results: list[Any] = [None] * len(calls)
        waiting = enumerate(calls)
        running: dict[concurrent.futures.Future[_Answer], _Running] = {}
        try:
            while True:
                for item, call in itertools.islice(waiting, self.cores - len(running)):
                    log = f"{self._step.work_dir}/{_LOGS}/piece_{next(self._numbers):04d}.log"
                    future = pool.submit(_run_piece, call, self._step.work_dir, log)
                    running[future] = _Running(item, log, time.monotonic())
                if not running:
                    return results
                done, _ = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
                piece = running.pop(first := min(done, key=running.__getitem__))
                answer = self._record(piece, first)
                if not isinstance(answer.value, bytes):
                    raise self._failure(name, piece, answer)
                results[piece.item] = pickle.loads(answer.value)
        finally:
            for each, piece in running.items():
                each.cancel()
                self._record(piece, each)

    @contextlib.contextmanager
    def dask(self) -> Iterator[distributed.Client]:
        self._require_no_dask("start Dask again")
        self._in_dask, began = True, time.monotonic()
        try:
            with self._pool.dask() as client:
                ready, threads = time.monotonic(), client.nthreads()
                self._dask["dask_workers"] += len(threads)
                self._dask["dask_start_seconds"] += round(ready - began, 3)
                self._dask_hosts.update(self._pool.lease.nodes)
                try:
                    yield client
                finally:
                    self._dask_seconds += sum(threads.values()) * (time.monotonic() - ready)
        except WorkerLost as lost:
            if theirs := features.find("polaris.run.dask_workers:WorkerLost"):
                raise theirs(str(lost), lost.node) from lost
            raise
        finally:
            self._in_dask = False

    def close(self) -> None:
        if self.records or self._dask_hosts:
            busy = sum(record["seconds"] for record in self.records) + self._dask_seconds
            hosts = {record["host"] for record in self.records if record["host"]}
            totals = {
                "pieces": len(self.records),
                "failed": sum(record["outcome"] != "done" for record in self.records),
                "cores": self.cores,
                "busy_seconds": round(busy, 3),
                "hosts": sorted(hosts | self._dask_hosts),
                **self._dask,
            }
            write_atomically(f"{self._step.work_dir}/{SUMMARY}", json.dumps(totals).encode())
        with contextlib.suppress(OSError):  # unless a piece has printed something
            os.rmdir(f"{self._step.work_dir}/{_LOGS}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_no_dask(self, action: str) -> None:
        if self._in_dask:
            raise RuntimeError(f"step '{self._step.path}' cannot {action} inside pieces.dask()")

    def _pickled(self, function: Callable[..., Any], name: str, item: tuple[Any, ...]) -> bytes:
        try:
            return pickle.dumps((function, item))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(
                f"step '{self._step.path}' cannot hand out {name}: {error}. Define the function "
                "at the top level of a module, and give it arguments that can be pickled"
            ) from error

    def _record(self, piece: _Running, future: concurrent.futures.Future[_Answer]) -> _Answer:
        try:
            answer = future.result()
        except concurrent.futures.CancelledError:
            answer = _Answer("cancelled", "", "")
        except WorkerLost as lost:
            answer = _Answer("died", str(lost), lost.node or "")
        seconds = time.monotonic() - piece.began if answer.seconds is None else answer.seconds
        record = {**answer._asdict(), "seconds": round(seconds, 3)}
        del record["value"]
        self.records.append(record)
        if answer.outcome in ("cancelled", "died"):
            _remove_if_empty(piece.log)
        return answer

    def _failure(self, name: str, piece: _Running, answer: _Answer) -> Exception:
        log = piece.log if os.path.exists(piece.log) else None
        message = f"piece {piece.item} of {name} failed on {answer.node}: {answer.value!s}"
        kind = features.find("polaris.run.pieces:PieceFailed") or PieceFailed
        return kind(message + (f"\nIts log is {log}" if log else ""), piece.item, answer.node, log)


def _run_piece(call: bytes, directory: str, log: str) -> _Answer:
    """In a fork of its own, so nothing is put back."""
    began, here = time.monotonic(), place.here()
    os.chdir(directory)
    os.makedirs(os.path.dirname(log), exist_ok=True)
    with (
        open(log, "w", buffering=1) as output,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
        logging.basicConfig(stream=output, level=logging.INFO, format="%(message)s", force=True)
        value: bytes | str
        try:
            function, item = pickle.loads(call)
            outcome, value = "done", pickle.dumps(function(*item))
        except BaseException as error:
            outcome, value = "failed", f"{summary(error)}\n{traceback.format_exc().rstrip()}"
        entries.flush_streams()
    _remove_if_empty(log)
    host = os.uname().nodename
    return _Answer(outcome, value, here.node, here.cores[0], host, time.monotonic() - began)


def _remove_if_empty(log: str) -> None:
    with contextlib.suppress(OSError):
        if not os.path.getsize(log):
            os.unlink(log)
