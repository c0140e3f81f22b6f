"""The files and directories that something read, each as it then was."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from watchbill import _core
from watchbill.base.file_names import MADE_RECORD, MARKER, RUN_FILES
from watchbill.base.fingerprint import digest
from watchbill.observing.journal import Seen
from watchbill.observing.places import is_irrelevant, is_users_source

# These come and go in a work directory as watchbill does its own work.
_OUR_NAMES = (MADE_RECORD, ".tmp", MARKER, "step.pickle", "__pycache__")
_EVERYONES = ("/", "/tmp", "/var/tmp")  # MPI libraries search these for each other


@dataclass
class Reads:
    # By directory: each name and its stamp, with a NUL after both. A step may read a million files,
    # so Python takes this text apart only where it must.
    stamps: dict[str, str] = field(default_factory=dict)
    contents: dict[str, list[str]] = field(default_factory=dict)  # a stamp, then digests
    listings: dict[str, str] = field(default_factory=dict)  # a digest of the names

    @classmethod
    def of(cls, seen: Seen) -> Reads:
        """All but the user's own modules, which count by their code."""
        reads = cls({place: text for place, text in seen.files.items() if not is_irrelevant(place)})
        for directory, text in list(reads.stamps.items()):
            if ".tmp\0present" in text or f"{MADE_RECORD}\0" in text:
                reads.take(directory, _ours_among(text.split("\0")[::2]))
        for path, stamp in seen.sources.items():
            if not is_users_source(path) and not is_irrelevant(os.path.dirname(path)):
                reads.add(path, stamp)
        for directory, listing in seen.listed.items():
            if not is_irrelevant(directory) and directory not in _EVERYONES:
                with contextlib.suppress(OSError):  # it was there only for a time
                    reads.listings[directory] = _as_listed(
                        directory, listing["time"], listing["modified"], seen
                    )
        return reads

    def in_order(self) -> Reads:
        """By name, since a library may import its parts in the order of a set."""
        for directory, text in self.stamps.items():
            words = text.split("\0")
            pairs = sorted(zip(words[::2], words[1::2], strict=False))
            self.stamps[directory] = "".join(f"{name}\0{stamp}\0" for name, stamp in pairs)
        return self

    def add(self, path: str, stamp: str) -> None:
        directory, _, name = path.rpartition("/")
        self.stamps[directory] = f"{self.stamps.get(directory, '')}{name}\0{stamp}\0"

    def take(self, directory: str, names: Collection[str], ending: str = "\0") -> dict[str, str]:
        """Removes the files that have one of the names, or the ending. Returns their stamps."""
        text = self.stamps.get(directory, "")
        if f"{ending}\0" not in text and not any(f"{name}\0" in text for name in names):
            return {}
        words = text.split("\0")
        taken, kept = {}, []
        for name, stamp in zip(words[::2], words[1::2], strict=False):
            if name in names or name.endswith(ending):
                taken[f"{directory}/{name}"] = stamp
            else:
                kept.append(f"{name}\0{stamp}\0")
        self.stamps[directory] = "".join(kept)
        return taken

    def forget(self, paths: Collection[str]) -> list[str]:
        """Returns those of the real `paths` that it had, however their directories were spelt."""
        names, found = {os.path.basename(path) for path in paths}, set()
        for directory in list(self.stamps) if paths else ():
            for path, stamp in self.take(directory, names).items():
                if (real := os.path.realpath(path)) in paths:
                    found.add(real)
                else:
                    self.add(path, stamp)
        return sorted(found)

    def count_by_contents(self, directory: str, names: Collection[str]) -> None:
        """For files that are written afresh at each set-up, mostly with what they held before."""
        for path, stamp in self.take(directory, names).items():
            if stamp[0].isdigit() and has_stamp(path, stamp):
                self.contents[path] = [stamp, _digest_of(path)]
            else:
                self.add(path, stamp)

    def also_accept(self, path: str, original: str) -> None:
        """For a file that the step edits in place, and that each set-up then writes afresh."""
        self.contents[path] += filter(None, [_digest_of(original)])

    def places(self, detailed: Collection[str]) -> Iterator[str]:
        """The directories that it used, and in those that are `detailed` the files too."""
        yield from self.listings
        for directory, text in self.stamps.items():
            words = text.split("\0")
            if set(words[1::2]) - {"present"}:
                directory = os.path.normpath(directory or "/")
                yield directory
                yield from (f"{directory}/{name}" for name in words[::2] if directory in detailed)

    def changes(self) -> Iterator[tuple[str, str]]:
        """For each directory with a change: a path in it, and what has become of that."""
        for directory, stamps in self.stamps.items():
            if change := _core.first_change(directory, stamps):
                name, before, now = change
                what = "is gone" if now == "absent" else "changed"
                yield f"{directory}/{name}", "is there now" if before == "absent" else what
        for path, (stamp, *digests) in self.contents.items():
            if not has_stamp(path, stamp) and _digest_of(path) not in digests:
                yield path, "changed" if os.path.exists(path) else "is gone"
        for directory, names in self.listings.items():
            is_readable = os.path.isdir(directory) and os.access(directory, os.R_OK)
            if not is_readable or _names_digest(os.listdir(directory)) != names:
                yield f"{directory}/", "holds other files now"


def has_stamp(path: str, stamp: str) -> bool:
    directory, _, name = path.rpartition("/")
    return _core.first_change(directory, f"{name}\0{stamp}\0") is None


def _digest_of(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()[:24]
    return ""


def _ours_among(names: list[str]) -> set[str]:
    ours = {name for name in names if name.startswith(".watchbill") or name in _OUR_NAMES}
    if MADE_RECORD in ours:
        suites = (name.removesuffix(RUN_FILES[0]) for name in names if name.endswith(RUN_FILES[0]))
        ours.update(suite + ending for suite in suites for ending in RUN_FILES)
    return ours


def _names_digest(names: list[str]) -> str:
    return digest("\0".join(sorted(set(names) - _ours_among(names))))


def _as_listed(directory: str, when: int, modified: int, seen: Seen) -> str:
    """The names that the listing gave, with the lister's own changes since."""
    names = os.listdir(directory)
    if os.stat(directory).st_mtime_ns == modified:
        return _names_digest(names)
    real = os.path.realpath(directory)
    own, ours = seen.made | seen.changed, _ours_among(names)

    def came_later(name: str) -> bool:
        if name in ours or f"{directory}/{name}" in own or f"{real}/{name}" in own:
            return False
        return os.lstat(f"{directory}/{name}").st_ctime_ns > when

    return _names_digest([name for name in names if not came_later(name)])
