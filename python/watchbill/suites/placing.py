"""Putting links, copies and generated files in place without losing anything of the user's."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import shutil
from collections.abc import Callable

from watchbill.errors import Refusal
from watchbill.fingerprint import digest
from watchbill.replacing import remove, replacing
from watchbill.text_files import read_bytes, write_atomically, write_if_changed
from watchbill.workdir.completion import stamp

_RECORD = ".placed.json"


def link(target: str, path: str) -> bool:
    """Make `path` a link to `target`. Returns False, having done nothing, if it is a real file."""
    if target == path:
        return True
    try:
        os.symlink(target, path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)
    except FileExistsError:
        if not os.path.islink(path):
            return False
        if os.readlink(path) != target:
            os.unlink(path)
            os.symlink(target, path)
    return True


def set_aside(path: str, why: str) -> None:
    names = (f"{path}.kept{number or ''}" for number in itertools.count())
    kept = next(name for name in names if not os.path.lexists(name))
    os.rename(path, kept)
    print(f"note: {path} {why}; what was there is now {os.path.basename(kept)}")


class Placer:
    """Remembers what it made each file from and how it left it, so as to tell an edit."""

    def __init__(self, directory: str) -> None:
        self._directory = directory

    @functools.cached_property
    def _files(self) -> dict[str, list[str | None]]:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            record = json.loads(read_bytes(f"{self._directory}/{_RECORD}") or b"")
            if record["version"] == 1:
                return dict(record["files"])
        return {}

    def link(self, target: str, path: str) -> bool:
        if link(target, path):
            return True
        if self._is_as_left(path):
            remove(path)
            return link(target, path)
        print(f"note: {path} is not a link, so it is used in the place of {target}")
        return False

    def copy(self, source: str, path: str) -> None:
        if (origin := stamp(source)) is None:
            raise Refusal(
                f"cannot copy {source} to {path}: it does not exist",
                "copies are made at set-up; link to a file that another step is yet to make",
            )

        def make() -> None:
            with replacing(path, sole_writer=True) as partial:
                (shutil.copytree if os.path.isdir(source) else shutil.copy)(source, partial)

        self._place(path, f"{source} {origin}", make)

    def write(self, path: str, contents: bytes) -> None:
        self._place(path, digest(contents), lambda: write_atomically(path, contents))

    def is_current(self, path: str, origin: str) -> bool:
        return self._is_as_left(path) and self._files[path][0] == origin

    def note(self, path: str, origin: str) -> None:
        self._files[path] = [origin, stamp(path, self._directory)]
        record = json.dumps({"version": 1, "files": self._files})
        write_if_changed(f"{self._directory}/{_RECORD}", record.encode())

    def _is_as_left(self, path: str) -> bool:
        return path in self._files and self._files[path][1] == stamp(path, self._directory)

    def _place(self, path: str, origin: str, make: Callable[[], None]) -> None:
        if os.path.exists(path) and not os.path.islink(path):
            if path in self._files and self._files[path][0] == origin:
                return
            if not self._is_as_left(path):
                set_aside(path, "was edited, and is made again because its source changed")
        remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        make()
        self.note(path, origin)
