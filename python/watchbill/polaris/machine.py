"""Shows Polaris the allocation as watchbill sees it, and takes over its MPI launches.

These change Polaris's modules, so they are for processes that end with their step or plan.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from watchbill.polaris.pickles import Suite, read_config


def describe(suite: Suite, resources: dict[str, Any]) -> Any:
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

    polaris.component.Component.run_parallel_command = run_parallel_command
    # pyremap, which makes mapping files, puts the launcher before its tool by itself.
    if mapping := sys.modules.get("pyremap.remapper.build_map"):
        run_here = mapping.check_call

        def check_call(args: list[str], logger: Any = None, **keywords: Any) -> None:
            launcher = step.config.get("parallel", "parallel_executable").split(" ")
            if args[: len(launcher)] == launcher:
                _, ntasks, *command = args[len(launcher) :]
                run_parallel_command(
                    None, command, step.cpus_per_task, int(ntasks), step.openmp_threads, step.logger
                )
            else:
                run_here(args, logger=logger, **keywords)

        vars(mapping)["check_call"] = check_call


def run_parallel_command(
    self: Any,
    args: list[str],
    cpus_per_task: int,
    ntasks: int,
    openmp_threads: int,
    logger: Any,
    gpus_per_task: int = 0,
) -> None:
    from watchbill.resident.launch import run_parallel

    logger.info("Running: %s", " ".join(args))
    run_parallel(
        args,
        ntasks=ntasks,
        cpus_per_task=cpus_per_task,
        openmp_threads=openmp_threads,
        gpus=ntasks * gpus_per_task,
        directory=os.getcwd(),
    )
