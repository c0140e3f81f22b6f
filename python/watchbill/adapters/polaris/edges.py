"""What must run before each Polaris step: what it declares, and its place in its tasks."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import configs
from watchbill.base.text_files import read_bytes

if TYPE_CHECKING:
    from watchbill.base.types import StepEntry

PolarisStep = Any

_CHECK_RECORD = "watchbill_check.json"
_HIDDEN_TIES = ("undeclared_read", "stray_write")


def declare(steps: Mapping[str, PolarisStep], entries: dict[str, StepEntry]) -> None:
    """Fill in the inputs, outputs and needs of each step that is not cached, given in suite order.

    What the graph would refuse is left out, since Polaris fails one step for it or none.
    """
    running = {path: step for path, step in steps.items() if not step.cached}
    makers: dict[str, str] = {}
    for path, step in running.items():
        for output in step.outputs:
            makers.setdefault(_located(output), path)

    earlier: dict[str, str] = {}  # by directory
    for path, step in running.items():
        outputs = dict.fromkeys(map(_located, step.outputs))
        reads = [form(file) for file in step.inputs for form in (_located, os.path.realpath)]
        reads += [file for file in outputs if makers[file] != path]
        earlier[os.path.realpath(step.work_dir)] = path
        needs = [other.path for other in step.dependencies.values()]
        needs += [_owner(file, earlier) for file in reads if file not in makers]
        entry = entries[path]
        entry["inputs"] = [f for f in dict.fromkeys(reads) if f in makers or os.path.exists(f)]
        entry["outputs"] = [file for file in outputs if makers[file] == path]
        entry["needs"] = [each for each in dict.fromkeys(needs) if each in running and each != path]


def _located(file: str) -> str:
    """With the links among its directories resolved. An output may itself be a link."""
    directory, name = os.path.split(file)
    return os.path.join(os.path.realpath(directory), name)


def _owner(file: str, directories: dict[str, str]) -> str | None:
    """Steps often read a file that its maker does not declare. It is in the maker's directory."""
    holders = map(str, (file, *PurePath(file).parents))
    return next((directories[each] for each in holders if each in directories), None)


def task_order(
    tasks: Iterable[list[str]], finished: Container[str], unordered: Container[str] = ()
) -> dict[str, list[str]]:
    """For each step, those that it comes after. A task of `unordered` steps alone adds none.

    Where two tasks disagree, the one that `polaris serial` would run first wins.
    """
    rank: dict[str, int] = {}
    after: dict[str, dict[str, None]] = {}
    for members in tasks:
        for path in members:
            rank.setdefault(path, len(rank))
            after.setdefault(path, {})
        if all(path in unordered for path in members):
            continue
        last: list[str] = []
        for path in members:
            after[path].update(dict.fromkeys(each for each in last if rank[each] < rank[path]))
            # A finished step waits for nothing, so it cannot stand for those before it.
            if path not in finished:
                last = [each for each in last if rank[each] > rank[path]]
            last.append(path)
    return {path: list(others) for path, others in after.items()}


def follow_unobserved(
    tasks: Iterable[list[str]], entries: Mapping[str, StepEntry], unobserved: Container[str]
) -> None:
    """If either of two steps in a task ran unobserved, the later may have read the earlier's files.

    Deleting a marker is Polaris's way to run one step again, so that alone does not spread.
    """
    for members in tasks:
        ran = [p for p in members if entries[p].get("finished") or entries[p].get("rerun_reason")]
        for position, path in enumerate(ran):
            earlier = (p for p in ran[:position] if p in unobserved or path in unobserved)
            entries[path]["read_from"] = sorted({*(entries[path].get("read_from") or ()), *earlier})


def shown_independent(work_dir: str, steps: Mapping[str, PolarisStep]) -> set[str]:
    """The steps that `watchbill check`, since they last changed, saw keep to their declarations."""
    shown = {path for path, step in steps.items() if step.cached}
    try:
        record = json.loads(read_bytes(f"{work_dir}/{_CHECK_RECORD}") or b"")
        entries = record["steps"] if record["version"] == 1 else ()
        return shown | {
            entry["path"]
            for entry in entries
            if entry["path"] in steps and _is_clean(entry, steps[entry["path"]])
        }
    except (ValueError, KeyError, TypeError, OSError):
        return shown  # with no evidence, every task keeps its order


def _is_clean(entry: Any, step: PolarisStep) -> bool:
    basis = (f"{step.work_dir}/step.pickle", configs.path_of(step))
    return (
        entry["files_checked"]
        and entry["checked_at"] > max(map(os.path.getmtime, basis))
        and not any(violation["rule"] in _HIDDEN_TIES for violation in entry["violations"])
    )
