"""Waiting for files that another node wrote, which a shared file system may show late."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable

from watchbill.base.errors import Refusal
from watchbill.base.spelling import nearest
from watchbill.config import DEFAULTS
from watchbill.config.stored import StoredConfig

_LOCAL = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})


def await_files(paths: Iterable[str], kind: str, config_file: str) -> None:
    """Raises Refusal, naming the `kind` of file, if one is still missing at the limit."""
    missing = [path for path in paths if not os.path.exists(path)]
    if not missing:
        return
    # A config of its own, so that the limit is not among the options that the step read.
    option = "local_wait" if all(map(_is_local, missing)) else "shared_wait"
    default = StoredConfig(DEFAULTS).getfloat("io", option)
    limit = StoredConfig(config_file).getfloat("io", option, fallback=default)
    deadline = time.monotonic() + limit
    pause = 0.02
    while True:
        for directory in {_nearest_directory(os.path.realpath(path)) for path in missing}:
            with contextlib.suppress(OSError):
                os.listdir(directory)  # makes NFS forget that it found nothing there
        if not (missing := [path for path in missing if not os.path.exists(path)]):
            return
        if not (left := deadline - time.monotonic()) > 0:
            more = f" (and {len(missing) - 1} more)" if missing[1:] else ""
            raise Refusal(
                f"its {kind} {missing[0]}{more} is missing, after a wait of {limit:g} s",
                f"{_near_miss(missing[0])}if it was only late, raise [io] {option}",
            )
        time.sleep(min(pause, left))
        pause = min(2 * pause, 1.0)


def require_in_sight(work_dir: str) -> None:
    """A shared file system may show the directory late, but this node's own disk never will."""
    if not os.path.isdir(work_dir) and _is_local(work_dir):
        raise Refusal(
            f"this node cannot see the work directory {work_dir}",
            "put it on a file system that every node shares; /tmp is usually each node's own",
        )


def _near_miss(path: str) -> str:
    directory, name = os.path.split(path)
    with contextlib.suppress(OSError):
        if beside := nearest(name, set(os.listdir(directory)) - {name}):
            return f"'{beside}' is there, so check the spelling; "
    return "check that a step writes it under that very name; "


def _nearest_directory(path: str) -> str:
    while not os.path.isdir(path := os.path.dirname(path)):
        pass
    return path


def _is_local(path: str) -> bool:
    device = os.stat(_nearest_directory(os.path.realpath(path))).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        kinds = {line.split()[2]: line.partition(" - ")[2].split()[0] for line in mounts}
    return kinds.get(number) in _LOCAL
