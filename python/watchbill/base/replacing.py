"""Making a file or directory out of sight, and putting it in place whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator


def partial_name(path: str) -> str:
    """Where a file is made by its only writer, under a name that no file of the user's has."""
    directory, slash, name = path.rpartition("/")
    return f"{directory}{slash}.watchbill-partial.{name[:200]}"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], sole_writer: bool = False) -> Iterator[str]:
    """Gives a name beside `path` to make it under. If the block raises, nothing changes.

    A `sole_writer` gets the same name each time, and so clears away what a kill has left.
    """
    if sole_writer:
        remove(partial := partial_name(os.fspath(path)))
    else:
        partial = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.partial")
    try:
        yield partial
        os.replace(partial, path)
    except BaseException:
        remove(partial)
        raise


def remove(path: str) -> None:
    """A file, a link or a whole directory, if there is one."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
