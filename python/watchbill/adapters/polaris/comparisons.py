"""A second look at Polaris's comparisons, which leave out differences of NaN or infinity."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from watchbill.adapters.polaris import features
from watchbill.validate import Summary, differences

Comparison = Mapping[str, Any]  # the arguments of Polaris's `compare_variables`, by name

_seen: list[Summary] = []  # by each comparison in this process


def second_look(comparison: Comparison) -> bool:
    """Whether all of its differences are finite."""
    _seen.append(found := _differences(comparison))
    for name in _not_finite(found):
        print(f"FAIL {name} differs by {found[name]['linf']}")
        print(f"  in {comparison['filename1']}\n  from {comparison['filename2']}")
    return not _not_finite(found)


def validate_baselines(step: Any) -> tuple[bool, bool, Summary]:
    """What the step's own method returns, made strict, and the norms that are not zero."""
    _seen.clear()
    compared, passed = step.validate_baselines()
    if compared and not _seen:  # it compares in some way of its own
        for comparison in _with_baseline(step):
            passed = second_look(comparison) and passed
    found = {name: norms for summary in _seen for name, norms in summary.items() if norms["linf"]}
    return compared, passed, found


def passed_over(step: Any) -> list[str]:
    """The variables of a finished step that differ from its baseline by NaN or infinity."""
    return [name for each in _with_baseline(step) for name in _not_finite(_differences(each))]


def _not_finite(summary: Summary) -> list[str]:
    return [name for name, norms in summary.items() if isinstance(norms["linf"], str)]


def _with_baseline(step: Any) -> Iterator[Comparison]:
    for name, variables in step.validate_vars.items() if step.baseline_dir else ():
        yield {
            "component": step.component,
            "config": step.config,
            "variables": variables,
            "filename1": os.path.join(step.work_dir, name),
            "filename2": os.path.join(step.baseline_dir, name),
        }


def _differences(comparison: Comparison) -> Summary:
    files = comparison["filename1"], comparison["filename2"]
    datasets = [comparison.get("ds1"), comparison.get("ds2")]
    # The component gives a model's variables the names that steps know them by.
    opener = getattr(comparison.get("component"), "open_model_dataset", None)
    with contextlib.ExitStack() as stack:
        for side, file in enumerate(files):
            if opener and datasets[side] is None:
                takes_config = "config" in features.parameters_of(opener)
                config = {"config": comparison.get("config")} if takes_config else {}
                with contextlib.suppress(OSError, ValueError):  # a step may compare other files too
                    datasets[side] = stack.enter_context(opener(file, **config))
        return differences(comparison["variables"], files, (datasets[0], datasets[1]))
