"""The files by which Polaris knows that a step is complete, and our record of what that rests on.

The record stands beside Polaris's marker, and the two have the same time. With any other time, the
marker is from a run that watchbill did not observe.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import TYPE_CHECKING, Any, cast

from watchbill.adapters.polaris import comparisons, configs, declarations
from watchbill.base.file_names import MARKER
from watchbill.base.replacing import replacing
from watchbill.base.spelling import listed
from watchbill.base.text_files import read_bytes
from watchbill.workdir import completion
from watchbill.workdir.completion import SIDE_FILES, VERDICT_MARKERS, Judge, Marker, Standing
from watchbill.workdir.made import BY_STEP, Made
from watchbill.workdir.step_files import written_by

if TYPE_CHECKING:
    from watchbill.base.types import Verdict

RECORD = ".watchbill-complete.json"

_KINDS = ("baseline", "properties", "cf")


def mark_complete(step: Any, record: Marker) -> None:
    completion.write_marker(f"{step.work_dir}/{RECORD}", record)
    written = os.stat(f"{step.work_dir}/{RECORD}").st_mtime_ns
    with replacing(f"{step.work_dir}/{MARKER}", sole_writer=True) as partial:
        with open(partial, "w") as marker:
            marker.write(f"{step.path} finished successfully.")
        os.utime(partial, ns=(written, written))


def record_in(directory: str) -> Marker | None:
    with contextlib.suppress(OSError, ValueError):
        if _is_observed(directory):
            record = json.loads(read_bytes(f"{directory}/{RECORD}") or b"")
            return cast("Marker", record) if isinstance(record, dict) else None
    return None


def forget_verdict(step: Any, made: Made) -> None:
    """Polaris itself writes these names at each run. The marker goes first.

    What an unobserved run wrote goes on record as the step's, so that it can be replaced.
    """
    home = step.work_dir
    if (ended := _time_of(f"{home}/{MARKER}")) and not _is_observed(home):
        outputs = declarations.outputs_of(step)
        outputs += (path for path, entry in made.files.items() if entry.origin == BY_STEP)
        for path in list(written_by(home, outputs, step.inputs, ended)):
            made.note(path, BY_STEP)
        made.save()
    present = set(os.listdir(home))
    for name in (MARKER, RECORD, *SIDE_FILES):
        if name in present:
            os.unlink(f"{home}/{name}")


def standing(step: Any, judge: Judge, reads_data: bool) -> Standing:
    """Of a step as it comes from its pickle. `reads_data` allows opening its outputs."""
    home = step.work_dir
    if step.cached:
        return Standing(completion.CACHED)
    if not (ended := _time_of(f"{home}/{MARKER}")):
        return judge.standing(home, declarations.declared(step), RECORD)._replace(
            verdict=None, reason=""
        )
    outcomes = {kind: _latest(home, kind) for kind in _KINDS}
    if _is_observed(home):
        found = judge.standing(home, declarations.declared(step), RECORD)
        for kind, outcome in (found.verdict or {}).items():
            if outcome and kind in _KINDS and not outcomes[kind]:
                gone = VERDICT_MARKERS[kind, str(outcome)]
                return found._replace(verdict=None, reason=f"its {gone} is gone")
        return found
    if reason := _unchecked(step, outcomes) or _newer_than(ended, step):
        return Standing(None, reason)
    if reads_data and outcomes["baseline"] == "pass" and (names := comparisons.passed_over(step)):
        return Standing(None, f"it passed its baseline with NaN or infinity{listed(names)}")
    unwatched = ["undeclared files and code, until watchbill next runs it"]
    return Standing(cast("Verdict", {"execution": "pass", **outcomes, "unwatched": unwatched}))


def _is_observed(directory: str) -> bool:
    marked = _time_of(f"{directory}/{MARKER}")
    return marked > 0 and marked == _time_of(f"{directory}/{RECORD}")


def _time_of(file: str) -> int:
    return os.stat(file).st_mtime_ns if os.path.isfile(file) else 0


def _unchecked(step: Any, outcomes: dict[str, str | None]) -> str:
    """`polaris serial` marks a step before it looks for the outputs or checks them."""
    for output in step.outputs:
        if not os.path.exists(path := os.path.join(step.work_dir, output)):
            return f"its output {os.path.relpath(path, step.work_dir)} is missing"
    if step.baseline_dir is not None and step.validate_vars and not outcomes["baseline"]:
        return "it was never compared with its baseline"
    has_cf_check = getattr(step, "cf_check", False) and getattr(step, "cf_check_files", True)
    return "it never had its CF check" if has_cf_check and not outcomes["cf"] else ""


def _newer_than(ended: int, step: Any) -> str:
    """Which options and functions it used is unknown, so whole files count, by their times."""
    files = [*declarations.watched_by(step), *declarations.model_settings(step)]
    for file in (*files, configs.path_of(step), *declarations.sources_of(step)):
        if _time_of(file) > ended:
            return f"{file.removeprefix(f'{step.base_work_dir}/')} is newer than its {MARKER}"
    return ""


def _latest(directory: str, kind: str) -> str | None:
    """`polaris serial` leaves an earlier run's marker beside the new one. A tie is a failure."""
    files = {result: f"{directory}/{VERDICT_MARKERS[kind, result]}" for result in ("fail", "pass")}
    present = [result for result, file in files.items() if os.path.exists(file)]
    return max(present, key=lambda result: _time_of(files[result]), default=None)
