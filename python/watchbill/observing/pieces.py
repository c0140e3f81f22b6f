"""Observing one piece among the many that a worker runs.

A piece may use what an earlier one read, by way of a cache or a global. So whatever was seen while
the state of the user's modules changed counts for every later piece of that worker.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from types import FunctionType, ModuleType

from watchbill.base.fingerprint import Fingerprinter, fingerprint
from watchbill.observing import calls, imports, journal
from watchbill.observing.basis import Basis, unwatched
from watchbill.observing.changes import Changes
from watchbill.observing.places import is_users_source
from watchbill.observing.snapshot import Snapshot, as_loaded, users_modules

_LOOKUPS = ("getattr", "vars", "globals", "__dict__", "eval")  # these take a name as text


class PieceWatch:
    """One for each worker. `since` is a time before it imported any of the user's modules."""

    def __init__(self, since: int) -> None:
        self.since = since
        self._lock = threading.RLock()
        self._changes = functools.cache(Changes)
        self._running: set[Observation] = set()
        self._between = journal.Span()
        self.lasting = b""
        self.snapshot = imports.snapshot or Snapshot()
        # In a new fork, looking at every loaded module copies hundreds of pages.
        self._state = _state(users_modules(self.snapshot.modules if imports.snapshot else None))
        self.values: dict[str, str] = {}  # of the globals of modules whose import went unobserved
        # A cache that was filled before anything was watched may hold any file's contents.
        self.is_blind = imports.snapshot is None and any(
            map(_cached, _globals(users_modules()).values())
        )

    def take_in_modules(self) -> None:
        """Those that were imported since, as by unpickling a function."""
        with self._lock, journal.paused():
            self.values |= {name: each for name, each in _extensions() if name not in self.values}
            known = self.snapshot.modules
            new = {name: each for name, each in users_modules().items() if name not in known}
            if not new:
                return
            loaded = {name: as_loaded(str(m.__file__), since=self.since) for name, m in new.items()}
            self.snapshot = Snapshot(known | loaded, reads=self.snapshot.reads)
            for name, value in _globals(new).items():
                if _is_data(value):
                    with contextlib.suppress(Exception):  # a lock or a connection is no value
                        self.values[name] = fingerprint(value)

    def change_since(self, basis: Basis, values: dict[str, str], store: str) -> str:
        """Empty if there is none. Looking again at all that it used makes the step use it too."""
        with journal.paused(False):
            reason = self._changes(store).reason(basis)
            for file, functions in (basis.ran or {}).items():
                for name, line in functions:
                    journal.note("ran", file, name, str(line))
        changed = (name for name, value in values.items() if self.values.get(name) != value)
        return reason or next((f"{name} has another value" for name in changed), "")

    @contextlib.contextmanager
    def piece(self) -> Iterator[Observation]:
        with self._lock:
            self._keep_if_lasting(self._between)
            self._running.add(observation := Observation(self))
            for each in self._running:
                each.is_alone = each.is_alone and len(self._running) == 1
        calls.note_again()
        try:
            with observation.span:
                yield observation
        finally:
            with self._lock:
                self._running.remove(observation)
                self._between.end()
                self._keep_if_lasting(observation.span)

    def _keep_if_lasting(self, span: journal.Span) -> None:
        span.end()
        self._between = journal.Span()
        if (state := _state(users_modules())) != self._state:
            self._state = state
            self.lasting += span.entries
            self.is_blind = self.is_blind or not span.is_whole


class Observation:
    def __init__(self, watch: PieceWatch) -> None:
        self._watch = watch
        self._earlier = watch.lasting
        self.span = journal.Span()
        self.is_alone = True  # or some of what was seen may be another thread's piece

    def seen(self) -> journal.Seen:
        return journal.Seen.of(self.span.entries)

    def basis(
        self, seen: journal.Seen, call: Fingerprinter, store: str
    ) -> tuple[Basis | None, dict[str, str]]:
        """With the values of the globals that it may have read. `call` has been through its call.

        There is no basis unless all was seen, so that the piece will then run again.
        """
        watch = self._watch
        if self._earlier:
            seen = journal.Seen.of(self.span.entries + self._earlier)
        if watch.is_blind or not self.span.is_whole or unwatched(seen):
            return None, {}
        roots, values = set(call.named), watch.values
        functions = [(file, name) for file, name, _ in seen.noted("ran")]
        words = call.words.union(*(calls.words.get(each, ()) for each in functions))
        if calls.tool is not None and words.isdisjoint(_LOOKUPS):
            # A function that travels by value takes a whole module with it for one name there.
            whole = {root: each for root, each in users_modules().items() if root in roots}
            roots -= whole.keys()
            roots.update(name for name in _globals(whole) if name.rpartition(".")[2] in words)
            used = {name for name in values if name[0] == "/" or name.rpartition(".")[2] in words}
            values = {name: values[name] for name in used}
        return Basis.of(seen, watch.snapshot, roots, store), values


def _globals(modules: dict[str, ModuleType]) -> dict[str, object]:
    return {
        f"{module}.{name}": value
        for module, loaded in modules.items()
        for name, value in list(vars(loaded).items())
        if not name.startswith("__")
    }


def _is_data(value: object) -> bool:
    is_code = isinstance(value, ModuleType | type | FunctionType) or hasattr(value, "__wrapped__")
    return not is_code and not isinstance(value, ctypes.CDLL)  # which holds an address


def _extensions() -> Iterator[tuple[str, str]]:
    """The user's own compiled modules, each with its time."""
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith(".so") and is_users_source(f"{file}.py"):
            yield file, str(os.path.getmtime(file)) if os.path.exists(file) else ""


def _cached(value: object) -> int:
    return value.cache_info().currsize if hasattr(type(value), "cache_info") else 0  # type: ignore[attr-defined]


def _members(value: object) -> list[object]:
    """Of a class, or of an instance of one of the user's."""
    home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    has_own = isinstance(value, type) or is_users_source(home)
    members = getattr(value, "__dict__", {}) if has_own else {}
    return [each for name, each in list(members.items()) if not name.startswith("__")]


def _state(modules: dict[str, ModuleType]) -> dict[str, tuple[int, int]]:
    """Changes when a module is loaded, a global is set, or a container or a cache grows."""
    state = {}
    for name, value in _globals(modules).items():
        inner = [value, *_members(value)]
        sizes = (
            len(each) if isinstance(each, dict | list | set) else _cached(each) for each in inner
        )
        state[name] = id(value), hash((*map(id, inner), *sizes))
    return state
