"""A job script beside Polaris's, which runs the steps side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from watchbill.adapters.polaris import configs
from watchbill.adapters.polaris.plan import PolarisPlanner
from watchbill.base.errors import Refusal
from watchbill.config.stored import StoredConfig
from watchbill.setup.jobs.options import SYSTEMS, JobOptions
from watchbill.setup.jobs.scripts import Writer
from watchbill.setup.jobs.sizing import Demand, demands_of
from watchbill.setup.placing import save_records

if TYPE_CHECKING:
    from watchbill.base.types import JobScript, StepEntry


def write(directory: str, suite: str | None, nodes: int | None) -> JobScript:
    planner = PolarisPlanner(directory, "plan", suite, unordered=False)
    config = StoredConfig(configs.path_of(planner.suite.first, planner.suite.config_file))
    if (system := config.get("parallel", "system", fallback="").lower()) not in SYSTEMS:
        raise Refusal(
            f"in {config.path}, [parallel] system is '{system}', which takes no job scripts",
            "run 'watchbill parallel' here, or set up on a machine with Slurm or PBS",
        )
    options = JobOptions(config, system)
    options.concurrent, options.nodes = True, nodes or options.nodes
    if not options.per_node["cores"] and not options.nodes:
        raise Refusal(f"{config.path} has no [parallel] cores_per_node", "add it, or give --nodes")
    named = [] if planner.name in ("task", "step") else [planner.name]
    file = ".".join([f"{directory}/job_script", *named, "watchbill.sh"])
    script = Writer(options, system).write(file, planner.name, named, _demands(planner))
    save_records()
    return script


def _demands(planner: PolarisPlanner) -> dict[str, Demand]:
    """A task that keeps its order runs only one of its steps at a time."""
    plan = planner.plan(None, [])
    steps = {
        step["path"]: step for step in plan["steps"] if not planner.objects[step["path"]].cached
    }
    for step in steps.values():
        if (step["payload"] or {}).get("baseline_tasks") == step["ntasks"]:
            step["min_tasks"] = step["ntasks"]
    demands = demands_of(steps.values())
    queues: list[list[StepEntry]] = []
    for task in plan["tasks"]:
        own = [steps.pop(path) for path in task["steps"] if path in steps]
        queues += [own] if any(step.get("after") for step in own) else [[step] for step in own]
    for resource, demand in demands.items():
        demand.together = sum(demands_of(queue)[resource].minimum for queue in queues)
    return demands
