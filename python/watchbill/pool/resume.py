"""Skips a piece that names its outputs, if it has finished before and nothing has changed since.

It is observed and judged as a step is. All of this happens on the worker.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable
from typing import Any

from watchbill.by_value import with_definitions
from watchbill.errors import Refusal
from watchbill.fingerprint import Fingerprinter
from watchbill.observing import journal
from watchbill.observing.basis import Basis, require_room
from watchbill.observing.pieces import PieceWatch
from watchbill.pool.jobs import name_of
from watchbill.pool.options import Outputs, Receipts, paths_in
from watchbill.replacing import remove
from watchbill.workdir import piece_records
from watchbill.workdir.made import DIRECTORY, print_note, spare_name, state_of, tree
from watchbill.workdir.piece_records import RECORDS, VERSION, PieceRecord
from watchbill.workdir.step_files import bring_back, hiding_place, versions


def resuming(
    outputs: tuple[str, ...] | Callable[..., Outputs],
    receipts: Receipts,
    watch: PieceWatch,
    run: Callable[..., Any],
) -> Callable[..., Any]:
    """Wraps `run(function, *args, **kwargs)`."""

    def resume(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = paths_in(outputs(*args, **kwargs)) if callable(outputs) else outputs
        if not named:
            return run(function, *args, **kwargs)
        with journal.paused():
            piece = _Piece((function, args, kwargs), named, receipts, watch)
            if piece.is_finished():
                with contextlib.suppress(Exception):  # if the result is damaged, it runs again
                    return piece.skip()
            return piece.run(lambda: run(function, *args, **kwargs))

    return resume


class _Piece:
    def __init__(
        self, call: tuple[Any, ...], outputs: tuple[str, ...], receipts: Receipts, watch: PieceWatch
    ) -> None:
        self._call = call
        self._receipts = receipts
        self._watch = watch
        self._name = name_of(call[0])
        self._step = receipts.directory
        self._outputs = [os.path.abspath(os.path.join(self._step or "", path)) for path in outputs]
        directory = self._step or os.path.dirname(self._outputs[0])
        self._file = piece_records.record_path(directory, self._outputs)
        self._store = f"{directory}/{RECORDS}/code"
        self._record = piece_records.read(self._file)
        fingerprinter = Fingerprinter(with_definitions)
        self._digest = fingerprinter.of(call)
        self._roots = fingerprinter.named

    def is_finished(self) -> bool:
        if (record := self._record) is None or record.call is None:
            return False
        reason = self._change_since(record)
        if reason:
            print(f"running again: {reason}")
        return not reason

    def _change_since(self, record: PieceRecord) -> str:
        for path, state in record.files.items():
            if not self._is_hidden(path, state) and not _is_in_state(path, state):
                return f"its output {path} {'changed' if os.path.lexists(path) else 'is gone'}"
        if record.version == 1:
            from watchbill.workdir.migration import piece_key

            with journal.paused(False):
                is_same = record.call == piece_key(self._call, self._receipts.basis, self._outputs)
            return "" if is_same else "its call, its files or its code changed"
        if record.call != self._digest:
            return "its function or its arguments changed"
        if record.basis is None:
            return "not all that it used could be watched"
        return self._watch.change_since(Basis.from_json(record.basis), record.values, self._store)

    def _is_hidden(self, path: str, state: str | None) -> bool:
        """A step's attempt begins with its pieces' outputs out of sight."""
        if self._step is None or os.path.lexists(path):
            return False
        return state == DIRECTORY or state == state_of(hiding_place(self._step, path))

    def skip(self) -> Any:
        assert self._record is not None
        result = piece_records.read_result(self._file)
        for path, state in sorted(self._record.files.items()):
            if self._step is not None and self._is_hidden(path, state):
                with journal.paused(False):  # so that the directories are on record as the step's
                    os.makedirs(
                        path if state == DIRECTORY else os.path.dirname(path), exist_ok=True
                    )
                if state != DIRECTORY:
                    bring_back(self._step, path)
        print("skipped: it has finished before, and nothing has changed")
        return result

    def run(self, call: Callable[[], Any]) -> Any:
        self._make_way()
        before = {path: versions(path) for path in self._outputs}
        old = {path for each in before.values() for path in each}
        # If it is killed, these are known to be its own.
        new = [path for path in self._outputs if path not in old]
        self._write(None, dict.fromkeys(new), new)
        copies = self._copy_strangers(old)
        try:
            with self._watch.piece() as observation:
                result = call()
        finally:
            for path, copy in copies.items():
                if state_of(path) == state_of(copy):
                    remove(copy)
                else:
                    print_note(f"{path} was not made by this piece; what it held is now {copy}")
        seen = observation.seen()
        require_room(seen)
        for path, earlier in before.items():
            if not os.path.exists(path) or versions(path) == earlier:
                raise Refusal(
                    f"the piece did not write its output {path}",
                    "write it, or take it out of outputs=",
                )
        now = {path: version for each in self._outputs for path, version in versions(each).items()}
        written = {path for path in now if now[path] != before.get(path, {}).get(path)}
        written = {
            path for path in written if path not in old or path in seen.changed or path in before
        }
        if self._step and observation.is_alone:  # or the step's next attempt would delete these
            written.update(path for path in seen.made if path.startswith(f"{self._step}/"))
        files = {
            path: state for path in written if (state := state_of(path)) and "/.tmp/" not in path
        }
        basis = observation.basis(seen, self._roots, self._store)
        made = sorted(files.keys() - old)
        self._write(self._digest, dict(files), made, basis, observation.values(basis), result)
        return result

    def _make_way(self) -> None:
        """It starts as it did the first time. Another function may be here to edit the files."""
        if (record := self._record) is None or record.function not in ("", self._name):
            return
        for output in sorted(record.made, reverse=True):
            for path in reversed(tree(output)) if record.files[output] is None else [output]:
                if state_of(path) == DIRECTORY:
                    if self._step is None and not os.listdir(path):
                        os.rmdir(path)
                elif record.files[output] in (None, state_of(path)):
                    remove(path)

    def _copy_strangers(self, old: set[str]) -> dict[str, str]:
        """Keep what is not on record. It stays in place too, since the piece may be its editor."""
        known = self._record.files if self._record else {}
        copies = {}
        for path in old.intersection(self._outputs):
            if os.path.isfile(path) and known.get(path, "") != state_of(path):
                shutil.copy2(path, copy := spare_name(path))
                copies[path] = copy
        return copies

    def _write(
        self,
        call: str | None,
        files: dict[str, str | None],
        made: list[str],
        basis: Basis | None = None,
        values: dict[str, str] | None = None,
        result: object = None,
    ) -> None:
        fields = basis and basis.to_json()
        record = PieceRecord(VERSION, self._name, call, files, made, fields, values or {})
        piece_records.write(self._file, record, result)


def _is_in_state(path: str, state: str | None) -> bool:
    """Version 1 has the size and time of what a path leads to, even if that is a directory."""
    if state == state_of(path):
        return True
    return os.path.exists(path) and state == f"{os.path.getsize(path)} {os.stat(path).st_mtime_ns}"
