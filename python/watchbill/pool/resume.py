"""Skips a piece that names its outputs, if it has finished before and nothing has changed since.

It is observed and judged as a step is. All of this happens on the worker.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from watchbill.base.by_value import with_definitions
from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import Fingerprinter
from watchbill.base.replacing import remove
from watchbill.observing import journal
from watchbill.observing.basis import Basis, require_room
from watchbill.observing.pieces import PieceWatch
from watchbill.pool.groups import name_of
from watchbill.pool.options import Outputs, Receipts, paths_in
from watchbill.workdir import piece_records
from watchbill.workdir.made import (
    ANY_STATE,
    DIRECTORY,
    is_within,
    print_note,
    size_and_time,
    spare_name,
    state_of,
    tree,
)
from watchbill.workdir.piece_records import RECORDS, VERSION, PieceRecord
from watchbill.workdir.step_files import bring_back, hiding_place, versions


def resuming(
    outputs: tuple[str, ...] | Callable[..., Outputs],
    receipts: Receipts,
    watch: PieceWatch,
    variables: Callable[[], dict[str, object]],
    run: Callable[..., Any],
) -> Callable[..., Any]:
    """Wraps `run(function, *args, **kwargs)`. `variables` gives those that the driver has set."""

    def resume(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = paths_in(outputs(*args, **kwargs)) if callable(outputs) else outputs
        if not named:
            return run(function, *args, **kwargs)
        with journal.paused():
            piece = _Piece((function, args, kwargs), named, receipts, watch, variables())
            if piece.is_finished():
                with contextlib.suppress(Exception):  # if the result is damaged, it runs again
                    return piece.skip()
            return piece.run(lambda: run(function, *args, **kwargs))

    return resume


class _Piece:
    def __init__(
        self,
        call: tuple[Any, ...],
        outputs: tuple[str, ...],
        receipts: Receipts,
        watch: PieceWatch,
        variables: dict[str, object],
    ) -> None:
        self._call = call
        self._variables = variables
        self._receipts = receipts
        self._watch = watch
        self._name = name_of(call[0])
        self._step = receipts.directory
        self._outputs = [os.path.abspath(os.path.join(self._step or "", path)) for path in outputs]
        directory = self._step or os.path.dirname(self._outputs[0])
        self._file = piece_records.record_path(directory, self._outputs)
        self._store = f"{directory}/{RECORDS}/code"
        self._record = piece_records.read(self._file)
        self._fingerprinter = Fingerprinter(with_definitions)
        self._digest = self._fingerprinter.of((call, variables) if variables else call)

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
            return "its function, its arguments or a variable that it uses changed"
        if record.basis is None:
            return "not all that it used could be watched"
        values = {name: each for name, each in record.values.items() if name not in self._variables}
        return self._watch.change_since(Basis.from_json(record.basis), values, self._store)

    def _is_hidden(self, path: str, state: str | None) -> bool:
        """A step's attempt begins with its pieces' outputs out of sight."""
        if self._step is None or os.path.lexists(path):
            return False
        hidden = state_of(hiding_place(self._step, path))
        return state == DIRECTORY or (hidden is not None and state in (hidden, ANY_STATE))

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
        before = {
            path: version for each in self._outputs for path, version in versions(each).items()
        }
        # If it is killed, these are known to be its own.
        new = [path for path in self._outputs if path not in before]
        self._write(None, self._on_record(before) | dict.fromkeys(new), new)
        try:
            with self._keeping_strangers(), self._watch.piece() as observation:
                result = call()
        except BaseException:
            left = {path: state_of(path) for output in new for path in tree(output)}
            self._write(None, self._on_record(before) | left, list(left))
            raise
        require_room(seen := observation.seen())

        written = set()
        for output in self._outputs:
            now = {
                path for path, version in versions(output).items() if version != before.get(path)
            }
            if not now or not os.path.exists(output):
                raise Refusal(
                    f"the piece did not write its output {output}",
                    "write it, or take it out of outputs=",
                )
            written |= now
        files = {path: state for path in written if (state := state_of(path))}
        if self._step and observation.is_alone:  # or the step's next attempt would delete these
            others = (p for p in seen.made if is_within(p, self._step) and "/.tmp/" not in p)
            files |= {p: ANY_STATE for p in others if p not in files and not os.path.isdir(p)}
        basis, values = observation.basis(seen, self._fingerprinter, self._store)
        self._write(self._digest, {**files}, sorted(files.keys() - before), basis, values, result)
        return result

    def _make_way(self) -> None:
        """It starts as it did the first time. Another function may be here to edit the files."""
        if (record := self._record) is None or record.function not in ("", self._name):
            return
        is_retry = os.stat(self._file).st_mtime_ns >= self._watch.since
        for output in sorted(record.made, reverse=True):
            was_killed = record.files[output] is None
            if (
                was_killed and not is_retry and os.path.lexists(output)
            ):  # and it may have been edited
                os.rename(output, kept := spare_name(output))
                print_note(f"{output} is from a piece that was killed; it is now {kept}")
            for path in reversed(tree(output)) if was_killed else [output]:
                if state_of(path) == DIRECTORY:
                    if self._step is None and not os.listdir(path):
                        os.rmdir(path)
                elif record.files[output] in (None, state_of(path)):
                    remove(path)

    def _on_record(self, paths: Iterable[str]) -> dict[str, str | None]:
        known = self._record.files if self._record else {}
        return {path: known[path] for path in paths if known.get(path, "") == state_of(path)}

    @contextlib.contextmanager
    def _keeping_strangers(self) -> Iterator[None]:
        """A file that is not on record is copied. It stays too, since the piece may edit it."""
        known = self._record.files if self._record else {}
        paths = [*self._outputs, *(path for path in known if known[path] != ANY_STATE)]
        strangers = set(filter(os.path.isfile, paths)) - self._on_record(paths).keys()
        copies = {path: shutil.copy2(path, spare_name(path)) for path in sorted(strangers)}
        try:
            yield
        finally:
            for path, copy in copies.items():
                if state_of(path) == state_of(copy):
                    remove(copy)
                else:
                    print_note(f"{path} was not made by this piece; what it held is now {copy}")

    def _write(
        self,
        call: str | None,
        files: dict[str, str | None],
        made: list[str],
        basis: Basis | None = None,
        values: dict[str, str] | None = None,
        result: object = None,
    ) -> None:
        fields = basis.to_json() if basis else None
        record = PieceRecord(VERSION, self._name, call, files, made, fields, values or {})
        piece_records.write(self._file, record, result)


def _is_in_state(path: str, state: str | None) -> bool:
    """Version 1 has the size and time of what a path leads to, even if that is a directory."""
    if state == state_of(path) or (state == ANY_STATE and os.path.lexists(path)):
        return True
    return os.path.exists(path) and state == size_and_time(os.stat(path))
