"""The settings of Python and of the field's libraries, which a piece gets from its caller."""

from __future__ import annotations

import contextlib
import contextvars
import operator
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from watchbill import _core
from watchbill.observing.snapshot import users_modules
from watchbill.pool.state import logs, warning_filters
from watchbill.process import importing, place

Options = dict[str, Any]


class Settings:
    """Those of one module, which is loaded whenever these methods are called."""

    is_per_thread = False

    def read(self, witness: _core.Witness) -> Options:
        """They stay as they are returned for as long as the witness holds."""
        raise NotImplementedError

    def write(self, options: Options) -> None:
        raise NotImplementedError


def settings_by_module(environment: Mapping[str, str]) -> dict[str, Settings]:
    """`environment` is the one that the workers were started with."""
    return {
        "os": _Surroundings(environment),
        "sys": _Interpreter(),
        "warnings": _Warnings(),
        "logging": _Logging(),
        "multiprocessing": _Multiprocessing(),
        "decimal": _Decimal(),
        "numpy": _NumPy(),
        "pandas": _Pandas(),
        "xarray": _Xarray(),
        "matplotlib": _Matplotlib(),
        "dask": _Dask(),
    }


class _Surroundings(Settings):
    """The working directory, under the name "", and each variable that has been changed."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._first = environment
        self._written: set[str] = set()

    def read(self, witness: _core.Witness) -> Options:
        witness.watch_surroundings()
        now = dict(os.environ)
        names = sorted(now.keys() | self._first.keys())
        options = {name: now.get(name) for name in names if now.get(name) != self._first.get(name)}
        with contextlib.suppress(FileNotFoundError):
            options[""] = os.getcwd()
        return options

    def write(self, options: Options) -> None:
        if "" in options:
            os.chdir(options[""])
        names = options.keys() - {"", *place.own_variables()}
        for name in names | self._written:
            if (value := options.get(name, self._first.get(name))) is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._written = names


class _Interpreter(Settings):
    def __init__(self) -> None:
        self._own_path = list(sys.path)
        self._loads: dict[str, tuple[object, int]] = {}  # each module's latest spec, and its count

    def read(self, witness: _core.Witness) -> Options:
        for name in ("path", "argv"):
            witness.watch_item(vars(sys), name)
            witness.watch_contents(getattr(sys, name))
        witness.watch_contents(sys.modules)
        witness.watch_result(sys.getrecursionlimit)
        files = {}
        for name, module in sorted(users_modules().items()):
            spec, count = self._loads.get(name, (None, 0))
            self._loads[name] = module.__spec__, count + (spec is not module.__spec__)
            files[name] = str(module.__file__), self._loads[name][1]
        return {
            "path": list(sys.path),
            "argv": list(sys.argv),
            "recursion": sys.getrecursionlimit(),
            "files": files,
        }

    def write(self, options: Options) -> None:
        sys.path[:] = dict.fromkeys([*options["path"], *self._own_path])
        sys.argv[:] = options["argv"]
        sys.setrecursionlimit(options["recursion"])
        importing.locate(options["files"])


class _Warnings(Settings):
    def read(self, witness: _core.Witness) -> Options:
        witness.watch_item(vars(warnings), "filters")
        witness.watch_contents(warnings.filters)
        return {"filters": warning_filters.described()}

    def write(self, options: Options) -> None:
        warning_filters.install(options["filters"])


class _Logging(Settings):
    def read(self, witness: _core.Witness) -> Options:
        return logs.described(witness)

    def write(self, options: Options) -> None:
        logs.install(options)


class _Multiprocessing(Settings):
    """The key with which a proxy calls its manager."""

    def read(self, witness: _core.Witness) -> Options:
        return {"key": bytes(sys.modules["multiprocessing"].current_process().authkey)}

    def write(self, options: Options) -> None:
        sys.modules["multiprocessing"].current_process().authkey = options["key"]


class _Decimal(Settings):
    is_per_thread = True

    def read(self, witness: _core.Witness) -> Options:
        context, fields = sys.modules["decimal"].getcontext, operator.attrgetter("prec", "rounding")
        witness.watch_result(map(fields, iter(context, None)).__next__)  # which runs no Python
        return dict(zip(("prec", "rounding"), fields(context()), strict=True))

    def write(self, options: Options) -> None:
        for name, value in options.items():
            setattr(sys.modules["decimal"].getcontext(), name, value)


class _NumPy(Settings):
    is_per_thread = True

    def read(self, witness: _core.Witness) -> Options:
        numpy = sys.modules["numpy"]
        looks = numpy.geterr, numpy.geterrcall, numpy.get_printoptions
        # A recent NumPy keeps them in two context variables, which are far quicker to look at.
        kept = contextvars.Context().run(self._variables_set, numpy)
        for look in [each.get for each in kept] if len(kept) == 2 else looks:
            witness.watch_result(look)
        return dict(zip(("errors", "call", "print"), (look() for look in looks), strict=True))

    @staticmethod
    def _variables_set(numpy: Any) -> list[contextvars.ContextVar[Any]]:
        with numpy.errstate(all="ignore"), numpy.printoptions(precision=1):
            return list(contextvars.copy_context())

    def write(self, options: Options) -> None:
        numpy = sys.modules["numpy"]
        numpy.seterr(**options["errors"])
        numpy.seterrcall(options["call"])
        numpy.set_printoptions(**options["print"])


class _Table(Settings):
    """Settings that a library keeps in a dict, or in dicts within one."""

    left_out: tuple[str, ...] = ()  # they are about the process, so the worker keeps its own
    is_nested = False

    def table(self) -> dict[str, Any]:
        raise NotImplementedError

    def change(self, options: Options) -> None:
        raise NotImplementedError

    def read(self, witness: _core.Witness) -> Options:
        return dict(self._flattened(self.table(), "", witness))

    def _flattened(
        self, table: dict[str, Any], prefix: str, witness: _core.Witness
    ) -> Iterator[tuple[str, Any]]:
        witness.watch_contents(table)
        for name, value in list(dict.items(table)):
            if prefix + name in self.left_out:
                continue
            if self.is_nested and type(value) is dict:
                yield from self._flattened(value, f"{prefix}{name}.", witness)
            else:
                yield prefix + name, value

    def write(self, options: Options) -> None:
        own = self.read(_core.Witness())
        with warnings.catch_warnings(action="ignore"):  # the caller has been told of any
            self.change({k: v for k, v in options.items() if k not in own or own[k] != v})


class _Pandas(_Table):
    is_nested = True
    left_out = ("display.encoding",)

    def table(self) -> Any:
        return sys.modules["pandas"].options.d

    def change(self, options: Options) -> None:
        for name, value in options.items():
            with contextlib.suppress(KeyError):  # it belongs to a part that is not loaded here
                sys.modules["pandas"].set_option(name, value)


class _Xarray(_Table):
    def table(self) -> Any:
        return sys.modules["xarray.core.options"].OPTIONS  # get_options gives a copy

    def change(self, options: Options) -> None:
        sys.modules["xarray"].set_options(**options)


class _Matplotlib(_Table):
    left_out = ("backend", "backend_fallback", "interactive")

    def table(self) -> Any:
        return sys.modules["matplotlib"].rcParams

    def change(self, options: Options) -> None:
        self.table().update(options)


class _Dask(_Table):
    is_nested = True
    left_out = ("scheduler", "pool", "num_workers", "distributed", "temporary-directory")

    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()

    def table(self) -> Any:
        return sys.modules["dask"].config.config

    def write(self, options: Options) -> None:
        self._undo.close()  # or a key that the caller has since removed would stay
        super().write(options)

    def change(self, options: Options) -> None:
        self._undo.enter_context(sys.modules["dask"].config.set(options))
