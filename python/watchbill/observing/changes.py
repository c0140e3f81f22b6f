"""Whether anything that a result rests on has changed, and if so what."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from watchbill.base.bytecode import drop_stale_bytecode
from watchbill.base.spelling import listed
from watchbill.observing.basis import Basis
from watchbill.observing.places import library_of
from watchbill.observing.snapshot import Module, Snapshot, read_source

if TYPE_CHECKING:
    from watchbill.observing.outline import Part
    from watchbill.observing.program import Program
    from watchbill.observing.reach import Reach


class Changes:
    """Reads each snapshot and source file once, however many results it is asked about.

    The snapshots are in the directory `store`. `shorten` makes a path fit for a message.
    """

    def __init__(self, store: str, shorten: Callable[[str], str] = str) -> None:
        self._shorten = shorten
        self._load = functools.cache(functools.partial(Snapshot.load, store))
        self._source = functools.cache(read_source)
        self._code = functools.cache(self._compare)

    def reason(self, basis: Basis) -> str:
        """Empty if nothing has changed."""
        if (code := self._code(basis.code, basis.late_code)) is None:
            return "the record of its code cannot be read"
        if reason := code.reason(basis, self._shorten):
            return reason
        for path, what in basis.reads.changes():
            return f"{self._shorten(path)}, which it used, {what}"
        return ""

    def is_redeclared(self, basis: Basis) -> bool:
        """Whether an edit has touched the methods that declare the step, or their helpers."""
        code = self._code(basis.code, basis.late_code)
        return code is not None and code.is_redeclared(basis)

    def _compare(self, key: str, late_key: str | None) -> _Code | None:
        loaded, late = self._load(key), self._load(late_key) if late_key else Snapshot()
        return _Code(loaded, late, self._source) if loaded and late else None


class _Code:
    """A pair of snapshots beside the files as they are now."""

    def __init__(
        self, loaded: Snapshot, late: Snapshot, source: Callable[[str], str | None]
    ) -> None:
        self._loaded = loaded
        self._late = late
        self._then = loaded.modules | late.modules
        self._now = {name: Module(file, source(file)) for name, (file, _) in self._then.items()}
        self._edited = [name for name, module in self._then.items() if module != self._now[name]]
        drop_stale_bytecode(self._then[name].file for name in self._edited)
        self._import_changes = [
            (file, line, *change)
            for file, line, reads in loaded.reads
            for change in reads.changes()
        ]
        self._reasons: dict[str, str] = {}

    def reason(self, basis: Basis, shorten: Callable[[str], str]) -> str:
        if not self._edited and not self._import_changes:
            return ""
        if (key := repr((basis.ran, basis.roots))) not in self._reasons:
            self._reasons[key] = self._judge(basis, shorten)
        return self._reasons[key]

    def is_redeclared(self, basis: Basis) -> bool:
        if not self._edited or not self.reason(basis, str):
            return False
        reaches = (self._reach(program, basis) for program in self._programs)
        return bool(self._differences(*(reach.declarations() for reach in reaches)))

    @functools.cached_property
    def _programs(self) -> tuple[Program, Program]:
        from watchbill.observing.program import Program

        earlier = self._loaded.ran_at_import, self._loaded.ran_at_set_up
        return Program(self._then, *earlier), Program(self._now, *earlier)

    def _judge(self, basis: Basis, shorten: Callable[[str], str]) -> str:
        then, now = self._programs
        for name in self._edited:
            file, text = self._then[name]
            before, after = then.outlines[name].digest, now.outlines[name].digest
            is_script = name == file  # it ran in another Python, and so counts as a whole
            if text is None or not after or (is_script and before != after):
                return f"its source changed ({os.path.basename(file)})"

        reach, reach_now = self._reach(then, basis), self._reach(now, basis)
        if labels := self._differences(
            *(each.parts | each.declarations() for each in (reach, reach_now))
        ):
            return f"its source changed{listed(labels)}"
        statements = [part for part in reach.parts if part.statement is None]
        for file, line, path, what in self._import_changes:
            library = library_of(path)
            if file:
                readers = [part for part in then.statements_in(file) if line in part.lines]
                # What an import read counts for every module that makes the same import.
                imported = {
                    library,
                    *(each for part in readers for each in then.libraries_of(part)),
                }
                counts = bool(imported & reach.libraries or reach.parts.intersection(readers))
            else:  # which statement read it is unknown, but that must have called something
                counts = library is not None or any(part.callees for part in statements)
            if counts:
                return f"{shorten(path)}, which its code used as it was imported, {what}"
        return ""

    def _reach(self, program: Program, basis: Basis) -> Reach:
        from watchbill.observing.reach import Reach

        functions = program.named(basis.ran)
        # A lambda has no name, so it is found by its line then and by its text now.
        for name, outline in self._programs[0].outlines.items():
            ran = (basis.ran or {}).get(self._then[name].file, ())
            lines = {line for each, line in ran if each == "<lambda>"}
            known = {part.digest for part in outline.lambdas if part.lines[0] in lines}
            functions.update(
                each for each in program.outlines[name].lambdas if each.digest in known
            )
        reach = Reach(program, None if basis.ran is None else functions, basis.roots)
        # These it loaded by some means that its code does not show.
        hidden = self._late.modules.keys() - {program.home[part] for part in reach.parts}
        reach.extend(name for name in hidden if name != self._then[name].file)
        return reach

    def _differences(self, *reached: set[Part]) -> list[str]:
        """Among the parts reached then or now. Order matters only among those with one label."""
        wanted = {
            (program.home[part], part.label, part.digest)
            for program, parts in zip(self._programs, reached, strict=True)
            for part in parts
        }

        def digests(program: Program) -> dict[tuple[str, str], list[str]]:
            table: dict[tuple[str, str], list[str]] = {}
            for part, module in program.home.items():
                if (module, part.label, part.digest) in wanted:
                    table.setdefault((module, part.label), []).append(part.digest)
            return table

        old, new = map(digests, self._programs)
        return [
            f"{label} in {os.path.basename(self._then[module].file)}"
            for module, label in sorted(old.keys() | new.keys())
            if old.get((module, label)) != new.get((module, label))
        ]
