"""The files by which Polaris knows that a step is complete, and how it fared."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, cast

from watchbill.base.file_names import MARKER
from watchbill.base.text_files import write_atomically
from watchbill.workdir.completion import CACHED, SIDE_FILES, VERDICT_MARKERS

if TYPE_CHECKING:
    from watchbill.base.types import Verdict


def forget_verdict(directory: str) -> None:
    """Polaris itself writes these names at each run. The marker goes first."""
    present = set(os.listdir(directory))
    for name in (MARKER, *SIDE_FILES):
        if name in present:
            os.unlink(f"{directory}/{name}")


def mark_complete(step: Any) -> None:
    write_atomically(f"{step.work_dir}/{MARKER}", f"{step.path} finished successfully.".encode())


def stored_verdict(step: Any) -> tuple[Verdict | None, str]:
    """The verdict of a complete step, or else None and why its marker cannot be believed."""
    if step.cached:
        return CACHED, ""
    if not os.path.exists(f"{step.work_dir}/{MARKER}"):
        return None, ""
    # `polaris serial` marks a step before it looks for the outputs or compares them.
    for output in step.outputs:
        if not os.path.exists(output):
            return None, f"its output {os.path.relpath(output, step.work_dir)} is missing"
    baseline, properties = (_latest(step.work_dir, kind) for kind in ("baseline", "properties"))
    if step.baseline_dir is not None and step.validate_vars and baseline is None:
        return None, "it was never compared with its baseline"
    return cast(
        "Verdict", {"execution": "pass", "baseline": baseline, "properties": properties}
    ), ""


def _latest(directory: str, kind: str) -> str | None:
    """`polaris serial` leaves an earlier run's marker beside the new one. A tie is a failure."""
    files = {result: f"{directory}/{VERDICT_MARKERS[kind, result]}" for result in ("fail", "pass")}
    present = [result for result, file in files.items() if os.path.exists(file)]
    return max(present, key=lambda result: os.stat(files[result]).st_mtime_ns, default=None)
