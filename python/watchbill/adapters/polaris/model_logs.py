"""What MPAS and Omega say of a crash. They write it in files, and not to the launcher."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator

from watchbill.observing import journal
from watchbill.process.launch import LaunchFailed
from watchbill.workdir.made import state_of

_FILES = ("log.*.err", "omega*.log")
_ERROR = re.compile(r"^\s*(?:CRITICAL )?ERROR\b|\[(?:\S+ )?(?:error|critical)\]")
_FILLER = re.compile(r"[\s*=-]*|\s*Logging complete\..*")
_MOST_BYTES = 2**20
_MOST_LINES = 20


@contextlib.contextmanager
def quoting_errors() -> Iterator[None]:
    """Around a launch in the current directory. Logs that it leaves as they were do not count."""
    before = _logs()
    try:
        yield
    except LaunchFailed as failure:
        written = [file for file, state in _logs().items() if state != before.get(file)]
        if quotes := {file: lines for file in written if (lines := _errors_in(file))}:
            (file, lines), *others = quotes.items()
            failure.account += f". {file} says: {lines[0].strip()}"
            failure.account += "".join(f"\n  {line}" for line in lines[1:_MOST_LINES])
            if others:
                failure.account += f"\nThe logs of {len(others)} more of its ranks have errors too."
        raise


def _logs() -> dict[str, str | None]:
    with journal.paused():
        names = [name for pattern in _FILES for name in sorted(glob.glob(pattern))]
        return {os.path.abspath(name): state_of(name) for name in names}


def _errors_in(file: str) -> list[str]:
    """From its first error on. An error file with no line marked as one is given whole."""
    text = ""
    with journal.paused(), contextlib.suppress(OSError), open(file, "rb") as log:
        log.seek(max(0, os.path.getsize(file) - _MOST_BYTES))
        text = log.read().decode(errors="replace")
    lines = [line.rstrip()[:500] for line in text.splitlines() if not _FILLER.fullmatch(line)]
    marked = (number for number, line in enumerate(lines) if _ERROR.search(line))
    return lines[next(marked, 0 if file.endswith(".err") else len(lines)) :]
