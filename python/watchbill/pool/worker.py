"""A worker process. Its C++ loop calls back here for what is unusual."""

from __future__ import annotations

import contextlib
import functools
import importlib
import operator
import os
import pickle
import tempfile
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.base.scratch import SCRATCH
from watchbill.observing import calls, journal
from watchbill.pool import failures, functions, pickling
from watchbill.pool.groups import Definition
from watchbill.pool.guard import Guard
from watchbill.pool.output import Output
from watchbill.pool.shares import in_new_fork, with_grant
from watchbill.pool.state.adoption import Adoption
from watchbill.process import place, watch

if TYPE_CHECKING:
    from watchbill.base.types import DaskSpec, Naming, PieceGrant, WorkerSpec
    from watchbill.observing.pieces import PieceWatch


def run_worker(spec: WorkerSpec) -> None:
    assert place.link is not None
    listener = _core.WorkerListener()
    place.link.send({"type": "Listening", "contact": listener.contact})
    socket = listener.admit()
    move_in(spec, spec.get("start_in"))
    Worker(socket, spec).serve()


def move_in(spec: WorkerSpec | DaskSpec, start_in: str | None = None) -> None:
    """Work in the step's directory, with all that is used here counting as the step's."""
    os.chdir(start_in or spec["directory"])
    if not spec["outside_driver"]:  # the step's own process makes it, and removes it
        os.environ["TMPDIR"] = tempfile.tempdir = f"{spec['directory']}/{SCRATCH}"
    if journal.run_began:
        journal.start(spec["directory"], journal.run_began, everywhere=True, forwards=True)


class Worker:
    """The C++ loop calls all of its public methods except `serve`."""

    def __init__(self, socket: int, spec: WorkerSpec) -> None:
        self._threads = spec["pieces_per_worker"]
        self._guard = Guard()
        self.note_variable = self._guard.note_variable
        self.judge = self._guard.judge
        self.dump = pickling.dump_result
        self._loop = _core.WorkerLoop(socket, place.status_block, self._threads, self)
        self._adoption = Adoption(self._loop, self._threads > 1)
        self.leave = self._adoption.leave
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

    def enter(self, state: int) -> None:
        modules = self._adoption.modules
        self._adoption.enter(state)
        if self._pieces is not None and not journal.run_began and modules != self._adoption.modules:
            self._piece_watch(self._pieces.since)

    def define(self, pickled: bytes) -> tuple[Callable[[], object], Naming, bool]:
        group: Definition = pickle.loads(pickled)
        function = functions.Function(group.function, group.buffers, self._threads > 1)
        group = group._replace(function=b"", buffers=[])
        runner = functools.cache(functools.partial(self._runner, group))

        def load() -> tuple[Callable[..., Any], _core.Witness | None]:
            loaded, witness = function.load()
            if (run := runner()) is operator.call:
                return loaded, witness
            return run if group.carried else functools.partial(run, loaded), witness

        return load, group.naming, group.single

    def _runner(self, group: Definition) -> Callable[..., Any]:
        """What is to be called with each piece's function and arguments."""
        run: Callable[..., Any] = operator.call if watch.watcher is None else self._watched
        if group.fresh:
            run = functools.partial(self._fresh, run)
        if group.resume is not None:
            from watchbill.pool.resume import resuming

            outputs, receipts = pickle.loads(group.resume)
            run = resuming(
                outputs, receipts, self._piece_watch(receipts.since), self._adoption.replaced, run
            )
        return run

    def _piece_watch(self, since: int) -> PieceWatch:
        """Outside a step, nothing is observed until a piece names its outputs."""
        with self._starting:
            # Or what a module reads as it is imported would count for every later piece.
            for name in () if journal.run_began else self._adoption.modules:
                with journal.paused(), contextlib.suppress(ImportError):
                    importlib.import_module(name)
            pieces = self._pieces or self._start_watching(since)
            pieces.take_in_modules()
            self._loop.accept_surroundings()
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
        return failures.pack(self._adoption.explain(error), stage)
