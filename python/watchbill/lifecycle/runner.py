"""One attempt at a step, from its pickle to its verdict, whoever defined the step.

The completion marker is removed first and written last, so an attempt that is killed at any point
leaves the step unfinished.
"""

from __future__ import annotations

import abc
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from watchbill.base.errors import Refusal
from watchbill.base.text_files import write_atomically
from watchbill.lifecycle.open_files import close_files
from watchbill.observing import journal
from watchbill.process.entries import describe
from watchbill.workdir import completion

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec, Verdict

Check = Callable[[], tuple[bool, bool]]  # returns whether it checked anything, and if that passed

_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp")
_MOST_PICTURES = 1000
_RELATIVE_PATH = (
    "steps and pieces run in the step's directory, not where watchbill was started, "
    "so give other files by their absolute paths"
)


class Lifecycle(abc.ABC):
    """The order of an attempt. A subclass says how one program's steps are loaded and run."""

    def __init__(self, spec: StepSpec) -> None:
        self.spec = spec
        self.home = ""  # the step's directory, once that is known
        self.verdict: Verdict = {
            "execution": "pass",
            "error": None,
            "baseline": None,
            "properties": None,
        }

    @abc.abstractmethod
    def load(self) -> Any:
        """Remove the step's completion marker, and return the step, ready to run."""

    @abc.abstractmethod
    def execute(self, step: Any) -> None:
        """Do its work, and find its outputs."""

    @abc.abstractmethod
    def complete(self, step: Any) -> None:
        """Write its completion marker."""

    def checks(self, step: Any) -> dict[str, Check]:
        """In their order, by the verdict's name for each."""
        return {"properties": step.check_properties, "baseline": step.validate_baselines}

    def surroundings(self, step: Any) -> contextlib.AbstractContextManager[None]:
        """Surrounds all of the step's own code."""
        return contextlib.nullcontext()

    def run(self) -> Verdict:
        started = time.monotonic()
        try:
            step = self.load()
            with self.surroundings(step):
                self.execute(step)
                close_files(self.home, step.outputs)
                _judge(step, self.checks(step), self.verdict)
            self.verdict["elapsed_seconds"] = time.monotonic() - started
            self.complete(step)
        except BaseException as error:
            is_gone = self.home and not os.path.isdir(self.home)
            _fail(self.verdict, _directory_gone(self.home) if is_gone else error)
            self.verdict["elapsed_seconds"] = time.monotonic() - started
        return self.verdict


def _directory_gone(home: str) -> Refusal:
    return Refusal(
        f"its directory {home} is gone",
        "set the work directory up again, with 'watchbill run' or 'watchbill setup'",
    )


def _judge(step: Any, checks: dict[str, Check], verdict: Verdict) -> None:
    """Run the step's comparisons, and add their results and its pictures to the verdict."""
    home = step.work_dir
    for kind, check in checks.items():
        cast("dict[str, object]", verdict)[kind] = _note_outcome(home, kind, *check())
    if differences := vars(step).pop("_baseline_diffs", None):
        verdict["baseline_diffs"] = differences
        summary = json.dumps({"version": 1, "variables": differences}, indent=2)
        write_atomically(f"{home}/{completion.DIFFERENCES}", summary.encode())
    with journal.paused():
        beside = (f"{home}/{name}" for name in sorted(os.listdir(home)))
        pictures = [path for path in (*step.outputs, *beside) if path.lower().endswith(_PICTURES)]
        made = (path for path in dict.fromkeys(pictures) if not os.path.islink(path))
        verdict["pictures"] = list(made)[:_MOST_PICTURES]


def _note_outcome(home: str, kind: str, checked: bool, passed: bool) -> str | None:
    if not checked:
        return None
    outcome = "pass" if passed else "fail"
    marker = f"{home}/{completion.VERDICT_MARKERS[kind, outcome]}"
    if not os.path.exists(marker):  # Polaris's steps write their own
        write_atomically(marker, f"{kind}: {outcome}\n".encode())
    return outcome


def _fail(verdict: Verdict, error: BaseException) -> None:
    """Writes the error in the step's log too."""
    summary, _, details = describe(error).partition("\n")
    if isinstance(error, Refusal):
        summary = error.cause.partition("\n")[0]
        details = f"error: {error}"
    for each in (error, error.__cause__):
        if isinstance(each, FileNotFoundError) and str(each.filename or "/")[:1] != "/":
            details += f"\nhint: {_RELATIVE_PATH}"
            break
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        print(details, file=sys.stderr, flush=True)
    verdict.update({"execution": "fail", "error": summary, "traceback": details})
