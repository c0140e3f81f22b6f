"""What a piece may ask for, and whether a lease could ever give it."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from watchbill import _core
from watchbill.base.errors import Refusal

StrPath = str | os.PathLike[str]
Outputs = StrPath | Iterable[StrPath]


class Receipts(NamedTuple):
    """What a worker needs to record the pieces that name their outputs."""

    directory: str | None  # of the records; None: beside each piece's first output
    basis: object = None  # what a record of version 1 rests on, besides its call
    since: int = 0  # a time before any of the user's modules was imported, in ns


class Options(NamedTuple):
    name: str | None = None
    node: str | None = None
    cores: int = 0
    memory: int = 0
    gpus: int = 0
    timeout: float | None = None
    retries: int = 0
    fresh: bool = False
    outputs: tuple[str, ...] | Callable[..., Outputs] | None = None
    may_fail: bool = False

    def changed(self, **given: Any) -> Options:
        """With the values that are not None, each checked."""
        checked = {
            key: _CHECKS[key](key, value) for key, value in given.items() if value is not None
        }
        return self._replace(**checked)

    def is_alone(self, lease: dict[str, Any]) -> bool:
        """Whether such a piece must have its worker to itself."""
        wide = self.cores > lease["cores_per_worker"] // lease["pieces_per_worker"]
        return bool(wide or self.memory or self.gpus or self.timeout or self.fresh)

    def asked(self) -> str:
        size = _resources(self.cores, self.memory, self.gpus) or "a worker"
        return f"{size} on {self.node or 'one node'}"

    def require_room(self, lease: dict[str, Any], subject: str) -> None:
        nodes = [node for node in lease["nodes"] if self.node in (None, node["name"])]
        if not nodes:
            from watchbill.base.spelling import suggest

            assert self.node is not None
            raise Refusal(
                f"{subject} asks for the node '{self.node}', which is not in this allocation",
                suggest(self.node, (node["name"] for node in lease["nodes"])),
            )
        rooms = [_room_on(node, lease) for node in nodes]
        asked = self.cores, self.memory, self.gpus
        if not any(all(map(int.__le__, asked, room)) for room in rooms):
            cores, memory, gpus = max(rooms)
            raise Refusal(
                f"{subject} asks for {self.asked()}, but the pool's workers there could have at "
                f"most {_resources(cores, memory, 0)} and {_count(gpus, 'GPU')} between them",
                "ask for less, or declare more workers, memory or gpus for the pool",
            )


def _room_on(node: dict[str, Any], lease: dict[str, Any]) -> tuple[int, int, int]:
    """The cores, memory and GPUs of as many of the lease's workers as the node could hold."""
    cores = lease["cores_per_worker"]
    workers = min(lease["workers"], node["cores"] // cores)
    if declared := lease["memory_per_worker_mib"]:
        workers = min(workers, node["memory_mib"] // declared)
    memory = (
        declared * workers if declared else node["memory_mib"] * cores * workers // node["cores"]
    )
    return cores * workers, memory, min(lease["gpus"], node["gpus"])


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _resources(cores: int, memory: int, gpus: int) -> str:
    parts = (_count(cores, "core"), _core.format_size(memory), _count(gpus, "GPU"))
    return ", ".join(
        part for part, amount in zip(parts, (cores, memory, gpus), strict=True) if amount
    )


def _refuse(key: str, value: object, wanted: str) -> Refusal:
    return Refusal(f"a piece cannot have {key}={value!r}", f"give it {wanted}")


def _text(key: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise _refuse(key, value, "some text")
    return value.encode(errors="backslashreplace").decode()


def _whole(key: str, value: Any) -> int:
    least = int(key == "cores")
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**31:
        raise _refuse(key, value, f"a whole number, {least} or more")
    return int(value)


def _seconds(key: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise _refuse(key, value, "a number of seconds above 0")
    return float(value)


def paths_in(outputs: Outputs) -> tuple[str, ...]:
    paths = [outputs] if isinstance(outputs, str | os.PathLike) else outputs
    return tuple(os.fsdecode(path) for path in paths)


def _outputs(key: str, value: Any) -> object:
    try:
        return value if callable(value) else paths_in(value) or None
    except TypeError:
        raise _refuse(key, value, "paths, or a function from its arguments to paths") from None


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("name", "node"), _text),
    **dict.fromkeys(("cores", "gpus", "retries"), _whole),
    **dict.fromkeys(("fresh", "may_fail"), lambda _, value: bool(value)),
    "memory": lambda _, value: _core.parse_size(str(value)),
    "timeout": _seconds,
    "outputs": _outputs,
}
