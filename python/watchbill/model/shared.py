"""Read-only inputs that are held once on a node, however many processes use them."""

from __future__ import annotations

import base64
import copy
import os
import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from watchbill import _core
from watchbill.base.by_value import with_globals
from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import Fingerprinter
from watchbill.base.text_files import write_atomically
from watchbill.process import shared_values

if TYPE_CHECKING:
    from watchbill.base.types import SharedEntry

Value = TypeVar("Value")

_LARGEST_RECIPE_IN_A_PLAN = 1 << 20
_LARGEST_RECIPE_IN_A_PIECE = 16 << 10


class Shared(Generic[Value]):
    """A read-only input, `loader(*args, **keywords)`, that is loaded once on each node.

    `memory` is the most that it takes, in MiB or as text such as "8GiB". Name it in the `shared`
    of a step or a pool. It is cheap to pass to a piece, which calls `get` for the value.
    """

    def __init__(
        self, loader: Callable[..., Value], /, *args: Any, memory: int | str, **keywords: Any
    ) -> None:
        import cloudpickle

        if not callable(loader):
            raise Refusal(
                f"wb.Shared needs a function that loads the value, not a {type(loader).__name__}",
                "write wb.Shared(load, path, memory=...), without calling load",
            )
        self.name = _describe_call(loader, args, keywords)
        self.memory_mib = _core.parse_size(str(memory))
        try:
            self._recipe: bytes = cloudpickle.dumps((loader, args, keywords, self.memory_mib))
        except Exception as error:
            raise Refusal(
                f"the shared input {self.name} cannot be sent to other nodes: {error}",
                "give the loader paths and plain values, and open files inside it",
            ) from error
        self.key: str = Fingerprinter(with_globals).of((loader, args, keywords, self.memory_mib))
        # A notebook's cell may be run again because its file has changed.
        shared_values.forget(self.key)

    def get(self) -> Value:
        """Return the value, whose arrays are read-only. It is loaded if the node lacks it."""
        value: Value = shared_values.value_of(self.key, self.name, self._recipe)
        return value

    def plan_entry(self, directory: Callable[[], str]) -> SharedEntry:
        """A large recipe goes in a file in `directory()`, for each node to read for itself."""
        entry: SharedEntry = {
            "key": self.key,
            "name": self.name,
            "memory_mib": self.memory_mib,
            "recipe": "",
        }
        if len(self._recipe) <= _LARGEST_RECIPE_IN_A_PLAN:
            return {**entry, "recipe": base64.b64encode(self._recipe).decode("ascii")}
        os.makedirs(folder := directory(), exist_ok=True)
        write_atomically(file := f"{folder}/{self.key}.pickle", self._recipe)
        return {**entry, "recipe_file": file}

    def for_a_worker(self) -> Shared[Value]:
        """A copy for a process whose node has the value, and so has no use for a large recipe."""
        lighter = copy.copy(self)
        if len(self._recipe) > _LARGEST_RECIPE_IN_A_PIECE:
            lighter._recipe = b""
        return lighter

    def __repr__(self) -> str:
        return f"Shared({self.name}, memory={_core.format_size(self.memory_mib)!r})"


def _describe_call(loader: object, args: tuple[object, ...], keywords: dict[str, object]) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 60

    def show(value: object) -> str:
        return brief.repr(os.fspath(value) if isinstance(value, os.PathLike) else value)

    shown = [*map(show, args), *(f"{key}={show(value)}" for key, value in keywords.items())]
    name = getattr(loader, "__name__", type(loader).__name__)
    return " ".join(f"{name}({', '.join(shown)})".split())
