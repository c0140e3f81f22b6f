"""Observing the fork server as it imports the suite, which every step there then inherits."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from types import CodeType

from watchbill.observing import calls, journal, places
from watchbill.observing.files import Reads
from watchbill.observing.snapshot import Snapshot, as_loaded, users_modules

# Set in a fork server whose steps are observed.
snapshot: Snapshot | None = None
rewritten: dict[str, set[str]] = {}  # by directory: the files that each set-up or import writes


def count_as_rewritten(paths: Iterable[str]) -> None:
    for path in paths:
        directory, name = os.path.split(path)
        rewritten.setdefault(directory, set()).add(name)


class _MissingModules:
    """The last finder. It looks where a missing module could be put, so that this is observed."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        for directory in sys.path if path is None else path:
            if places.is_users_source(file := f"{directory}/{name.rpartition('.')[2]}.py"):
                os.path.exists(file)


class ImportWatch:
    """Sees what each top-level statement reads, so that this counts only for steps that use it."""

    def __init__(self, modules: Iterable[str]) -> None:
        places.own_packages.update(name.partition(".")[0] for name in modules)
        self._ran: set[CodeType] = set()
        self._statements = [("", 0)]  # the file and line of each import that is under way
        self._entries: dict[tuple[str, int], bytes] = {}

    def __enter__(self) -> None:
        journal.run_began = journal.file_clock()
        sys.meta_path.append(_MissingModules())
        journal.start(everywhere=True)
        calls.watch(self._started)
        if calls.tool is not None:
            events = calls.monitoring.events
            calls.monitoring.register_callback(calls.tool, events.LINE, self._line_reached)
            calls.monitoring.register_callback(calls.tool, events.PY_RETURN, self._module_ended)
        self._span = journal.Span()

    def __exit__(self, *_: object) -> None:
        global snapshot
        self._end_statement()
        self._span.end()
        journal.stop()
        calls.watch()
        with journal.paused():
            seen = {where: journal.Seen.of(entries) for where, entries in self._entries.items()}
            stamps = {file: stamp for each in seen.values() for file, stamp in each.sources.items()}
            files = {name: str(module.__file__) for name, module in users_modules().items()}
            snapshot = Snapshot(
                {name: as_loaded(file, stamps.get(file)) for name, file in sorted(files.items())},
                ran_at_import=None if calls.tool is None else calls.ran_of(self._ran),
                reads=[(*where, Reads.of(each).in_order()) for where, each in seen.items()],
            )
        for each in seen.values():
            count_as_rewritten(each.made | each.changed)

    def _started(self, code: CodeType, _offset: int) -> object:
        if not places.is_users_source(code.co_filename):
            return calls.monitoring.DISABLE
        if code.co_name == "<module>":
            self._end_statement()
            self._statements.append((code.co_filename, 0))
            events = calls.monitoring.events
            calls.monitoring.set_local_events(calls.tool, code, events.LINE | events.PY_RETURN)
        else:
            self._ran.add(code)
        return None  # it must still report in each step that calls it

    def _line_reached(self, code: CodeType, line: int) -> object:
        self._end_statement()
        while self._statements[1:] and self._statements[-1][0] != code.co_filename:
            self._statements.pop()  # that import raised
        self._statements[-1] = (code.co_filename, line)
        return calls.monitoring.DISABLE

    def _module_ended(self, code: CodeType, _offset: int, _value: object) -> None:
        self._end_statement()
        if self._statements[1:]:
            self._statements.pop()

    def _end_statement(self) -> None:
        span, self._span = self._span, journal.Span()
        span.end()
        if span.entries:
            where = self._statements[-1]
            self._entries[where] = self._entries.get(where, b"") + span.entries
