"""The check's presence in each process of a run: it starts the tracer, says when the user's code
is running, and writes down what only Python can see."""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from watchbill import _core
from watchbill.check import settings
from watchbill.check.origin import UsersCode
from watchbill.check.state import StateWatch
from watchbill.check.streams import watch_streams
from watchbill.process import entries, place, watch
from watchbill.process.memory import memory_kib

if TYPE_CHECKING:
    from watchbill.base.types import Brief, MpiRequest, NotebookEntry, ProcessSpec, TracerAssignment


def warm(work_dir: str) -> None:
    """In the fork server, in place of the plan's own `warm`. The brief is beside the copy."""
    with open(os.path.join(os.path.dirname(work_dir), "brief.json"), "rb") as file:
        brief: Brief = json.load(file)
    if settings.REGISTERED in os.environ:
        with open(os.environ[settings.REGISTERED], "rb") as file:
            settings.registered.update(pickle.load(file))
    # Or importing would read the working directory.
    sys.path[:] = map(os.path.abspath, sys.path)
    if brief["warm"]:
        entries.find(brief["warm"])(work_dir=brief["surroundings"]["view"]["work_dir"])
    watch.watcher = Watcher(brief)


class Watcher:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._users = UsersCode(brief["modules"])
        self._users.find_loaded()
        self._local = threading.local()
        self._lock = threading.Lock()
        self._running = 0
        self._begun = False
        self._noted: set[tuple[str, str]] = set()

    def start(self, spec: ProcessSpec) -> None:
        if spec["role"] == "dask" and not spec["scratch"]:
            return  # a relay runs none of the user's code
        self._spec = spec
        if spec["role"] == "loader":
            self._step = self._brief["loaders"]
        else:
            self._step = self._brief["steps"][
                spec["path"] if spec["role"] == "step" else spec["step"]
            ]
        self._assignment: TracerAssignment = {
            "surroundings": self._brief["surroundings"],
            "territory": self._step["territory"],
            "notebooks": self._step["notebooks"],
        }
        if self._brief["traced"]:
            stacks = _core.continue_traced(self._assignment, stays_python=True)
            faulthandler.register(signal.SIGURG, stacks, all_threads=False)
        self._inherited_kib = memory_kib()["RssAnon"]
        self._pid = os.getpid()
        threaded = spec["role"] == "worker" and spec["pieces_per_worker"] > 1
        self._state = StateWatch(self._users, self._note, threaded)
        if spec["role"] == "worker" and self._step["watched"]:
            spec["start_in"] = self._step["decoy"]

    def trace_ranks(self, request: MpiRequest) -> None:
        request["directory"] = self._in_copy(request["directory"])
        request["environment"]["TMPDIR"] = tempfile.gettempdir()
        if self._brief["traced"]:
            file = f"{self._step['notebooks']}/ranks.json"
            with open(file, "w") as assignment:
                json.dump(self._assignment, assignment)
            tracer = [sys.executable, "-P", "-m", "watchbill.check.rank", file]
            request["args"] = [*tracer, *request["args"]]

    @contextlib.contextmanager
    def user_code(self, piece: str | None) -> Iterator[None]:
        if not self._step["watched"]:
            yield
            return
        spec = self._spec
        threads = spec["pieces_per_worker"] if spec["role"] == "worker" else 1
        # A piece in a fork of its own cannot disturb another's settings or directory.
        fresh = os.getpid() != self._pid
        with self._lock:
            if not self._begun:
                self._begin()
            self._running += 1
        if fresh:
            os.chdir(self._step["territory"]["directory"])
        self._local.piece = piece
        cores = (
            spec["granted"]["cpus_per_task"] if spec["role"] == "step" else len(place.here().cores)
        )
        # A driver's Dask client has a thread of its own.
        cores = max(cores, threads) + ("lease" in spec)
        directory = os.getcwd()
        try:
            with contextlib.nullcontext() if fresh else self._state.watching():
                _core.tell_tracer(
                    {"user_code": True, "piece": piece, "cores": cores, "fresh": fresh}
                )
                try:
                    yield
                finally:
                    _core.flush_c_output()
                    _core.tell_tracer({"user_code": False})
        finally:
            self._note_memory()
            if not self._brief["traced"] and not fresh:
                self._note_directory(directory)
            with self._lock:
                self._running -= 1

    def _begin(self) -> None:
        self._begun = True
        os.chdir(self._step["decoy"])
        watch_streams(self._users, self._note)
        self._write({"kind": "watched", "subject": "", "action": ""})
        if "TMPDIR" in os.environ:
            # A socket's address is not led to the copy as a path is.
            tempfile.tempdir = self._in_copy(os.environ["TMPDIR"])

    def _in_copy(self, path: str) -> str:
        """Where a path leads, for those who are not traced."""
        view = self._brief["surroundings"]["view"]
        for top in (view["copy"], view["decoy"], view["work_dir"]):
            if f"{path}/".startswith(f"{top}/"):
                return f"{view['copy']}{path.removeprefix(top)}"
        return path

    def _note_directory(self, directory: str) -> None:
        """The little that can be seen without the tracer."""
        kind = "working_directory"
        if os.getcwd() != directory:
            self._note({"kind": kind, "subject": os.getcwd(), "action": "changes directory to"})
        for name in os.listdir(self._step["decoy"]):
            path = os.path.join(self._step["territory"]["directory"], name)
            self._note({"kind": kind, "subject": path, "action": "creates"})

    def _note_memory(self) -> None:
        """The resident samples memory; the kernel's high-water mark also catches a brief peak."""
        now = memory_kib()
        peak = (now["VmHWM"] - now["RssFile"] - now["RssShmem"] - self._inherited_kib) // 1024
        spec = self._spec
        limit = self._step["memory_mib"]
        if spec["role"] == "worker":
            shares = max(len(place.here().cores) // spec["cores"], 1)
            limit = limit and spec["memory_mib"] * shares
        if limit and peak > limit:
            self._note(
                {"kind": "memory", "subject": "memory", "action": "", "peak": peak, "limit": limit}
            )

    def _note(self, entry: NotebookEntry) -> None:
        key = entry["kind"], entry["subject"]
        if self._running and key not in self._noted:
            self._noted.add(key)
            self._write({**entry, "piece": getattr(self._local, "piece", None)})

    def _write(self, entry: NotebookEntry) -> None:
        name = f"{os.uname().nodename}.{os.getpid()}.python.jsonl"
        with open(f"{self._step['notebooks']}/{name}", "a", errors="replace") as notebook:
            notebook.write(json.dumps(entry, ensure_ascii=False) + "\n")
