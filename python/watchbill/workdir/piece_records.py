"""The record of a piece that names its outputs: what it made, from what, and its result."""

from __future__ import annotations

import contextlib
import os
import pickle
from typing import Any, NamedTuple

import cloudpickle

from watchbill.base.fingerprint import digest
from watchbill.base.pickling import Unpickler
from watchbill.base.text_files import write_atomically

RECORDS = ".watchbill-pieces"
VERSION = 2


class PieceRecord(NamedTuple):
    version: int
    function: str  # its name
    call: str | None  # a digest of the function and its arguments; None until the piece finishes
    files: dict[str, str | None]  # the state of each that it wrote; None while it runs
    made: list[str]  # those among them that were not there before
    basis: object  # a Basis as plain data; None if it was not observed
    values: dict[str, str]  # digests of the globals that it used, by dotted name


def record_path(directory: str, outputs: list[str]) -> str:
    return os.path.join(directory, RECORDS, digest(repr(sorted(outputs))))


def read(path: str) -> PieceRecord | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(Exception), open(path, "rb") as file:
        (version, *key), *rest = pickle.load(file)
        if version == VERSION:
            return PieceRecord(version, *key, *rest)
        if version == 1:
            files: dict[str, str | None] = {
                output: f"{size} {time}" for output, (size, time) in zip(*rest, strict=True)
            }
            return PieceRecord(version, "", key[0], files, list(files), None, {})
    return None


def read_result(path: str) -> Any:
    with open(path, "rb") as file:
        pickle.load(file)
        return Unpickler(file).load()


def write(path: str, record: PieceRecord, result: object = None) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    heading = pickle.dumps((tuple(record[:3]), *record[3:]))
    write_atomically(path, heading + cloudpickle.dumps(result))


def all_in(directory: str) -> list[str]:
    home = os.path.join(directory, RECORDS)
    return [f"{home}/{name}" for name in os.listdir(home)] if os.path.isdir(home) else []


def finished_files(directory: str) -> dict[str, str | None]:
    """The files that a step's finished pieces made, with the state of each."""
    records = (record for record in map(read, all_in(directory)) if record and record.call)
    return {path: record.files[path] for record in records for path in record.made}
