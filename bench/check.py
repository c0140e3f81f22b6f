"""What the check adds to the time of the ocean example."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import WATCHBILL, Row, alternate, seconds

EXAMPLE = Path(__file__).parent.parent / "examples" / "ocean_analysis.py"


def time_of(command: str) -> float:
    """From set-up to the last step. It raises unless every step passes."""
    with tempfile.TemporaryDirectory() as directory:
        words = [*WATCHBILL, command, str(EXAMPLE), "-w", directory]
        return seconds(lambda: subprocess.run(words, check=True, capture_output=True))


def rows(quick: bool) -> Iterator[Row]:
    time_of("run")  # fills the font cache, and compiles the modules
    trials = {"check": lambda: time_of("check"), "run": lambda: time_of("run")}
    yield Row(
        "The ocean example under the check",
        "s",
        alternate(trials, 1 if quick else 9),
        targets={"run": 1 / 1.25},
    )
