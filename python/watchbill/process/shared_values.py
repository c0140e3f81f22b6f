"""Loading a shared input into sealed memory, and getting its value in any process."""

from __future__ import annotations

import base64
import os
import threading
from typing import TYPE_CHECKING, Any

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.base.pickling import loads
from watchbill.observing import calls, journal
from watchbill.process import place, sealed, watch

if TYPE_CHECKING:
    from watchbill.base.types import LoaderSpec

# By key: a value, and the journal of its loader if that was observed.
_mapped: dict[str, tuple[Any, bytes | None]] = {}  # from the node's copy
_loaded: dict[str, tuple[Any, bytes | None]] = {}  # by this process, for want of one
_loading = threading.RLock()  # a loader may get another shared input


def value_of(key: str, name: str, recipe: bytes) -> Any:
    descriptor = place.shared.get(key)
    values = _loaded if descriptor is None else _mapped
    with _loading:
        if key not in values:
            values[key] = (
                _load_here(recipe, name) if descriptor is None else sealed.read(descriptor)
            )
        value, seen = values[key]
    # Whoever gets the value has used all that its loader did.
    if seen is None:
        journal.note("unwatched", f"what {name} reads")
    else:
        journal.replay_once(key, seen)
    return value


def forget(key: str) -> None:
    _loaded.pop(key, None)


def _load_here(recipe: bytes, name: str) -> Any:
    # Through sealed memory here too, so that what is refused or read-only is the same anywhere.
    descriptor = _core.memory_file("watchbill-shared")
    try:
        _load(recipe, name, descriptor)
        return sealed.read(descriptor)
    finally:
        os.close(descriptor)


def run_loader(spec: LoaderSpec) -> None:
    if watch.watcher is None:
        journal.start()
        calls.watch()
    recipe = base64.b64decode(spec["recipe"])
    if spec["recipe_file"]:
        with open(spec["recipe_file"], "rb") as file:
            recipe = file.read()
    _load(recipe, spec["name"], spec["descriptor"])


def _load(recipe: bytes, name: str, descriptor: int) -> None:
    if not recipe:
        raise Refusal(
            f"this copy of the shared input {name} was made for a worker, and cannot load it",
            "call get() on the wb.Shared that the pool was given",
        )
    loader, args, keywords, declared_mib = loads(recipe)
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


def _forget_lock() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)  # another thread may have been loading
