"""Watches process-wide settings. They are read between the user's lines, so a change has a line,
and one that is undone before the step ends is still seen."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from watchbill.check import lines
from watchbill.check.origin import UsersCode
from watchbill.check.settings import BUILT_IN, ENVIRONMENT, Passing, Setting, Values, registered

if TYPE_CHECKING:
    from watchbill.base.types import NotebookEntry, SourceLine


def _differences(before: Values, after: Values) -> list[Any]:
    with contextlib.suppress(ValueError):  # from comparing arrays
        if before == after:
            return []

    def same(old: Any, new: Any) -> bool:
        with contextlib.suppress(ValueError):
            return old is new or bool(old == new)
        return False

    return [key for key in before | after if not same(before.get(key), after.get(key))]


class StateWatch:
    def __init__(
        self, users: UsersCode, note: Callable[[NotebookEntry], None], threaded: bool
    ) -> None:
        self._users = users
        self._note = note
        self._threaded = threaded  # other pieces may be running in this process
        self._lock = threading.RLock()
        self._running = 0
        self._values: dict[Setting, Values] = {}
        self._modules = 0
        self._last_line: dict[int, SourceLine | None] = {}  # by thread
        # Changes that may yet be undone: the value before, and the line that made them.
        self._open: dict[tuple[Setting, Any], tuple[Any, SourceLine | None]] = {}
        lines.follow(users, self._between_lines)
        sys.addaudithook(self._audit)
        os.register_at_fork(after_in_child=self._forked)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._lock:
            if not self._running:
                self._values.clear()  # what watchbill changes between pieces is no one's fault
                self._last_line.clear()
            self._compare()
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._compare()
                self._running -= 1
                while self._open and not self._running:
                    (setting, key), (_, line) = self._open.popitem()
                    self._report(setting, key, line)

    def _forked(self) -> None:
        # What the user's own child process changes stays in it.
        self._lock = threading.RLock()
        self._running = 0

    def _between_lines(self, frame: FrameType | None) -> None:
        if self._running:
            with self._lock:
                self._compare()
                self._last_line[threading.get_ident()] = self._users.line_at(frame)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        changes = event in ("os.putenv", "os.unsetenv") and self._running
        if changes and not self._users.is_importing_library():
            line = self._users.line_at(sys._getframe())
            self._report(ENVIRONMENT, os.fsdecode(arguments[0]), line)

    def _compare(self) -> None:
        imported, self._modules = self._modules != len(sys.modules), len(sys.modules)
        for setting in (*BUILT_IN, *registered.values()):
            module = sys.modules.get(setting.module)
            if module is None or getattr(module.__spec__, "_initializing", False):
                continue
            before = self._values.get(setting)
            self._values[setting] = now = setting.read(module)
            if before is None:
                continue
            for key in _differences(before, now):
                if (setting, key) in self._open or not (imported and setting.imports_change_it):
                    self._changed(setting, key, before.get(key), now.get(key))

    def _changed(self, setting: Setting, key: Any, before: Any, now: Any) -> None:
        line = self._last_line.get(threading.get_ident())
        if (setting, key) in self._open:
            if not _differences({key: self._open[setting, key][0]}, {key: now}):
                del self._open[setting, key]
            return
        source = linecache.getline(line["file"], line["line"]) if line else ""
        if setting.word not in source:
            return
        scoped = source.lstrip().startswith("with ") and not self._threaded
        if setting.passing is Passing.ALWAYS or (setting.passing is Passing.IN_A_WITH and scoped):
            self._open[setting, key] = before, line
        else:
            self._report(setting, key, line)

    def _report(self, setting: Setting, key: Any, line: SourceLine | None) -> None:
        name, fix = setting.name.format(key), setting.fix
        self._note(
            {"kind": setting.rule, "subject": name, "action": "changes", "fix": fix, "at": line}
        )
