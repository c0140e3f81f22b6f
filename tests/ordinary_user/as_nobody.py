"""Runs a command as the user `nobody`:  as_nobody.py PROGRAM ARGUMENT...

Python or watchbill may lie below a directory that only root can enter. In a mount namespace of the
command's own, such a directory is covered by an open one that holds only those two.
"""

import ctypes
import os
import stat
import sys
from pathlib import Path

import watchbill

NOBODY = 65534
NO_NAMESPACE = 77
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000

libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind, flags, options=None):
    if libc.mount(source, bytes(target), kind, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), "cannot mount", target)


def closed_above(tree):
    closed = (path for path in reversed(tree.parents) if not path.stat().st_mode & stat.S_IXOTH)
    return next(closed, None)


def open_the_way(trees):
    covers = {tree: closed for tree in trees if (closed := closed_above(tree))}
    if not covers:
        return
    if libc.unshare(CLONE_NEWNS):
        sys.exit(NO_NAMESPACE)
    mount(None, Path("/"), None, MS_REC | MS_PRIVATE)
    handles = {tree: os.open(tree, os.O_PATH) for tree in covers}
    for closed in set(covers.values()):
        mount(b"tmpfs", closed, b"tmpfs", 0, b"mode=755")
    for tree, handle in sorted(handles.items()):
        tree.mkdir(parents=True, exist_ok=True)
        mount(b"/proc/self/fd/%d" % handle, tree, None, MS_BIND | MS_REC)


os.umask(0o022)
needed = (sys.prefix, sys.base_prefix, Path(watchbill.__file__).parent)
open_the_way({Path(path).resolve() for path in needed})
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
os.execv(sys.argv[1], sys.argv[1:])
