"""Every change that watchbill makes to Polaris's modules, each where Polaris offers no seam.

They are made in the fork server, and so reach only the steps and workers of this run.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from watchbill.adapters.polaris import comparisons, features, model_logs
from watchbill.model.component import Component
from watchbill.process.launch import run_parallel

Function = Callable[..., Any]


def apply() -> None:
    """Launch on the cores that are booked for a step, and let no comparison pass over a NaN."""
    import polaris

    method = features.find(features.LAUNCH_METHOD) or Component.run_parallel_command
    polaris.Component.run_parallel_command = _launching(method)
    _replace(features.LAUNCH_FUNCTION, _launching)
    _replace(features.COMPARE, _strict)


def route_mapping_tools(step: Any) -> None:
    """pyremap, which makes mapping files, puts the launcher before its tool by itself."""
    if mapping := sys.modules.get("pyremap.remapper.build_map"):
        run_here = mapping.check_call

        def check_call(args: list[str], logger: Any = None, **keywords: Any) -> None:
            launcher = step.config.get("parallel", "parallel_executable").split(" ")
            if args[: len(launcher)] == launcher:
                _, ntasks, *command = args[len(launcher) :]
                step.component.run_parallel_command(
                    command, step.cpus_per_task, int(ntasks), step.openmp_threads, step.logger
                )
            else:
                run_here(args, logger=logger, **keywords)

        vars(mapping)["check_call"] = check_call


def _replace(name: str, wrap: Callable[[Function], Function]) -> None:
    """In its own module, and in each that has imported it by name."""
    if original := features.find(name):
        replacement, key = wrap(original), name.partition(":")[2]
        for module in list(sys.modules.values()):
            names = getattr(module, "__dict__", {})
            if names.get(key) is original:
                names[key] = replacement


def _launching(original: Function) -> Function:
    @functools.wraps(original)
    def launch(*arguments: Any, **keywords: Any) -> None:
        given = inspect.signature(original).bind(*arguments, **keywords).arguments
        ntasks = given.get("ntasks") or 1
        with model_logs.quoting_errors():
            run_parallel(
                given["args"],
                ntasks=ntasks,
                cpus_per_task=given.get("cpus_per_task") or 1,
                openmp_threads=given.get("openmp_threads") or 1,
                gpus=given.get("gpus") or ntasks * (given.get("gpus_per_task") or 0),
                logger=given.get("logger"),
            )

    return launch


def _strict(original: Function) -> Function:
    @functools.wraps(original)
    def compare_variables(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(original).bind(*arguments, **keywords).arguments
        passed = original(*arguments, **keywords)
        return comparisons.second_look(given) and passed

    return compare_variables
