"""The options that a piece may be given, and the checks on their values."""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from watchbill import _core
from watchbill.base.errors import Refusal

if TYPE_CHECKING:
    from watchbill.base.types import GroupSettings, Naming

StrPath = str | os.PathLike[str]
Outputs = StrPath | Iterable[StrPath]


class Receipts(NamedTuple):
    """What a worker needs to record the pieces that name their outputs."""

    directory: str | None  # of the records; None: beside each piece's first output
    basis: object = None  # what a record of version 1 rests on, besides its call
    since: int = 0  # a time before any of the user's modules was imported, in ns


class WorkerStart(NamedTuple):
    """What each worker of a pool starts with, and when it is replaced."""

    environment: Mapping[str, str]
    shared: Collection[str]  # the keys of the inputs that its node holds
    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    most_pieces: int | None

    @classmethod
    def of(
        cls, resources: object, environment: Mapping[str, str], shared: Collection[str]
    ) -> WorkerStart:
        initializer, initargs, most = (
            getattr(resources, name, None)
            for name in ("initializer", "initargs", "max_tasks_per_child")
        )
        initargs = () if initargs is None else tuple(initargs)
        return cls(environment, shared, initializer, initargs, most and operator.index(most))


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

    def settings(self, naming: Naming) -> GroupSettings:
        """The options that concern the dispatcher."""
        return {
            "naming": naming,
            "node": self.node or "",
            "cores": self.cores,
            "memory": self.memory,
            "gpus": self.gpus,
            "timeout": self.timeout,
            "retries": self.retries,
            "fresh": self.fresh,
            "may_fail": self.may_fail,
        }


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
