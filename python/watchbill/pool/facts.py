"""What a pool reports of itself."""

from __future__ import annotations

import dataclasses
from typing import Any

SPILL_PREFIX = "dask-spill-"  # of the directories that Dask spills into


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
    def read(cls, fields: dict[str, Any]) -> Cost:
        return cls(**{field.name: fields[field.name] for field in dataclasses.fields(cls)})
