"""Keeps what an earlier attempt left from passing for this attempt's work."""

from __future__ import annotations

import os
from collections.abc import Container

from watchbill.errors import Refusal
from watchbill.replacing import remove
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


class OldOutputs:
    """Deletes the old outputs that are in the step's directory, but for those to be `kept`.

    Those elsewhere are not ours to delete, and those of finished pieces may be wanted again. Each
    of them must instead have been written, or claimed by its piece, by the end.
    """

    def __init__(self, step: Step, kept: Container[str]) -> None:
        self._left: dict[str, tuple[list[str], list[str | None]]] = {}
        old = [path for path in step.outputs if path not in kept and os.path.lexists(path)]
        records = _records_by_path(step) if old and step.uses_pool else {}
        for path in old:
            inside = f"{os.path.realpath(os.path.dirname(path))}/".startswith(f"{step.work_dir}/")
            is_tree = os.path.isdir(path) and not os.path.islink(path)
            has_inputs = is_tree and any(name.startswith(f"{path}/") for name in step.inputs)
            if path in records or has_inputs or not inside:
                signs = [path, *records.get(path, ())]
                self._left[path] = (signs, list(map(_version, signs)))
            else:
                remove(path)

    def require_rewritten(self) -> None:
        for path, (signs, before) in self._left.items():
            if list(map(_version, signs)) == before:
                raise Refusal(
                    f"its output {path} is left from before: this run did not write it",
                    "write every declared output each time that the step runs",
                )


def _records_by_path(step: Step) -> dict[str, list[str]]:
    """The records of finished pieces, under each of their outputs and each directory above one."""
    from watchbill.pool.resume import finished_outputs

    records: dict[str, list[str]] = {}
    for path, record in finished_outputs(step.work_dir).items():
        while path not in ("/", step.work_dir):
            records.setdefault(path, []).append(record)
            path = os.path.dirname(path)
    return records


def _version(path: str) -> str | None:
    # A copy may keep its original's time of modification, but not its time of change.
    return f"{stamp(path)} {os.stat(path).st_ctime_ns}" if os.path.exists(path) else None
