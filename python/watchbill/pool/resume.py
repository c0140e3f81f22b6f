"""Skips a piece that names its outputs, if it has finished before and nothing has changed since."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from watchbill.by_value import with_globals
from watchbill.errors import Refusal
from watchbill.pool.options import Outputs, paths_in

_VERSION = 1
_RECORDS = ".watchbill-pieces"
_LONGEST_PATH = 4096


class Receipts(NamedTuple):
    """Where finished pieces are recorded, and what their results rest on besides their calls."""

    directory: str | None  # None: beside each piece's first output
    basis: object


def resuming(
    outputs: tuple[str, ...] | Callable[..., Outputs], receipts: Receipts, run: Callable[..., Any]
) -> Callable[..., Any]:
    """Wraps `run(function, *args, **kwargs)`. It all happens on the worker."""
    from watchbill.fingerprint import digest

    def resume(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = paths_in(outputs(*args, **kwargs)) if callable(outputs) else outputs
        if not named:
            return run(function, *args, **kwargs)
        paths = [os.path.abspath(os.path.join(receipts.directory or "", path)) for path in named]
        home = os.path.join(receipts.directory or os.path.dirname(paths[0]), _RECORDS)
        record = os.path.join(home, digest(repr(sorted(paths))))
        key = _VERSION, _fingerprint((function, args, kwargs), receipts.basis, paths)

        with contextlib.suppress(Exception), open(record, "rb") as file:  # if damaged, run again
            if pickle.load(file) == (key, paths, list(map(_stamp, paths))):
                result = pickle.load(file)
                os.utime(record)  # tells the step's lifecycle that this attempt wanted the outputs
                print("skipped: it has finished before, and nothing has changed")
                return result
        with contextlib.suppress(FileNotFoundError):
            os.remove(record)

        result = run(function, *args, **kwargs)
        stamps = list(map(_stamp, paths))
        if None in stamps:
            raise Refusal(
                f"the piece did not write its output {paths[stamps.index(None)]}",
                "write it, or take it out of outputs=",
            )
        _write(record, pickle.dumps((key, paths, stamps)) + cloudpickle.dumps(result))
        return result

    return resume


def finished_outputs(directory: str) -> dict[str, str]:
    """The files that a step's finished pieces made, each with the record that vouches for it."""
    finished = {}
    home = os.path.join(directory, _RECORDS)
    for name in os.listdir(home) if os.path.isdir(home) else ():
        with contextlib.suppress(Exception), open(record := os.path.join(home, name), "rb") as file:
            _, paths, stamps = pickle.load(file)
            if stamps == list(map(_stamp, paths)):
                finished.update(dict.fromkeys(paths, record))
    return finished


def _write(record: str, data: bytes) -> None:
    from watchbill.text_files import write_atomically

    os.makedirs(os.path.dirname(record), exist_ok=True)
    write_atomically(record, data)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _fingerprint(call: object, basis: object, outputs: list[str]) -> str:
    """The call counts with the files that it mentions and those of the modules that it uses."""
    from watchbill.fingerprint import Fingerprinter, fingerprint

    files: set[str] = set()

    class Noting(Fingerprinter):
        def _text(self, value: object) -> str:
            if (
                isinstance(value, str | os.PathLike)
                and len(path := os.fsdecode(value)) < _LONGEST_PATH
            ):
                files.add(path)
            return super()._text(value)

    fingerprinter = Noting(with_globals)
    called = fingerprinter.of(call)
    modules = (sys.modules.get(name) for name in fingerprinter.modules - {"__main__"})
    files.update(getattr(module, "__file__", None) or "" for module in modules)
    inputs = {
        path: _stamp(path)
        for path in files
        if os.path.isfile(path) and os.path.abspath(path) not in outputs
    }
    return fingerprint((called, basis, inputs))
