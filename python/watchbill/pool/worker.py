"""A worker process, on either engine. Its C++ loop calls back here for what is unusual."""

from __future__ import annotations

import functools
import operator
import os
import pickle
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.observing import calls, journal
from watchbill.pool import failures
from watchbill.pool.groups import Definition
from watchbill.pool.guard import Guard
from watchbill.pool.output import Output
from watchbill.pool.shares import in_new_fork, with_grant
from watchbill.process import place, watch

if TYPE_CHECKING:
    from watchbill.base.types import Naming, PieceGrant, WorkerSpec
    from watchbill.observing.pieces import PieceWatch


def run_worker(spec: WorkerSpec) -> None:
    assert place.link is not None
    os.chdir(spec.get("start_in") or spec["directory"])
    if not spec["outside_driver"]:  # the step's own process makes it, and removes it
        from watchbill.base.scratch import SCRATCH

        os.environ["TMPDIR"] = tempfile.tempdir = f"{spec['directory']}/{SCRATCH}"
    if endpoint := spec.get("dask"):
        from watchbill.pool import dask_worker

        tunnel, contact = dask_worker.start(spec, endpoint)
        place.link.send({"type": "Listening", "contact": contact})
        socket = tunnel.detach()
    else:
        listener = _core.WorkerListener()
        place.link.send({"type": "Listening", "contact": listener.contact})
        socket = listener.admit()
    if journal.run_began:
        journal.start(spec["directory"], journal.run_began, everywhere=True, forwards=True)
    Worker(socket, spec).serve()


class Worker:
    """The C++ loop calls all of its public methods except `serve`."""

    def __init__(self, socket: int, spec: WorkerSpec) -> None:
        self._threads = spec["pieces_per_worker"]
        self._guard = Guard()
        self.note_variable = self._guard.note_variable
        self.judge = self._guard.judge
        tunnelled = "dask" in spec
        self._loop = _core.WorkerLoop(socket, place.status_block, self._threads, tunnelled, self)
        self._output = Output(self._loop)
        self.attend = self._output.end_lines
        self._pieces: PieceWatch | None = None
        self._starting = threading.Lock()
        if journal.run_began:
            self._start_watching(journal.run_began)

    def serve(self) -> None:
        for thread in range(1, self._threads):
            threading.Thread(target=self._serve, args=(thread,), daemon=True).start()
        self._serve(0)

    def _serve(self, thread: int) -> None:
        place.local.logger = self._output.logger
        try:
            self._loop.serve(thread)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        # The driver has hung up. If it has not also ended the lease, leaving would count as a loss.
        threading.Event().wait()

    def define(self, pickled: bytes) -> tuple[Callable[[], object], Naming, bool]:
        group: Definition = pickle.loads(pickled)
        return functools.partial(self._load, group), group.naming, group.single

    def _load(self, group: Definition) -> Callable[..., Any]:
        sys.path += [entry for entry in group.path if entry not in sys.path]
        function: Callable[..., Any] = pickle.loads(group.function)
        run: Callable[..., Any] = operator.call if watch.watcher is None else self._watched
        if group.fresh:
            run = functools.partial(self._fresh, run)
        if group.resume is not None:
            from watchbill.pool.resume import resuming

            outputs, receipts = pickle.loads(group.resume)
            run = resuming(outputs, receipts, self._piece_watch(receipts.since), run)
        if run is operator.call:
            return function
        return run if group.carried else functools.partial(run, function)

    def _piece_watch(self, since: int) -> PieceWatch:
        """Outside a step, nothing is observed until a piece names its outputs."""
        with self._starting:
            pieces = self._pieces or self._start_watching(since)
            pieces.take_in_modules()
            return pieces

    def _start_watching(self, since: int) -> PieceWatch:
        from watchbill.observing.pieces import PieceWatch

        if watch.watcher is None and not journal.is_started():
            self._guard.allow(journal.VARIABLES)
            journal.start(everywhere=True, forwards=True)
            calls.watch()
        self._pieces = PieceWatch(since)
        return self._pieces

    def _watched(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with watch.user_code(self._loop.label()):
            return function(*args, **kwargs)

    def _fresh(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return in_new_fork(functools.partial(function, *args, **kwargs), self._output.end_lines)

    def granted(self, function: Callable[..., Any], grant: PieceGrant) -> Callable[..., Any]:
        if place.setup and len(grant["gpus"]) > len(place.setup["gpus"]):
            # A GPU runtime reads its mask once, and must not be left holding the others' devices.
            function = functools.partial(self._fresh, function)
        return functools.partial(with_grant, self._loop, grant, function)

    def failed(self, error: BaseException, stage: str) -> bytes:
        return failures.pack(error, stage)
