"""The worker's side: takes on the state in which the driver submitted a piece.

Nothing is imported for the sake of its entries. Those of a module that is not loaded yet are taken
on if and when a piece imports it.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from typing import Any

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.pool import failures, pickling
from watchbill.pool.state import logs
from watchbill.pool.state.capture import INITIALIZER, SETTINGS
from watchbill.pool.state.settings import Options, settings_by_module
from watchbill.pool.state.variables import ABSENT, Value, Variable, digest_of
from watchbill.pool.witness import Walk
from watchbill.process import importing

_LOGGING = Variable("logging", SETTINGS)


class Adoption:
    def __init__(self, loop: _core.WorkerLoop, threaded: bool) -> None:
        self.modules: list[str] = []  # those of the user's that are within the pieces' reach
        self._loop = loop
        self._threaded = threaded
        self._settings = settings_by_module(dict(os.environ))
        self._changed = threading.Condition()
        self._running = 0
        self._state = 0
        self._wanted: dict[Variable, int] = {}  # the id of each entry's definition
        self._wanted_in: dict[str, list[Variable]] = {}  # by module
        self._taken: dict[Variable, int] = {}
        self._options: dict[str, Options] = {}  # by module, as the driver has them
        self._in_thread = threading.local()
        self._originals: dict[Variable, object] = {}  # of the variables that were replaced
        self._replaced: dict[str, object] | None = None  # worked out when it is asked for
        self._missing: dict[Variable, str] = {}  # with the reason
        self._initializers_options: dict[str, Options] = {}
        self._initializers_error: BaseException | None = None

    def enter(self, state: int) -> None:
        """In a worker with several threads, each call is followed by one to `leave`."""
        with self._changed:
            try:
                if state != self._state:
                    self._switch_to(state)
                if self._threaded:
                    self._give_thread_its_settings()
            finally:
                self._running += self._threaded

    def leave(self) -> None:
        with self._changed:
            self._running -= 1
            self._changed.notify_all()

    def replaced(self) -> dict[str, object]:
        """A digest of each variable that the driver has given another value than its module did."""
        if self._replaced is None:
            digests = (
                (str(variable), digest_of(variable.get()), digest_of(original))
                for variable, original in list(self._originals.items())
            )
            self._replaced = {name: now for name, now, before in digests if now != before}
        return self._replaced

    def explain(self, error: BaseException) -> BaseException:
        """A variable that could not be sent is deleted, so that using it raises."""
        name = error.name if isinstance(error, NameError | AttributeError) else None
        if isinstance(error, ImportError):
            name = str(error).partition("'")[2].partition("'")[0]
        for variable, why in self._missing.items():
            if variable.attribute == name:
                refusal = Refusal(
                    f"the piece uses {variable}, which could not be sent from the caller: {why}",
                    "make it in the piece, or in the pool's initializer",
                )
                refusal.__cause__ = error
                return refusal
        return error

    def _switch_to(self, state: int) -> None:
        wanted, self.modules = pickle.loads(self._loop.definition(state))
        self._changed.wait_for(lambda: not self._running or not self._would_disturb(wanted))
        self._state, self._wanted, self._replaced = 0, wanted, None
        for variable in self._originals.keys() - wanted.keys():
            variable.set(self._originals.pop(variable))
            self._missing.pop(variable, None)
            self._taken.pop(variable, None)
        # The settings come first, since they say where modules are found.
        self._wanted_in = {module: [] for module in self._settings}
        for variable in wanted:
            self._wanted_in.setdefault(variable.module, []).append(variable)
        for module in self._wanted_in:
            importing.after_import(module, self._take_module)
        if INITIALIZER in wanted and INITIALIZER not in self._taken:
            self._initialize()
        self._loop.accept_surroundings()
        if (error := self._initializers_error) is not None:
            why = f"the pool's initializer raised {failures.summary(error)}"
            raise failures.NoWorkerCanStart(why) from error
        self._state = state

    def _would_disturb(self, wanted: dict[Variable, int]) -> bool:
        """An entry that is new cannot matter to the pieces that are running."""
        return any(wanted.get(each, 0) != taken for each, taken in self._taken.items())

    def _take_module(self, module: str) -> None:
        for variable in self._wanted_in.get(module, ()):
            if self._taken.get(variable) != (definition := self._wanted[variable]):
                value: Value = pickle.loads(self._loop.definition(definition))
                if variable.name == SETTINGS:
                    self._take_settings(module, value)
                else:
                    self._take_variable(variable, value)
                self._taken[variable] = definition

    def _take_settings(self, module: str, value: Value) -> None:
        if value.trouble:
            raise Refusal(
                f"the caller's settings of {module} could not be sent: {value.trouble}",
                "make that setting in the piece, or in the pool's initializer",
            )
        self._options[module] = _loaded(value)
        self._apply_settings(module)
        if module == "sys":
            for stale in importing.load_again_where_needed():
                self._forget(stale)
        if module in ("sys", "logging"):
            # A module often sets up its logger as it is imported, which the caller did long ago.
            for name in (*importing.files, *self._options.get("logging", ())):
                importing.around_import(name, self._restoring_logging)

    def _options_for(self, module: str) -> Options:
        return self._options[module] | self._initializers_options.get(module, {})

    def _apply_settings(self, module: str) -> None:
        self._settings[module].write(self._options_for(module))

    @contextlib.contextmanager
    def _restoring_logging(self) -> Iterator[None]:
        """Only for the loggers that change meanwhile: the piece may have set up others itself."""
        before = logs.described(_core.Witness())
        yield
        if _LOGGING in self._taken:
            now = logs.described(_core.Witness())
            changed = [name for name in now if now[name] != before.get(name)]
            logs.restore(self._options_for("logging"), changed)

    def _give_thread_its_settings(self) -> None:
        taken = vars(self._in_thread)
        for module, settings in self._settings.items():
            definition = self._wanted.get(Variable(module, SETTINGS))
            if settings.is_per_thread and definition and taken.get(module) != definition:
                importlib.import_module(module)
                self._apply_settings(module)
                taken[module] = definition

    def _forget(self, module: str) -> None:
        for table in (self._taken, self._originals, self._missing):
            for variable in [each for each in table if each.module == module]:
                del table[variable]

    def _take_variable(self, variable: Variable, value: Value) -> None:
        if variable.owner() is None:
            return
        own = variable.get()
        if variable not in self._taken and value.digest and value.digest == digest_of(own):
            return
        self._originals.setdefault(variable, own)
        self._replaced = None
        self._missing.pop(variable, None)
        trouble = value.trouble
        try:
            variable.set(_loaded(value))
        except Exception as error:
            trouble = failures.summary(error)
            variable.set(ABSENT)
        if trouble:
            self._missing[variable] = trouble

    def _initialize(self) -> None:
        """What it changes is this worker's own from then on, whatever the driver later does."""
        before: dict[str, Options] = {}

        def note_settings(module: str) -> None:
            if INITIALIZER not in self._taken:
                before[module] = self._settings[module].read(_core.Witness())

        try:
            definition = self._loop.definition(self._wanted[INITIALIZER])
            function, args = _loaded(pickle.loads(definition))
            for module in self._settings:
                importing.after_import(module, note_settings)
            _call_initializer(function, args)
        except BaseException as error:
            self._initializers_error = error
        self._taken[INITIALIZER] = self._wanted[INITIALIZER]
        for module, options in before.items():
            now = self._settings[module].read(_core.Witness())
            changed = {
                name: each for name, each in now.items() if each != options.get(name, ABSENT)
            }
            self._initializers_options[module] = changed


def _loaded(value: Value) -> Any:
    return ABSENT if value.pickled is None else pickle.loads(value.pickled, buffers=value.buffers)


def _call_initializer(function: Any, args: tuple[Any, ...]) -> None:
    """Each function of the caller's script comes with its own copy of the script's globals.

    So those that the initializer sets or changes are noted, for all later copies to share.
    """
    inner = function
    while hasattr(inner, "func"):  # a functools.partial
        inner = inner.func
    known: dict[str, Any] = getattr(inner, "__globals__", {})
    is_copy = known is not getattr(sys.modules.get(known.get("__name__", "")), "__dict__", None)
    before = {name: (each, Walk(each).witness) for name, each in known.items() if is_copy}
    function(*args)
    if is_copy and known:
        pickling.initialized[known["__name__"]] = {
            name: each
            for name, each in known.items()
            if not name.startswith("__")
            if name not in before or each is not before[name][0] or not before[name][1].holds()
        }
