"""Making a file or directory out of sight, and putting it in place whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], sole_writer: bool = False) -> Iterator[str]:
    """Gives a name beside `path` to make it under. If the block raises, nothing changes.

    A `sole_writer` gets the same name each time, and so clears away what a kill has left.
    """
    if sole_writer:
        remove(partial := f"{path}.partial")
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
