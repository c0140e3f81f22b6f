"""What one result rests on, as the journal saw it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.observing import calls, imports
from watchbill.observing.files import Reads
from watchbill.observing.journal import Seen
from watchbill.observing.places import is_users_source
from watchbill.observing.snapshot import Snapshot, as_loaded

_SYSTEM_TOOLS = ("/sbin/", "/usr/sbin/")  # such as ldconfig, which ctypes asks about libraries


@dataclass
class Basis:
    reads: Reads
    code: str  # the key of the snapshot of the modules that were loaded beforehand
    late_code: str | None  # and of those that it loaded itself, with any scripts that it ran
    ran: calls.Ran | None  # None: unknown
    roots: list[str]  # the dotted names of the classes, functions and modules that it was given

    @classmethod
    def of(cls, seen: Seen, loaded: Snapshot, roots: Iterable[str], store: str) -> Basis:
        """The snapshots are kept in the directory `store`."""
        reads = Reads.of(seen)
        for directory in reads.stamps.keys() & imports.rewritten.keys():
            reads.count_by_contents(directory, imports.rewritten[directory])

        # Python reads a file for a warning or a traceback, which is no use of its code.
        executed = seen.noted("module")
        known = loaded.files | ({file for file, *_ in seen.noted("ran")} - {f for f, _ in executed})
        known -= {file for file, name in executed if name == "__main__"}
        sources = {file: stamp for file, stamp in seen.sources.items() if file not in known}
        names = {file: name for file, name in executed if name != "__main__"}
        late = {
            names.get(file, file): as_loaded(file, stamp)
            for file, stamp in sources.items()
            if is_users_source(file)
        }
        for directory in [each for each in reads.stamps if is_users_source(f"{each}/script.py")]:
            for file, stamp in reads.take(directory, (), ".py").items():
                if stamp[0].isdigit():
                    late[file] = as_loaded(file, stamp)
                else:
                    reads.add(file, stamp)
        late_code = Snapshot(dict(sorted(late.items()))).store(store) if late else None
        return cls(reads, loaded.store(store), late_code, calls.ran_in(seen), sorted(roots))

    def to_json(self) -> Any:
        return {**vars(self), "reads": vars(self.reads)}

    @classmethod
    def from_json(cls, fields: Any) -> Basis:
        return cls(**{**fields, "reads": Reads(**fields["reads"])})


def unwatched(seen: Seen) -> list[str]:
    """What was used out of the observer's sight."""
    programs = (each for each in sorted(seen.unobserved) if not each.startswith(_SYSTEM_TOOLS))
    gaps = [f"what {os.path.basename(program)} reads" for program in programs]
    gaps += (gap for (gap,) in seen.noted("unwatched"))
    return list(dict.fromkeys(gaps))


def cut_short(seen: Seen) -> list[str]:
    """A program may not notice that a write failed, least of all the last one as a file closes."""
    written = (p for p in seen.cut_short if p[0] != "/" or p in seen.made or p in seen.changed)
    return sorted(written)


def require_room(seen: Seen) -> None:
    for path in cut_short(seen):
        raise Refusal(
            f"a write to {path} failed, so the file is cut short",
            "free some space on its disk, or raise your quota, and run again",
        )
