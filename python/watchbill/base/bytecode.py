"""Python trusts bytecode if its source has the same size and the same time, to the second."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterable


def drop_stale_bytecode(files: Iterable[str]) -> None:
    """Or a quick edit would run the old code, and be recorded as the new."""
    for file in files:
        with contextlib.suppress(OSError):
            compiled = importlib.util.cache_from_source(file)
            if os.stat(compiled).st_mtime_ns <= os.stat(file).st_ctime_ns:
                os.unlink(compiled)
