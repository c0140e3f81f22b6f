"""Whether anything that a result rests on has changed, and if so what."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from watchbill.observing.basis import Basis
from watchbill.observing.places import library_of
from watchbill.observing.snapshot import Module, Snapshot, read_source
from watchbill.spelling import listed
from watchbill.workdir.bytecode import drop_stale_bytecode

if TYPE_CHECKING:
    from watchbill.observing.outline import Part
    from watchbill.observing.reach import Program, Reached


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

    @functools.cached_property
    def _programs(self) -> tuple[Program, Program]:
        from watchbill.observing.reach import Program

        earlier = self._loaded.ran_at_import, self._loaded.ran_at_set_up
        late = self._late.modules.keys()
        return Program(self._then, late, *earlier), Program(self._now, late, *earlier)

    def _judge(self, basis: Basis, shorten: Callable[[str], str]) -> str:
        then, now = self._programs
        for name in self._edited:
            file = self._then[name].file
            is_script = name == file
            before, after = then.outlines[name].digest, now.outlines[name].digest
            if self._then[name].text is None or not after or (is_script and before != after):
                return f"its source changed ({os.path.basename(file)})"

        before_parts, after_parts = (self._reach(each, then, basis) for each in (then, now))
        if labels := self._differences(before_parts, after_parts):
            return f"its source changed{listed(labels)}"
        for file, line, path, what in self._import_changes:
            statements = (part for part in before_parts.parts if part.statement is None)
            if (
                not file
                or library_of(path) in before_parts.libraries
                or any(
                    line in part.lines and self._then[before_parts.parts[part]].file == file
                    for part in statements
                )
            ):
                return f"{shorten(path)}, which its code used as it was imported, {what}"
        return ""

    def _reach(self, program: Program, then: Program, basis: Basis) -> Reached:
        functions: list[Part] = []
        for name, outline in program.outlines.items():
            ran = (basis.ran or {}).get(self._then[name].file, ())
            functions += (part for each, _ in ran for part in outline.functions.get(each, ()))
            # A lambda has no name, so it is found by its line then and by its text now.
            lines = {line for each, line in ran if each == "<lambda>"}
            known = {part.digest for part in then.outlines[name].lambdas if part.lines[0] in lines}
            functions += (part for part in outline.lambdas if part.digest in known)
        roots = [tuple(root.split(".")) for root in basis.roots]
        reached = program.reach(functions, roots, exact=basis.ran is not None)
        # A module that it loaded by some means that the code does not show.
        hidden = self._late.modules.keys() - set(reached.parts.values())
        roots += (tuple(name.split(".")) for name in hidden if name != self._then[name].file)
        return program.reach(functions, roots, exact=basis.ran is not None) if hidden else reached

    def _differences(self, before: Reached, after: Reached) -> list[str]:
        """Among the parts that either reaches. Order matters only among those with one label."""
        wanted = {
            (home, part.digest) for each in (before, after) for part, home in each.parts.items()
        }
        labels = {
            (home, part.label) for each in (before, after) for part, home in each.parts.items()
        }

        def digests(program: Program) -> dict[tuple[str, str], list[str]]:
            table: dict[tuple[str, str], list[str]] = {key: [] for key in labels}
            for part, home in program.home.items():
                if (home, part.digest) in wanted and (home, part.label) in labels:
                    table[home, part.label].append(part.digest)
            return table

        old, new = map(digests, self._programs)
        return [
            f"{label} in {os.path.basename(self._then[module].file)}"
            for module, label in sorted(labels)
            if old[module, label] != new[module, label]
        ]
