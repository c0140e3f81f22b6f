"""How much a set of steps asks for, and how many nodes that comes to."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from watchbill.workdir.catalog import StepRecord

if TYPE_CHECKING:
    from watchbill.base.types import StepEntry


@dataclass
class Demand:
    """Of one resource: the largest target and minimum of any step, and all the minimums added."""

    target: int = 0
    minimum: int = 0
    together: int = 0

    def add(self, target: int, minimum: int) -> None:
        self.target, self.minimum = max(self.target, target), max(self.minimum, minimum)
        self.together += minimum


def uncached(records: Iterable[StepRecord]) -> list[StepEntry]:
    return [record["plan"] for record in records if not record["cached"]]


def demands_of(steps: Iterable[StepEntry]) -> dict[str, Demand]:
    """Tasks count only for the steps that may put no more than so many on a node."""
    demands = {name: Demand() for name in ("cores", "tasks", "gpus", "memory")}
    for step in steps:
        if step.get("max_tasks_per_node"):
            demands["tasks"].add(step["ntasks"], step["min_tasks"])
        if pool := step.get("pool"):
            each = pool["cores_per_worker"]
            demands["cores"].add(pool["workers"] * each, pool["min_workers"] * each)
        else:
            target = step["ntasks"] * step["cpus_per_task"]
            demands["cores"].add(target, step["min_tasks"] * step["min_cpus_per_task"])
        demands["gpus"].add(step["gpus"], step["min_gpus"])
        memory = step.get("memory_mib") or 0
        demands["memory"].add(memory, step.get("min_memory_mib") or memory)
    return demands


def nodes_for(
    demands: dict[str, Demand], per_node: dict[str, int], concurrent: bool
) -> tuple[int, int]:
    """The nodes worth asking for, and the fewest on which every step can run."""
    wanted = least = 1
    for resource, size in per_node.items():
        if size > 0:
            demand = demands[resource]
            amount = math.sqrt(demand.target * demand.minimum)
            if concurrent and resource in ("cores", "gpus"):
                amount = max(amount, demand.together)
            wanted = max(wanted, math.ceil(amount / size))
            least = max(least, math.ceil(demand.minimum / size))
    return wanted, least
