"""One attempt at a step, from its pickle to its verdict.

The completion marker is removed first and written last, so an attempt that is killed at any point
leaves the step unfinished.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import resource
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from watchbill.base.errors import Refusal
from watchbill.base.text_files import write_atomically
from watchbill.lifecycle.attempt import Attempt
from watchbill.lifecycle.open_files import close_files
from watchbill.lifecycle.waiting import await_files
from watchbill.model.resources import take_grant
from watchbill.model.step import Step
from watchbill.observing import journal
from watchbill.process import place, watch
from watchbill.process.entries import describe
from watchbill.process.memory import memory_kib
from watchbill.workdir import completion, pickles

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec

Verdict = dict[str, Any]

_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp")
_MOST_PICTURES = 1000
_RELATIVE_PATH = (
    "steps and pieces run in the step's directory, not where watchbill was started, "
    "so give other files by their absolute paths"
)


def run_step(
    spec: StepSpec,
    *,
    directory: str | None = None,
    logger: logging.Logger | None = None,
) -> Verdict:
    """Run the step that the process spec names, and return its verdict.

    It runs from `directory`, by default its own.
    """
    started = time.monotonic()
    verdict: Verdict = {"execution": "pass", "error": None, "baseline": None, "properties": None}
    home = spec["payload"]["directory"]
    try:
        attempt = Attempt(spec["payload"], verdict)
        step: Step = pickles.load(f"{home}/{pickles.STEP}")
        step.logger = logger or place.here().logger
        basis = _attempt(step, attempt, spec, verdict, directory or home)
        verdict["elapsed_seconds"] = time.monotonic() - started
        if basis is not None:
            attempt.complete(basis)
    except BaseException as error:
        cause = error if os.path.isdir(home) else _directory_gone(home)
        verdict.update(failure(cause), elapsed_seconds=time.monotonic() - started)
    return verdict


def _directory_gone(home: str) -> Refusal:
    return Refusal(
        f"its directory {home} is gone",
        "set the work directory up again, with 'watchbill run' or 'watchbill setup'",
    )


def _attempt(
    step: Step, attempt: Attempt, spec: StepSpec, verdict: Verdict, directory: str
) -> dict[str, Any] | None:
    """Fills in the verdict, and returns what it rests on if that was observed."""
    home, facts = step.work_dir, vars(step)["_set_up"]
    attempt.prepare(step)
    sizes = pickles.load_dependencies(step)
    if spec["serial"]:
        for name, size in sizes.items():
            step.logger.info("Loaded the dependency %s: %d bytes", name, size)

    os.chdir(directory)
    with attempt.observed():
        try:
            _execute(step, spec, attempt.inputs)
            with journal.paused():
                os.chdir(directory)
                step.outputs = [os.path.join(home, path) for path in step.outputs]
                attempt.files.require_rewritten()
                await_files(step.outputs, "output", facts["config"])
            close_files(home, step.outputs)
            judge(step, verdict)
        finally:
            if spec["serial"]:
                verdict["memory"] = {**_memory_used(), "dependencies": sizes}
        if step.is_dependency:
            vars(step).pop("logger", None)
            write_atomically(f"{home}/{completion.AFTER_RUN}", pickles.dumps(step, step))
    return attempt.basis()


def _execute(step: Step, spec: StepSpec, inputs: Mapping[str, object]) -> None:
    take_grant(step, spec["granted"])
    with watch.user_code(None):
        step.constrain_resources(place.available_resources())
        step.runtime_setup()
    if step.args is not None:
        for command in step.args:
            if isinstance(command, str):
                raise Refusal(
                    f"its args hold the text '{command}' where a command belongs",
                    "args is a list of commands, such as [['./model', '-n', 'namelist']]",
                )
            with contextlib.chdir(step.work_dir):
                step.component.run_parallel_command(
                    command,
                    step.cpus_per_task,
                    step.ntasks,
                    step.openmp_threads,
                    step.logger,
                    gpus=step.gpus,
                )
    elif step.uses_pool:
        from watchbill.pool import step_pool

        basis = spec["payload"]["source"], inputs
        with step_pool(spec, step.logger, step.work_dir, basis) as pool, watch.user_code(None):
            step.run_with_pool(pool)
    else:
        with watch.user_code(None):
            step.run()


def judge(step: Step, verdict: Verdict) -> None:
    """Run the step's comparisons, and add their results and its pictures to the verdict."""
    home = step.work_dir
    for kind, check in (
        ("properties", step.check_properties),
        ("baseline", step.validate_baselines),
    ):
        checked, passed = check()
        if checked:
            verdict[kind] = "pass" if passed else "fail"
            marker = completion.VERDICT_MARKERS[kind, verdict[kind]]
            if not os.path.exists(f"{home}/{marker}"):  # Polaris's steps write their own
                write_atomically(f"{home}/{marker}", f"{kind}: {verdict[kind]}\n".encode())
    if differences := vars(step).pop("_baseline_diffs", None):
        verdict["baseline_diffs"] = differences
        summary = json.dumps({"version": 1, "variables": differences}, indent=2)
        write_atomically(f"{home}/{completion.DIFFERENCES}", summary.encode())
    with journal.paused():
        beside = (f"{home}/{name}" for name in sorted(os.listdir(home)))
        pictures = [path for path in (*step.outputs, *beside) if path.lower().endswith(_PICTURES)]
        made = (path for path in dict.fromkeys(pictures) if not os.path.islink(path))
        verdict["pictures"] = list(made)[:_MOST_PICTURES]


def _memory_used() -> dict[str, int]:
    kib = memory_kib()
    return {
        "peak_mib": kib["VmHWM"] // 1024,
        "held_mib": kib["VmRSS"] // 1024,
        "largest_subprocess_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
    }


def failure(error: BaseException) -> Verdict:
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
    return {"execution": "fail", "error": summary, "traceback": details}
