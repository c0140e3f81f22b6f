"""Groups: a function with its options, which each worker is sent once."""

from __future__ import annotations

import dataclasses
import functools
import operator
import pickle
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.pool import pickling
from watchbill.pool.failures import noted
from watchbill.pool.options import Options
from watchbill.pool.witness import Walk

if TYPE_CHECKING:
    from watchbill.base.types import GroupSettings, Naming
    from watchbill.pool.driver import Driver

_MOST_GROUPS = 128
_MOST_BYTES = 64 << 20


class Definition(NamedTuple):
    """What a worker is told of a group."""

    function: bytes
    buffers: list[Any]  # which go with the function's pickle
    naming: Naming
    single: bool  # a piece's value is its one argument
    carried: bool  # a piece's first argument is its function
    fresh: bool
    resume: bytes | None  # pickled: the options' outputs, and the driver's `receipts`


@dataclasses.dataclass(slots=True)
class Known:
    """A function that workers hold, and what shows that it has not changed."""

    group: _core.Group
    holds: Callable[[], bool]
    function: object  # itself, and not one that is equal to it


class Groups:
    """The groups of one set of options."""

    def __init__(self, driver: Driver, options: Options) -> None:
        self.known: dict[object, Known] = {}
        self._driver = driver
        self._options = options
        self._carriers: dict[tuple[str, int], _core.Group] = {}
        self._misses: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._bytes = 0

    def __del__(self) -> None:
        self._forget()

    def resolve(self, function: Any, args: tuple[Any, ...]) -> tuple[_core.Group, tuple[Any, ...]]:
        """For a function that is not known: make it so, or else send it among the arguments."""
        is_hashable = _can_hash(function)
        if is_hashable and (stale := self.known.pop(function, None)):
            stale.group.close()
        if len(self.known) + len(self._carriers) >= _MOST_GROUPS or self._bytes > _MOST_BYTES:
            self._forget()
        name, code = _identify(function)
        carrier = self._carriers.get((name, code))
        if carrier is None:
            self._carriers[name, code] = self.define(name, operator.call, carried=True)
        keeps_coming = self._keeps_coming(function)
        walk = Walk(function) if is_hashable and (carrier is None or keeps_coming) else None
        # What is known is kept alive, which only a function that is used again and again is worth.
        if walk and not walk.witness.broken and (keeps_coming or not walk.is_mutable):
            group = self.define(name, function)
            # Walked again, because pickling may have filled in a class's or a function's caches.
            self.known[function] = Known(group, Walk(function).witness.holds, function)
            return group, args
        return carrier or self._carriers[name, code], (function, *args)

    def define(
        self,
        name: str,
        function: object,
        *,
        first_item: int = 0,
        single: bool = False,
        carried: bool = False,
    ) -> _core.Group:
        driver, options = self._driver, self._options
        name = options.name or name
        naming: Naming = {"name": name, "numbered": options.name is None, "first_item": first_item}
        settings = options.settings(naming)
        self._require_room(settings, driver.subject(name))
        driver.tolerant |= bool(options.retries or options.may_fail)
        try:
            pickled, buffers = driver.capture.dump(function)
        except Exception as error:
            noted(error, driver.subject(name), "sending")
            raise
        definition = Definition(
            function=b"".join(pickled),
            buffers=buffers,
            naming=naming,
            single=single,
            carried=carried,
            fresh=options.fresh,
            resume=self._resume_terms() if options.outputs else None,
        )
        sent = pickle.dumps(definition, pickling.PROTOCOL)
        self._bytes += len(sent)
        return driver.exchange.define(sent, settings)

    def _resume_terms(self) -> bytes:
        return self._driver.capture.dumps((self._options.outputs, self._driver.receipts))

    def _require_room(self, settings: GroupSettings, subject: str) -> None:
        nodes = [node["name"] for node in self._driver.terms["nodes"]]
        if (node := settings["node"]) and node not in nodes:
            from watchbill.base.spelling import suggest

            raise Refusal(
                f"{subject} asks for the node '{node}', which is not in this allocation",
                suggest(node, nodes),
            )
        if why := self._driver.exchange.why_too_large(settings):
            raise Refusal(
                f"{subject} {why}",
                "ask for less, or declare more workers, memory or gpus for the pool",
            )

    def _keeps_coming(self, function: object) -> bool:
        """Looking for a witness costs more than pickling once, so it is tried ever less often."""
        if type(function) not in (FunctionType, functools.partial):
            return False
        misses = self._misses[function] = self._misses.get(function, 0) + 1
        return misses in (3, 16) or misses % 128 == 0

    def _forget(self) -> None:
        for group in (
            *(known.group for known in list(self.known.values())),
            *self._carriers.values(),
        ):
            group.close()
        self.known.clear()
        self._carriers.clear()
        self._bytes = 0


def _can_hash(function: object) -> bool:
    try:
        hash(function)
    except TypeError:
        return False
    return True


def name_of(function: object) -> str:
    return _identify(function)[0]


def _identify(function: Any) -> tuple[str, int]:
    """A name for its pieces, and a number that the closures of one definition share."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    code = getattr(function, "__code__", None)
    return name if isinstance(name, str) else type(function).__name__, id(code)
