"""Opening what version 1 of the stored formats wrote, before files were recorded or observed."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable

from watchbill.base.by_value import with_globals
from watchbill.base.file_names import MARKER, RUN_FILES
from watchbill.base.fingerprint import Fingerprinter, fingerprint
from watchbill.base.scratch import SCRATCH
from watchbill.base.text_files import read_bytes
from watchbill.workdir import completion, pickles, piece_records
from watchbill.workdir.catalog import Catalog
from watchbill.workdir.made import (
    ANY_STATE,
    BY_SETUP_METHOD,
    BY_STEP,
    BY_WATCHBILL,
    Made,
    is_within,
    state_of,
)
from watchbill.workdir.step_files import written_by

_LONGEST_PATH = 4096


def migrate(catalog: Catalog, work_dir: str) -> None:
    """The caller holds the lock of `work_dir`, which is where the directory is now."""
    if not catalog.files_recorded:
        _record_earlier_files(catalog, work_dir)
        catalog.files_recorded = True
        if work_dir == catalog.work_dir:
            catalog.write()


def _record_earlier_files(catalog: Catalog, work_dir: str) -> None:
    """Put on record all that the catalog, the markers and the events show to be watchbill's."""

    def here(path: str) -> str:
        moved = is_within(path, catalog.work_dir)
        return work_dir + path.removeprefix(catalog.work_dir) if moved else path

    with Made(work_dir) as top:
        _adopt(top, ["provenance", *(f"{suite}.pickle" for suite in catalog.suites)])
        for suite in catalog.suites:
            _adopt_run(top, top, suite, here)
        for path in catalog.tasks:
            with Made(f"{work_dir}/{path}") as made:
                _adopt(made, [pickles.TASK])
                _adopt_run(made, top, "task", here)
        for path, step in catalog.steps.items():
            with Made(f"{work_dir}/{path}") as made:
                _adopt(made, [pickles.STEP, *completion.SIDE_FILES])
                _adopt_run(made, top, "step", here)
                _claim(made, [f"{made.directory}/{name}" for name in (MARKER, SCRATCH)])
                for file in map(here, step["from_setup"]):
                    made.note(file, BY_SETUP_METHOD)
                _adopt_outputs(made, [here(each) for each in step["made"]])


def _adopt(made: Made, names: list[str]) -> None:
    for name in names:
        if os.path.isfile(path := f"{made.directory}/{name}"):
            made.note(path, BY_STEP if name in completion.SIDE_FILES else BY_WATCHBILL)


def _claim(made: Made, paths: list[str]) -> None:
    for path in paths:
        made.note(path, BY_WATCHBILL, ANY_STATE)


def _adopt_run(made: Made, top: Made, suite: str, here: Callable[[str], str]) -> None:
    if (events := read_bytes(f"{made.directory}/{suite}_events.jsonl")) is None:
        return
    _claim(made, [f"{made.directory}/{suite}{ending}" for ending in RUN_FILES])
    for line in events.splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if b'"run_started"' in line:
                event = json.loads(line)
                for log in (each.get("log") for each in (*event["steps"], *event["tasks"])):
                    if log:
                        path = here(os.path.join(top.directory, log))
                        _claim(made if os.path.dirname(path) == made.directory else top, [path])


def _adopt_outputs(made: Made, outputs: list[str]) -> None:
    for path, state in piece_records.finished_files(made.directory).items():
        if state == state_of(path):
            made.note(path, BY_STEP)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        marker = f"{made.directory}/{MARKER}"
        inputs = json.loads(read_bytes(marker) or b"")["inputs"]
        ended = os.stat(marker).st_mtime_ns
        for path in written_by(made.directory, outputs, inputs, ended):
            if path not in made.files:
                made.note(path, BY_STEP)


def piece_key(call: object, basis: object, outputs: list[str]) -> str:
    """A piece counted by its call, the files that this mentions and those of its modules."""
    files: set[str] = set()

    class Noting(Fingerprinter):
        def _text(self, value: object) -> str:
            if isinstance(value, str | os.PathLike):
                files.add(os.fsdecode(value)[:_LONGEST_PATH])
            return super()._text(value)

    fingerprinter = Noting(with_globals)
    called = fingerprinter.of(call)
    modules = (sys.modules.get(name) for name in fingerprinter.modules - {"__main__"})
    files.update(getattr(module, "__file__", None) or "" for module in modules)
    inputs = {
        path: (os.path.getsize(path), os.stat(path).st_mtime_ns)
        for path in files
        if os.path.isfile(path) and os.path.abspath(path) not in outputs
    }
    return fingerprint((called, basis, inputs))
