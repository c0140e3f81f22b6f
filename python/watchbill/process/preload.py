"""The fork server's imports, which every step and worker on its node inherits."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING, Unpack

from watchbill import _core
from watchbill.process import children, entries, hazards, importing, place, threads

if TYPE_CHECKING:
    from watchbill.base.types import LateImports


def prepare(
    path: list[str],
    imports: list[dict[str, str]],
    work_dir: str,
    warm: str | None = None,
    observe: bool = False,
    **_: object,
) -> list[str]:
    """Import the suite, refuse if it is then unsafe to fork, and return notes for the user."""
    threads.start_with_one()
    importing.after_import("multiprocessing.reduction", children.teach_multiprocessing)
    importing.after_import("multiprocessing.connection", children.shorten_socket_paths)
    # pyarrow's allocator starts a thread on import that no BLAS or OpenMP variable stops.
    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
    os.environ.setdefault("MPLBACKEND", "agg")
    # Last, as at set-up, so that a user's random.py cannot stand in for the standard library's.
    sys.path += [entry for entry in path if entry not in sys.path]
    importlib.invalidate_caches()

    # Imports make many objects and little garbage, so collecting among them only costs time.
    gc.disable()
    with hazards.ThreadWatch() as watch:
        if warm:
            entries.find(warm)  # so that what watchbill itself imports is not observed
        with _observing(imports) if observe else contextlib.nullcontext():
            for entry in imports:
                with watch.importing(entry.get("file") or entry["module"]):
                    importing.import_file(entry["module"], entry.get("file"))
        if warm:
            entries.find(warm)(work_dir=work_dir)
    gc.enable()
    hazards.refuse_started_mpi()
    place.private_files = hazards.files_left_open()
    _settle(watch)
    return [
        f"importing the suite left {file.path} open; each step and worker reads it separately, "
        "but it is better opened in the step, or loaded by wb.Shared"
        for file in place.private_files
        if not file.path.startswith((sys.prefix, sys.base_prefix, "/usr/"))
    ]


def _observing(imports: list[dict[str, str]]) -> contextlib.AbstractContextManager[None]:
    from watchbill.observing.imports import ImportWatch

    return ImportWatch(entry["module"] for entry in imports)


def import_late(**imports: Unpack[LateImports]) -> None:
    """Import what one kind of child needs, once, when the first of that kind is wanted."""
    with hazards.ThreadWatch() as watch:
        for module in imports["modules"]:
            importlib.import_module(module)
    _settle(watch)


def _settle(watch: hazards.ThreadWatch) -> None:
    watch.refuse_threads()
    threads.refuse_started_numba()
    threads.find_pools()
    # Otherwise each child's first collection would write to, and so copy, every inherited object.
    gc.freeze()
    _core.fill_heap_holes()
