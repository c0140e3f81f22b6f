"""What one set-up puts in the work directory, by the rule of `workdir/made.py`."""

from __future__ import annotations

import os
import shutil

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import digest
from watchbill.base.replacing import replacing
from watchbill.workdir.made import AS_INPUT, BY_STEP, Made, print_note, stamp
from watchbill.workdir.step_files import EDITED

_records: dict[str, Made] = {}


def made_in(directory: str) -> Made:
    """The directory's record, which stays open until `save_records`."""
    if directory not in _records:
        _records[directory] = Made(directory)
    return _records[directory]


def save_records() -> None:
    while _records:
        _records.popitem()[1].save()


def link_unless_replaced(directory: str, target: str, path: str) -> None:
    """For a link that is only a convenience, which gives way to a real file of that name."""
    if os.path.islink(path) or not os.path.lexists(path):
        made_in(directory).link(target, path)


def link_input(made: Made, target: str, path: str) -> bool:
    """Returns False, having done nothing, if the user has put a file of their own there."""
    if made.origin(path) == BY_STEP and made.is_as_left(path):
        return True  # it is the step's result, until the step runs again
    if os.path.lexists(path) and not os.path.islink(path) and not made.is_as_left(path):
        print_note(f"{path} is not a link, so it is used in the place of {target}")
        return False
    made.link(target, path, AS_INPUT)
    return True


def drop_old_links(made: Made) -> None:
    """Those of the inputs that this set-up has not linked."""
    for path in made.files.keys() - made.noted:
        if made.origin(path) == AS_INPUT:
            made.discard(path)


def copy_input(made: Made, source: str, path: str) -> None:
    if (version := stamp(source)) is None:
        raise Refusal(
            f"cannot copy {source} to {path}: it does not exist",
            "copies are made at set-up; link to a file that another step is yet to make",
        )
    if not _is_from(made, path, origin := f"{source} {version}"):
        made.clear(path, "a new copy, since its source changed")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with replacing(path, sole_writer=True) as partial:
            (shutil.copytree if os.path.isdir(source) else shutil.copy)(source, partial)
        made.note(path, origin, stamp(path, made.directory))


def write_generated(made: Made, path: str, contents: bytes) -> None:
    if not _is_from(made, path, origin := digest(contents)):
        made.write(path, contents, origin)


def _is_from(made: Made, path: str, origin: str) -> bool:
    """Such a file stays, with any edits, until its source changes."""
    is_there = os.path.exists(path) and not os.path.islink(path)
    return is_there and (made.origin(path) or "").removeprefix(EDITED) == origin
