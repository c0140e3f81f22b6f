"""Keeps what an earlier attempt left from passing for this attempt's work."""

from __future__ import annotations

import os
import shutil
from collections.abc import Container

from watchbill.errors import Refusal
from watchbill.step import Step
from watchbill.workdir.completion import MARKER, stamp
from watchbill.workdir.pickles import AFTER_RUN

VERDICT_MARKERS = {
    ("baseline", "pass"): "baseline_passed.log",
    ("baseline", "fail"): "baseline_failed.log",
    ("properties", "pass"): "property_check_passed.log",
    ("properties", "fail"): "property_check_failed.log",
}
DIFFERENCES = "baseline_diff_summary.json"

# The completion marker goes first: from then on the step counts as unfinished.
_RECORDS = (MARKER, AFTER_RUN, DIFFERENCES, *VERDICT_MARKERS.values())


def forget_verdict(directory: str) -> None:
    present = set(os.listdir(directory))
    for name in _RECORDS:
        if name in present:
            os.unlink(f"{directory}/{name}")


def clear_outputs(step: Step, kept: Container[str]) -> dict[str, str | None]:
    """Delete the old outputs that are in the step's directory, but for those to be `kept`.

    Those elsewhere are not ours to delete. Returns their stamps, for `require_rewritten`.
    """
    left = {}
    for path in step.outputs:
        if path in kept or not os.path.lexists(path):
            continue
        inside = f"{os.path.realpath(os.path.dirname(path))}/".startswith(f"{step.work_dir}/")
        is_tree = os.path.isdir(path) and not os.path.islink(path)
        if not inside or (is_tree and any(name.startswith(f"{path}/") for name in step.inputs)):
            left[path] = _version(path)
        elif is_tree:
            shutil.rmtree(path)
        else:
            os.unlink(path)
    return left


def require_rewritten(left: dict[str, str | None]) -> None:
    for path, before in left.items():
        if _version(path) == before:
            raise Refusal(
                f"its output {path} is left from before: this run did not write it",
                "write every declared output each time that the step runs",
            )


def _version(path: str) -> str | None:
    # A copy may keep its original's time of modification, but not its time of change.
    return f"{stamp(path)} {os.stat(path).st_ctime_ns}" if os.path.exists(path) else None
