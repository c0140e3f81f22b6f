"""The record, in each directory, of the files that watchbill and its steps have made there.

One rule holds wherever watchbill needs a name: a file is deleted or replaced only if it is on
record and still as it was left. Anything else is set aside under another name, with a note.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import stat
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from watchbill.base.file_names import MADE_RECORD
from watchbill.base.fingerprint import digest
from watchbill.base.replacing import remove
from watchbill.base.text_files import read_bytes, write_atomically

VERSION = 2

# Origins. A copy's is its source, and a generated file's is the digest of its text.
BY_STEP = "the step"
BY_SETUP_METHOD = "setup()"
BY_WATCHBILL = "watchbill"
AS_INPUT = "a linked input"

ANY_STATE = "any"  # of a file that goes on changing, such as a log
DIRECTORY = "directory"

_LARGEST_HASHED = 2**20


def size_and_time(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def stamp(path: str, own_directory: str | None = None) -> str | None:
    """Changes when a file or anything in a directory does; None if there is none.

    Set-up may write a step's own small files afresh each time, so those count by their contents.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            files = (f"{top}/{name}" for top, _, names in os.walk(path) for name in names)
            return digest(repr(sorted((file, stamp(file, own_directory)) for file in files)))
        is_own = own_directory is not None and path.startswith(f"{own_directory}/")
        if is_own and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_HASHED:
            return digest(read_bytes(path) or b"")
    except OSError:
        return None
    return size_and_time(status)


def state_of(path: str) -> str | None:
    """Of the name itself, and not of what it leads to or holds. None if there is no such name."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return f"-> {os.readlink(path)}"
    return DIRECTORY if stat.S_ISDIR(status.st_mode) else size_and_time(status)


def tree(path: str) -> list[str]:
    """The path and all that is below it, without following any link."""
    if state_of(path) != DIRECTORY:
        return [path] if os.path.lexists(path) else []
    below = (f"{top}/{name}" for top, inner, files in os.walk(path) for name in (*inner, *files))
    return [path, *below]


def is_within(path: str, top: str) -> bool:
    return f"{path}/".startswith(f"{top}/")


def directories_of(path: str) -> Iterator[str]:
    """Those that the absolute path lies in, from the nearest."""
    while path := path.rpartition("/")[0]:
        yield path


def is_within_any(path: str, tops: Container[str]) -> bool:
    return path in tops or any(each in tops for each in directories_of(path))


def print_note(text: str) -> None:
    print(f"note: {text}", flush=True)


def spare_name(path: str) -> str:
    names = (f"{path}.kept{number or ''}" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


class Entry(NamedTuple):
    origin: str
    state: str | None  # a `state_of`, a `stamp` or ANY_STATE


class Made:
    """One directory's record. It is written by `save`, or at the end of a `with` block."""

    def __init__(self, directory: str, tell: Callable[[str], None] = print_note) -> None:
        self.directory = directory
        self.tell = tell
        self.files: dict[str, Entry] = {}
        self.noted: set[str] = set()  # since the record was read
        # If it is damaged, its files are not known to be ours, and so are kept.
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            record = json.loads(read_bytes(f"{directory}/{MADE_RECORD}") or b"")
            if record["version"] in (1, VERSION):  # in version 1 every path is absolute
                # In a copy of the directory, the files outside it still belong to the original.
                is_copy = record.get("directory", directory) != directory
                self.files = {
                    name if name[0] == "/" else f"{directory}/{name}": Entry(*entry)
                    for name, entry in record["files"].items()
                    if not (is_copy and name[0] == "/")
                }
        self._saved = dict(self.files)

    def __enter__(self) -> Made:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def save(self) -> None:
        if self.files == self._saved or not os.path.isdir(self.directory):
            return
        inside = f"{self.directory}/"
        files = {path.removeprefix(inside): entry for path, entry in self.files.items()}
        if files:
            record = {"version": VERSION, "directory": self.directory, "files": files}
            write_atomically(inside + MADE_RECORD, json.dumps(record).encode())
        else:
            remove(inside + MADE_RECORD)
        self._saved = dict(self.files)

    def origin(self, path: str) -> str | None:
        return self.files[path].origin if path in self.files else None

    def is_as_left(self, path: str) -> bool:
        if (entry := self.files.get(path)) is None:
            return False
        if entry.state in (ANY_STATE, state_of(path)):
            return True
        return entry.origin != BY_STEP and entry.state == stamp(path, self.directory)

    def note(self, path: str, origin: str, state: str | None = None) -> None:
        self.files[path] = Entry(origin, state or state_of(path))
        self.noted.add(path)

    def clear(self, path: str, wanted: str) -> None:
        """Free the name, which is `wanted` for something else, as in "an output"."""
        if (state := state_of(path)) is None:
            self.files.pop(path, None)
        elif not self.is_as_left(path):
            why = "was edited" if path in self.files else "was not made by watchbill"
            self.set_aside(path, f"{why}, and is in the way of {wanted}")
        elif state == DIRECTORY and self.files[path].state == DIRECTORY:
            # Each name in it has an entry of its own, if it is ours.
            for inner in sorted(tree(path)[1:], reverse=True):
                self.discard(inner)
            if not self.discard(path):
                self.set_aside(path, "holds files that watchbill did not make")
        else:
            remove(path)
            del self.files[path]

    def discard(self, path: str) -> bool:
        """Delete it if it is ours, and a directory only if it is empty. Returns if it is gone."""
        if os.path.lexists(path):
            if not self.is_as_left(path):
                return False
            if self.files[path].state != DIRECTORY:
                remove(path)
            elif os.listdir(path):
                return False
            else:
                os.rmdir(path)
        self.files.pop(path, None)
        return True

    def unlock(self) -> None:
        """A step may have made its directories read-only, as by copying one that was."""
        for path, entry in sorted(self.files.items()):
            if entry.state == DIRECTORY and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                with contextlib.suppress(OSError):
                    os.chmod(path, os.stat(path).st_mode | stat.S_IRWXU)

    def set_aside(self, path: str, why: str) -> None:
        os.rename(path, kept := spare_name(path))
        self.files.pop(path, None)
        self.tell(f"{path} {why}; it is now {os.path.basename(kept)}")

    def claim(self, path: str) -> None:
        """Reserve a name that watchbill will write to again and again."""
        if self.files.get(path) != (BY_WATCHBILL, ANY_STATE):
            self.clear(path, "a file of watchbill's own")
            self.note(path, BY_WATCHBILL, ANY_STATE)

    def write(self, path: str, contents: bytes, origin: str = BY_WATCHBILL) -> None:
        """A file that already holds the contents is left as it is, with its time."""
        state = state_of(path)
        if not (state and state.startswith(f"{len(contents)} ") and read_bytes(path) == contents):
            if state is None or not self.is_as_left(path) or state == DIRECTORY:
                self.clear(path, "a file that set-up writes")
            with contextlib.suppress(FileExistsError):
                os.makedirs(os.path.dirname(path))
            write_atomically(path, contents)
        is_hashed = len(contents) <= _LARGEST_HASHED and is_within(path, self.directory)
        self.note(path, origin, digest(contents) if is_hashed else None)

    def link(self, target: str, path: str, origin: str = BY_WATCHBILL) -> None:
        if target == path:
            return
        if state_of(path) != f"-> {target}":
            self.clear(path, f"a link to {target}")
            try:
                os.symlink(target, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path))
                os.symlink(target, path)
        self.note(path, origin, f"-> {target}")
