"""The user's modules as a process loaded them, kept so that an edit can be judged later.

A step only names its snapshot. The code is not taken apart until one of the files has changed.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import marshal
import os
import stat
import sys
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from watchbill.base.fingerprint import digest
from watchbill.base.replacing import replacing
from watchbill.observing import calls
from watchbill.observing.files import Reads, has_stamp
from watchbill.observing.places import is_users_source

VERSION = 1
_BYTECODE_HEADING = 16


class Module(NamedTuple):
    file: str
    text: str | None  # None: the file may no longer hold the code that was loaded


@dataclass
class Snapshot:
    modules: dict[str, Module] = field(default_factory=dict)  # by name; a script, by its file
    ran_at_import: calls.Ran | None = None  # None: unknown
    ran_at_set_up: calls.Ran | None = None
    # What a top-level statement read, with its file and line. The file is "" if that is unknown.
    reads: list[tuple[str, int, Reads]] = field(default_factory=list)

    @functools.cached_property
    def files(self) -> set[str]:
        return {module.file for module in self.modules.values()}

    @functools.cached_property
    def key(self) -> str:
        return digest(self._text)

    @functools.cached_property
    def _text(self) -> str:
        return json.dumps(
            {
                "version": VERSION,
                "modules": self.modules,
                "ran_at_import": self.ran_at_import,
                "ran_at_set_up": self.ran_at_set_up,
                "reads": [(file, line, vars(reads)) for file, line, reads in self.reads],
            }
        )

    def store(self, directory: str) -> str:
        """Returns its key. It may be read only by those who may read all of the source."""
        if not os.path.exists(path := f"{directory}/{self.key}.json"):
            os.makedirs(directory, exist_ok=True)
            mode = _common_mode(self.files, os.stat(directory).st_gid)
            opener = functools.partial(os.open, mode=mode)
            with replacing(path) as partial, open(partial, "w", opener=opener) as file:
                file.write(self._text)
        return self.key

    @classmethod
    def load(cls, directory: str, key: str) -> Snapshot | None:
        with contextlib.suppress(OSError, ValueError), open(f"{directory}/{key}.json") as file:
            if (fields := json.load(file)).pop("version") == VERSION:
                return cls(
                    {name: Module(*each) for name, each in fields["modules"].items()},
                    fields["ran_at_import"],
                    fields["ran_at_set_up"],
                    [(name, line, Reads(**reads)) for name, line, reads in fields["reads"]],
                )
        return None


def _common_mode(files: Iterable[str], group: int) -> int:
    mode = 0o644
    for path in {each for file in files for each in (file, *map(str, Path(file).parents))}:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            bits = status.st_mode << 2 * stat.S_ISDIR(status.st_mode)  # to enter is to read
            if not bits & stat.S_IROTH:
                mode &= 0o600 | (bits & stat.S_IRGRP if status.st_gid == group else 0)
    return mode


def users_modules(among: Iterable[str] | None = None) -> dict[str, ModuleType]:
    """Those that are loaded. The main script is not one: its functions travel by value."""
    return {
        name: module
        for name in list(sys.modules if among is None else among)
        if isinstance(module := sys.modules.get(name), ModuleType)
        and isinstance(file := object.__getattribute__(module, "__dict__").get("__file__"), str)
        and is_users_source(file)
        and name not in ("__main__", "__mp_main__")
    }


def read_source(file: str) -> str | None:
    try:
        with tokenize.open(file) as source:
            return source.read()
    except (OSError, SyntaxError, UnicodeError):
        return None


def as_loaded(file: str, stamp: str | None = None, since: int | None = None) -> Module:
    """A later edit shows against the `stamp` that the import saw, or a time `since` before it."""
    text = read_source(file)
    with contextlib.suppress(OSError):
        status = os.stat(file)
        if (stamp and not has_stamp(file, stamp)) or (since and status.st_ctime_ns > since):
            return Module(file, None)
        # Python trusts bytecode if its source has the same size and the same time, to the second.
        compiled = importlib.util.cache_from_source(file)
        if text is not None and os.stat(compiled).st_mtime_ns <= status.st_ctime_ns:
            with open(compiled, "rb") as bytecode:
                heading = bytecode.read(_BYTECODE_HEADING)
                trusted = heading[8:] == _source_mark(status)
                if trusted and marshal.load(bytecode) != _compiled(text, file):
                    return Module(file, None)
    return Module(file, text)


def _source_mark(status: os.stat_result) -> bytes:
    numbers = (int(status.st_mtime), status.st_size)
    return b"".join((number % 2**32).to_bytes(4, "little") for number in numbers)


def _compiled(text: str, file: str) -> CodeType | None:
    with contextlib.suppress(SyntaxError):
        return compile(text, file, "exec", dont_inherit=True)
    return None
