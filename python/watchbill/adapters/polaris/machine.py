"""Shows Polaris the allocation as watchbill sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from watchbill.adapters.polaris import configs
from watchbill.adapters.polaris.pickles import Suite


def read_config(suite: Suite) -> Any:
    """The config that describes the machine."""
    return configs.read(suite.first, suite.config_file)


def describe(suite: Suite, resources: Mapping[str, object]) -> dict[str, str]:
    """Give each component a parallel system with these resources. Returns the [parallel] options.

    Polaris's own would ask the batch system again for each step. This one is of mache's class, as
    it is pickled with the step for `polaris serial` to read.
    """
    config = read_config(suite).combined
    if not hasattr(suite.first.component, "parallel_system"):  # before Polaris 1.0
        return dict(config["parallel"]) if config.has_section("parallel") else {}
    from mache.parallel import ParallelSystem

    system = ParallelSystem(config)
    vars(system).update(resources)
    for task in suite.tasks.values():
        for step in task.steps.values():
            for member in (task, step, *step.dependencies.values()):
                member.component.parallel_system = system
    return dict(system.parallel_configs)


def set_netcdf_defaults(config: Any) -> None:
    import mpas_tools.io

    mpas_tools.io.default_format = config.get("io", "format")
    mpas_tools.io.default_engine = config.get("io", "engine")
