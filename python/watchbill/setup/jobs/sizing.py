"""How much a set of steps asks for, and how many nodes that comes to."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from watchbill.workdir.catalog import StepRecord


@dataclass
class Demand:
    """Of one resource: the largest target and minimum of any step, and all the minimums added."""

    target: int = 0
    minimum: int = 0
    together: int = 0

    def add(self, target: int, minimum: int) -> None:
        self.target, self.minimum = max(self.target, target), max(self.minimum, minimum)
        self.together += minimum


def demands_of(entries: Iterable[StepRecord]) -> dict[str, Demand]:
    """For the cores, GPUs and memory of these entries of the catalog."""
    demands = {name: Demand() for name in ("cores", "gpus", "memory")}
    for step in (entry["plan"] for entry in entries if not entry["cached"]):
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
            if concurrent and resource != "memory":
                amount = max(amount, demand.together)
            wanted = max(wanted, math.ceil(amount / size))
            least = max(least, math.ceil(demand.minimum / size))
    return wanted, least
