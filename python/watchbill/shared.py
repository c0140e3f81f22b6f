"""Read-only inputs that are held once on a node, however many processes use them."""

from __future__ import annotations

import base64
import os
import pickle
import reprlib
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from watchbill import _core, sealed, watch
from watchbill.by_value import with_globals
from watchbill.errors import Refusal
from watchbill.observing import calls, journal
from watchbill.resident import place

Value = TypeVar("Value")

_mapped: dict[str, Any] = {}  # from the node's copy
_loaded: dict[str, Any] = {}  # by this process, for want of one
_loading = threading.RLock()  # a loader may get another shared input


class Shared(Generic[Value]):
    """The value of `loader(*args, **keywords)`, which takes up to `memory` (MiB, or "8GiB").

    Name it in a step's or a pool's `shared`, and it is loaded once on each node. A piece that is
    given this object receives only the recipe, and calls `get`.
    """

    def __init__(
        self, loader: Callable[..., Value], /, *args: Any, memory: int | str, **keywords: Any
    ) -> None:
        import cloudpickle

        from watchbill.fingerprint import Fingerprinter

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
        _loaded.pop(self.key, None)  # a notebook's cell is run again because its file has changed

    def get(self) -> Value:
        """The value, with its arrays read-only. Loads it here if this node does not hold it."""
        descriptor = place.shared.get(self.key)
        values: dict[str, tuple[Value, bytes | None]] = _loaded if descriptor is None else _mapped
        with _loading:
            if self.key not in values:
                values[self.key] = (
                    self._load_here() if descriptor is None else sealed.read(descriptor)
                )
            value, seen = values[self.key]
        # Whoever gets the value has used all that its loader did.
        if seen is None:
            journal.note("unwatched", f"what {self.name} reads")
        else:
            journal.replay_once(self.key, seen)
        return value

    def plan_entry(self) -> dict[str, Any]:
        recipe = base64.b64encode(self._recipe).decode("ascii")
        return {"key": self.key, "name": self.name, "memory_mib": self.memory_mib, "recipe": recipe}

    def __repr__(self) -> str:
        return f"Shared({self.name}, memory={_core.format_size(self.memory_mib)!r})"

    def _load_here(self) -> Any:
        # Through sealed memory here too, so that what is refused or read-only is the same anywhere.
        descriptor = _core.memory_file("watchbill-shared")
        try:
            _load(self._recipe, self.name, descriptor)
            return sealed.read(descriptor)
        finally:
            os.close(descriptor)


def run_loader(errand: dict[str, Any]) -> None:
    if watch.watcher is None:
        journal.start()
        calls.watch()
    _load(base64.b64decode(errand["recipe"]), errand["name"], errand["descriptor"])


def _load(recipe: bytes, name: str, descriptor: int) -> None:
    loader, args, keywords, declared_mib = pickle.loads(recipe)
    calls.note_again()
    with journal.Span() as span:
        value = loader(*args, **keywords)
    try:
        parts = sealed.split((value, span.entries if span.is_whole else None))
    except sealed.LazyValue as lazy:
        raise Refusal(
            f"the shared input {name} is lazy: it holds {lazy}, which every worker would then load",
            "return loaded values, as from xarray's .load() or Dask's .compute()",
        ) from None
    except Exception as error:
        raise Refusal(
            f"the shared input {name} cannot be shared: {error}",
            "return arrays, or objects that pickle, and no open files",
        ) from error
    # Rounded down, so that an array of just the declared size has room for its description.
    size = sum(part.nbytes for part in parts) - len(span.entries)
    if size >> 20 > declared_mib:
        needed_mib = -(-size >> 20)
        raise Refusal(
            f"the shared input {name} takes {_core.format_size(needed_mib)}, "
            f"but declares {_core.format_size(declared_mib)}",
            f'give it memory="{needed_mib}MiB" or more',
        )
    sealed.write(descriptor, parts)


def _describe_call(loader: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 60

    def show(value: object) -> str:
        return brief.repr(os.fspath(value) if isinstance(value, os.PathLike) else value)

    shown = [*map(show, args), *(f"{key}={show(value)}" for key, value in keywords.items())]
    name = getattr(loader, "__name__", type(loader).__name__)
    return " ".join(f"{name}({', '.join(shown)})".split())


def _forget_lock() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)  # another thread may have been loading
