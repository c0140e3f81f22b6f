"""`--clean_tasks`: deleting what watchbill and the steps made in a directory, and nothing else."""

from __future__ import annotations

import contextlib
import os

from watchbill.base.replacing import remove
from watchbill.setup.config_files import remove_configs
from watchbill.workdir.made import BY_STEP, directories_of, is_within, print_note
from watchbill.workdir.piece_records import RECORDS
from watchbill.workdir.step_files import HIDDEN, StepFiles, hiding_place

_MOST_NAMED = 5


def clean(directories: set[str], others: set[str], ended: list[int]) -> None:
    """`others` are the directories of all other tasks and steps, which may lie inside these.

    For `ended`, see `StepFiles.recover`.
    """
    known = (directories | others).union(*map(directories_of, directories | others))
    for directory in sorted(filter(os.path.isdir, directories), reverse=True):
        files = StepFiles(directory)
        files.recover([], ended)
        files.restore_originals()
        files.made.unlock()
        with files.made as made:
            for path in sorted(made.files, reverse=True):
                if made.origin(path) == BY_STEP:
                    remove(hiding_place(directory, path))
                if not is_within(path, directory) or made.discard(path) or os.path.isdir(path):
                    continue
                made.set_aside(path, "was edited, so cleaning keeps it")
            remove_configs(made)
        remove(f"{directory}/{RECORDS}")
        _remove_empty(f"{directory}/{HIDDEN}")
        _remove_empty(directory)
        left = [
            name
            for name in (sorted(os.listdir(directory)) if os.path.isdir(directory) else ())
            if name[0] != "." and f"{directory}/{name}" not in known
        ]
        if left:
            names = ", ".join(left[:_MOST_NAMED]) + (", ..." if left[_MOST_NAMED:] else "")
            print_note(f"cleaning {directory} left what watchbill did not make: {names}")


def _remove_empty(directory: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(directory)
