"""`--clean_tasks`: deleting what watchbill and the steps made in a directory, and nothing else."""

from __future__ import annotations

import contextlib
import os

from watchbill.replacing import remove
from watchbill.suites.config_files import remove_configs
from watchbill.workdir.made import is_within, print_note
from watchbill.workdir.piece_records import RECORDS
from watchbill.workdir.step_files import HIDDEN, StepFiles

_MOST_NAMED = 5


def clean(directories: set[str], others: set[str]) -> None:
    """`others` are the directories of all other tasks and steps, which may lie inside these."""
    for directory in sorted(filter(os.path.isdir, directories), reverse=True):
        files = StepFiles(directory)
        files.recover([], ended=None)
        files.restore_originals()
        with files.made as made:
            for path in sorted(made.files, reverse=True):
                if (
                    is_within(path, directory)
                    and not made.discard(path)
                    and not os.path.isdir(path)
                ):
                    made.set_aside(path, "was edited, so cleaning keeps it")
            remove_configs(made)
        for name in (RECORDS, HIDDEN):
            remove(f"{directory}/{name}")
        _remove_empty(directory)
        left = [
            name
            for name in (sorted(os.listdir(directory)) if os.path.isdir(directory) else ())
            if name[0] != "."
            and not any(is_within(each, f"{directory}/{name}") for each in directories | others)
        ]
        if left:
            names = ", ".join(left[:_MOST_NAMED]) + (", ..." if left[_MOST_NAMED:] else "")
            print_note(f"cleaning {directory} left what watchbill did not make: {names}")


def _remove_empty(directory: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(directory)
