"""Reading the text files that users write, and replacing ours whole."""

from __future__ import annotations

import os
import re

from watchbill.base.errors import Refusal
from watchbill.base.replacing import partial_name

LARGEST_TEXT = 16 * 2**20

# Bytes that are not UTF-8, as `surrogateescape` reads them, and the NULs of UTF-16.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_text(path: str, kind: str) -> str:
    """The contents of a `kind` of file, such as "config file", with plain line ends."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(LARGEST_TEXT + 1)
    except OSError as error:
        raise Refusal(
            f"cannot read the {kind} {path}: {error.strerror}", "check its path"
        ) from None
    if len(text) > LARGEST_TEXT:
        raise Refusal(f"{path} is over 16 MiB, too large for a {kind}", "check its path")
    if found := _NOT_TEXT.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Refusal(f"{path}, line {line}: this is not UTF-8 text", "save the file as UTF-8")
    return text


def read_bytes(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_atomically(path: str, contents: bytes) -> None:
    """A reader sees the old contents or the new, never a part."""
    partial = partial_name(path)
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        rest = memoryview(contents)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)
    os.replace(partial, path)


def write_if_changed(path: str, contents: bytes) -> None:
    if read_bytes(path) != contents:
        write_atomically(path, contents)
