"""Files that a step left open. Its process ends without flushing, so they would be cut short."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import stat
import sys
from collections.abc import Callable

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.observing import journal

# Outermost first, since closing a wrapper writes to the file beneath it.
_HANDLES = (
    ("netCDF4", "Dataset"),
    ("h5py", "File"),
    ("zipfile", "ZipFile"),
    ("tarfile", "TarFile"),
)
_STREAMS = (io.TextIOWrapper, io.IOBase)


def close_files(directory: str, outputs: list[str]) -> None:
    """Close what the step still has open for writing. Raises Refusal if an output stays open."""
    own = _written_by("self")
    if not own and not _has_children():
        return
    with journal.paused():
        resolved = [os.path.realpath(path) for path in outputs]
    trees = tuple(f"{path}/" for path in resolved)

    def is_output(path: str) -> bool:
        return f"{path}/".startswith(trees)

    def is_the_steps(path: str) -> bool:
        return path.startswith(f"{directory}/") or is_output(path)

    if any(map(is_the_steps, own.values())):
        _close_objects(is_the_steps)
    for pid in ("self", *map(str, _core.tree_of(os.getpid())[1:])):
        for path in filter(is_output, _written_by(pid, streams=pid != "self").values()):
            holder = "the step" if pid == "self" else f"process {pid}, which the step started,"
            raise Refusal(
                f"{holder} still has the output {path} open for writing",
                "close it, and wait for whatever writes it, before the step returns",
            )


def _written_by(pid: str, streams: bool = False) -> dict[int, str]:
    """The files that a process has open for writing, by descriptor."""
    files = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            if streams or int(name) > 2:
                link = f"/proc/{pid}/fd/{name}"
                with contextlib.suppress(OSError):
                    path = os.readlink(link)
                    is_file = path[0] == "/" and not path.startswith(("/memfd:", "/dev/null"))
                    is_file = is_file and journal.FILE_PREFIX not in path
                    if is_file and os.lstat(link).st_mode & stat.S_IWUSR:
                        files[int(name)] = path
    return files


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _close_objects(wanted: Callable[[str], bool]) -> None:
    objects = gc.get_objects()
    for module, name in _HANDLES:
        if kind := getattr(sys.modules.get(module), name, None):
            for handle in objects:
                if type(handle) is kind and getattr(handle, "isopen", lambda: True)():
                    handle.close()
    descriptors = {number for number, path in _written_by("self").items() if wanted(path)}
    streams = [each for each in objects if issubclass(type(each), _STREAMS)]
    for stream in sorted(streams, key=_depth):
        if _descriptor(stream) in descriptors:
            stream.close()


def _depth(stream: io.IOBase) -> int:
    """Text wraps compression, which wraps a buffer, which wraps the file."""
    depths = {io.TextIOWrapper: 0, io.BufferedWriter: 2, io.BufferedRandom: 2, io.FileIO: 3}
    return depths.get(type(stream), 1)


def _descriptor(stream: io.IOBase) -> int | None:
    try:
        return stream.fileno()
    except (OSError, ValueError, AttributeError):
        return None
