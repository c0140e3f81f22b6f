"""The driver's side: keeps a pickled copy of its state, and knows when that is out of date."""

from __future__ import annotations

import functools
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from watchbill import _core
from watchbill.pool import failures, pickling
from watchbill.pool.state import reach
from watchbill.pool.state.settings import settings_by_module
from watchbill.pool.state.variables import ABSENT, Value, Variable, digest_of
from watchbill.pool.witness import Walk

SETTINGS = "<settings>"  # the name of the entry that holds a module's settings
INITIALIZER = Variable("", "<initializer>")

# Before a value this large is sent, it is worth asking whether the workers have it already.
_SMALLEST_ASKED_ABOUT = 1 << 20

Entries = dict[Variable, _core.Held]


class _Watch(NamedTuple):
    witness: _core.Witness
    signature: object  # equal for two values that need not be told apart


class Capture:
    """`environment` is the one that the workers were started with.

    `digest_in_a_new_worker` is given a variable as "module:name".
    """

    def __init__(
        self,
        exchange: _core.Exchange,
        environment: Mapping[str, str],
        shared: Collection[str],
        digest_in_a_new_worker: Callable[[str], str | None],
    ) -> None:
        sender = pickling.Sender(self._meet, shared)
        self.dump, self.dumps = sender.dump, sender.dumps
        self._exchange = exchange
        self._digest_in_a_new_worker = digest_in_a_new_worker
        self._settings = settings_by_module(environment)
        self._reach = reach.Reach()
        self._lock = threading.RLock()
        self._watches: dict[Variable, _Watch] = {}
        self._entries: Entries = {}
        self._witness = _core.Witness()  # of all of them
        self._witness.broken = True
        self._specs: list[object] = []
        self._state: _core.Held | None = None
        self._contents: object = None  # what that was made from
        exchange.dump, exchange.refresh = self.dump, self.refresh

    def set_initializer(self, function: Callable[..., object], args: tuple[Any, ...]) -> None:
        pickled, buffers = self.dump((function, args))
        self._entries[INITIALIZER] = self._hold(Value(None, b"".join(pickled), buffers))

    def _meet(self, value: Any) -> None:
        if (key := reach.key_of(value)) is not None and key not in self._reach.met:
            with self._lock:
                self._witness.broken = True
                self._reach.meet(value)

    def refresh(self) -> _core.Held:
        """The state as it is now."""
        with self._lock:
            if self._state is not None and self._witness.holds():
                return self._state
            # Ctrl-C may come at any point, so nothing is crossed off until it has been done.
            stale = (each for each, watch in self._watches.items() if not watch.witness.holds())
            loaded = (Variable(name, SETTINGS) for name in self._settings if name in sys.modules)
            for variable in [*stale, *(each for each in loaded if each not in self._watches)]:
                self._read(variable)
            while unread := self._reach.variables() - self._watches.keys():
                for variable in sorted(unread):
                    self._read(variable)
            witness = _core.Witness()
            self._notice_reloads(witness)
            for watch in self._watches.values():
                witness.include(watch.witness)
            contents = dict(self._entries), len(self._reach.modules)
            if self._state is None or contents != self._contents:
                self._state, self._contents = self.hold(self._entries), contents
            self._witness = witness
            self._exchange.set_state(self._state, witness)
            return self._state

    def _notice_reloads(self, witness: _core.Witness) -> None:
        """The settings of `sys` say which modules were reloaded, but do not watch them all."""
        modules = [vars(module) for module in self._reach.modules.values()]
        for variables in modules:
            witness.watch_item(variables, "__spec__")
            witness.watch_result(variables.__len__)  # or it could gain a variable unseen
        specs = [variables.get("__spec__") for variables in modules]
        if [*map(id, specs)] != [*map(id, self._specs)]:
            self._read(Variable("sys", SETTINGS))
            self._specs = specs

    def pin(self) -> Callable[[], _core.Held]:
        """For a map, all of whose items see the state as it is now, though they may reach more."""
        with self._lock:
            held = self.refresh()
            met, entries, known = len(self._reach.met), dict(self._entries), set(self._watches)

        def state() -> _core.Held:
            nonlocal met, held
            with self._lock:
                if met != len(self._reach.met):
                    self.refresh()
                    entries.update({k: v for k, v in self._entries.items() if k not in known})
                    known.update(self._watches)
                    met, held = len(self._reach.met), self.hold(entries)
                return held

        return state

    def hold(self, entries: Entries) -> _core.Held:
        index = {variable: held.id for variable, held in entries.items()}
        modules = [name for name, each in self._reach.modules.items() if reach.is_users(each)]
        return self._exchange.hold(pickle.dumps((index, modules)), list(entries.values()))

    def _hold(self, value: Value) -> _core.Held:
        return self._exchange.hold(pickle.dumps(value, pickling.PROTOCOL), [])

    def _read(self, variable: Variable) -> None:
        witness = _core.Witness()
        if variable.name == SETTINGS:
            signature = self._update(variable, self._settings[variable.module].read(witness))
        else:
            variable.watch(witness)
            if reach.is_definition(variable, value := variable.get()):
                self._reach.meet(value)
                self._entries.pop(variable, None)
                signature = None
            else:
                signature = self._update(variable, value)
                if (inside := Walk(value).witness).broken:
                    witness.watch_result(functools.partial(self._signature, value))
                else:
                    witness.include(inside)
        self._watches[variable] = _Watch(witness, signature)

    def _update(self, variable: Variable, value: object) -> object:
        """Makes the value the variable's entry, if it has changed, and returns its signature."""
        sendable, signature = self._pickled(value)
        earlier = self._watches.get(variable)
        if earlier is not None and earlier.signature == signature:
            return signature
        if earlier is None and variable.name != SETTINGS:
            sendable = sendable._replace(digest=digest_of(value, self._reach.meet))
            if self._workers_have(variable, sendable):
                return signature
        if sendable.trouble and variable in self._reach.assigned:
            self._entries.pop(variable, None)  # as with a connection that is opened on first use
        else:
            self._entries[variable] = self._hold(sendable)
        return signature

    def _pickled(self, value: object) -> tuple[Value, object]:
        if value is ABSENT:
            return Value(None, None, []), ABSENT
        try:
            parts, buffers = self.dump(value)
        except Exception as error:
            return Value(None, None, [], failures.summary(error)), digest_of(value)
        pickled = b"".join(parts)
        return Value(None, pickled, buffers), [*map(_core.hash_bytes, (pickled, *buffers))]

    def _signature(self, value: object) -> object:
        return self._pickled(value)[1]

    def _workers_have(self, variable: Variable, value: Value) -> bool:
        size = len(value.pickled or b"") + sum(each.raw().nbytes for each in value.buffers)
        if size < _SMALLEST_ASKED_ABOUT:
            return False
        return self._digest_in_a_new_worker(":".join(variable)) == value.digest
