"""Shows Polaris the allocation as watchbill sees it, and takes over its MPI launches.

These change Polaris's modules, so they are for processes that end with their step or plan.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from watchbill.adapters.polaris.pickles import Suite, read_config
from watchbill.model.component import Component


def describe(suite: Suite, resources: Mapping[str, object]) -> Any:
    """Give every component a parallel system with these resources, and return it.

    Polaris's own would ask the batch system again for each step. This one is of mache's class, as
    it is pickled with the step for `polaris serial` to read.
    """
    import polaris.component
    from mache.parallel import ParallelSystem
    from polaris.parallel import set_parallel_systems

    config = read_config(suite, suite.config_file)
    system = ParallelSystem(config.combined)
    vars(system).update(resources)
    polaris.component.get_parallel_system = lambda config: system
    set_parallel_systems(suite.tasks, config)
    return system


def route_launches(step: Any) -> None:
    import polaris.component

    polaris.component.Component.run_parallel_command = Component.run_parallel_command
    # pyremap, which makes mapping files, puts the launcher before its tool by itself.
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
