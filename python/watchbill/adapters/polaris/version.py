"""Which Polaris the adapter can drive."""

from __future__ import annotations

import importlib
import inspect
import pkgutil

from watchbill.base.errors import Refusal

SUPPORTED = "1.1.0-alpha.2"

# What we call or replace. Polaris is run from checkouts, and many commits share one version.
_PARAMETERS = {
    "polaris.component:Component.run_parallel_command": (
        "self args cpus_per_task ntasks openmp_threads logger gpus_per_task"
    ),
    "polaris.component:get_parallel_system": "config",
    "polaris.parallel:set_parallel_systems": "tasks config",
    "polaris.run:setup_config": "base_work_dir config_filepath",
    "polaris.run.serial:complete_step_run": "step",
    "polaris.run.serial:_run_step": "task step new_log_file available_resources step_log_filename",
}
_FALL_BACK = f"use Polaris {SUPPORTED} (commit 2c9da875), or run this one with 'polaris serial'"


def require_supported() -> None:
    try:
        version = importlib.import_module("polaris.version").__version__
    except ImportError as error:
        raise Refusal(
            f"Polaris set this directory up, but it cannot be imported here: {error}",
            "source load_polaris_env.sh, and install watchbill in that environment",
        ) from None
    if version != SUPPORTED:
        raise Refusal(f"watchbill cannot run the steps of Polaris {version}", _FALL_BACK)
    for name, expected in _PARAMETERS.items():
        try:
            found = " ".join(inspect.signature(pkgutil.resolve_name(name)).parameters)
        except (ImportError, AttributeError) as error:
            raise Refusal(f"this Polaris has no usable {name}: {error}", _FALL_BACK) from None
        if found != expected:
            raise Refusal(f"in this Polaris, {name} takes ({found}), not ({expected})", _FALL_BACK)
