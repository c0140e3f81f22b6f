"""What the adapter needs of Polaris. People run their own branches, so no version is asked for."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

from watchbill.base.errors import Refusal

LAUNCH = ("args", "cpus_per_task", "ntasks", "openmp_threads", "logger")
COMPARISON = ("variables", "filename1", "filename2")

# Polaris has one or the other.
LAUNCH_METHOD = "polaris:Component.run_parallel_command"
LAUNCH_FUNCTION = "polaris.parallel:run_command"
COMPARE = "polaris.validate:compare_variables"

_STEP_ATTRIBUTES = (
    *("path", "work_dir", "base_work_dir", "baseline_dir", "config", "cached", "args"),
    *("inputs", "outputs", "dependencies", "is_dependency", "validate_vars"),
    *("ntasks", "min_tasks", "cpus_per_task", "min_cpus_per_task", "openmp_threads"),
    *("constrain_resources", "runtime_setup", "run", "validate_baselines"),
)
_FALL_BACK = "use a Polaris that has it, as each release from 0.2.0 does, or run 'polaris serial'"


def find(name: str) -> Any:
    """What "module:attribute" names, or None if this Polaris lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def parameters_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def require_functions() -> None:
    try:
        importlib.import_module("polaris")
    except ImportError as error:
        raise Refusal(
            f"Polaris set this directory up, but it cannot be imported here: {error}",
            "source load_polaris_env.sh, and install watchbill in that environment",
        ) from None
    _require("polaris.run:setup_config", ("base_work_dir", "config_filepath"))
    _require("polaris.run:load_dependencies", ())
    has_function = find(LAUNCH_FUNCTION) and not find(LAUNCH_METHOD)
    _require(LAUNCH_FUNCTION if has_function else LAUNCH_METHOD, LAUNCH)
    if find(COMPARE):
        _require(COMPARE, COMPARISON)


def require_attributes(step: Any) -> None:
    for name in _STEP_ATTRIBUTES:
        if not hasattr(step, name):
            raise Refusal(f"in this Polaris, step '{step.name}' has no '{name}'", _FALL_BACK)


def _require(name: str, wanted: Iterable[str]) -> None:
    try:
        found = parameters_of(pkgutil.resolve_name(name))
    except (ImportError, AttributeError) as error:
        raise Refusal(f"this Polaris has no usable {name}: {error}", _FALL_BACK) from None
    for parameter in wanted:
        if parameter not in found:
            raise Refusal(f"in this Polaris, {name} has no parameter '{parameter}'", _FALL_BACK)
