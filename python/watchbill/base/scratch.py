"""Temporary files, kept inside the step's directory."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

SCRATCH = ".tmp"


class TemporaryPath(tempfile.TemporaryDirectory[Any]):
    def __init__(self, parent: Path) -> None:
        parent.mkdir(exist_ok=True)
        super().__init__(dir=parent)

    def __enter__(self) -> Path:
        return Path(self.name)


def open_scratch(directory: str) -> None:
    try:
        os.mkdir(directory)
    except FileExistsError:
        close_scratch(directory)
        os.makedirs(directory, exist_ok=True)
    os.environ["TMPDIR"] = tempfile.tempdir = directory


def close_scratch(directory: str) -> None:
    try:
        os.rmdir(directory)
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)
