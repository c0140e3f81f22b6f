"""What a pool reports of itself."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchbill.base.types import LeaseCost


class _Facts:
    """They may be read by key too, as they are in the results file."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclasses.dataclass(frozen=True)
class Lease(_Facts):
    """The workers that a pool holds, as `pool.lease` gives them."""

    workers: int
    nodes: list[str]
    memory_per_worker: int | None  # MiB; None if the pool declared no memory


@dataclasses.dataclass(frozen=True)
class Cost(_Facts):
    """The time and traffic that a pool has taken, as `pool.cost` gives them."""

    start_seconds: float
    stop_seconds: float
    core_seconds: float
    busy_seconds: float  # summed over cores
    idle_core_seconds: float
    bytes_moved: int
    workers_lost: int
    pieces: int
    advice: list[str]

    @classmethod
    def read(cls, cost: LeaseCost) -> Cost:
        return cls(
            start_seconds=cost["start_seconds"],
            stop_seconds=cost["stop_seconds"],
            core_seconds=cost["core_seconds"],
            busy_seconds=cost["busy_seconds"],
            idle_core_seconds=cost["idle_core_seconds"],
            bytes_moved=cost["bytes_moved"],
            workers_lost=cost["workers_lost"],
            pieces=cost["pieces"],
            advice=cost["advice"],
        )
