"""The process-wide settings that a step must leave alone, and how to read each."""

from __future__ import annotations

import enum
import locale
import logging
import resource
import signal
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from watchbill import _core
from watchbill.base.fingerprint import fingerprint

Values = dict[Any, Any]


class Passing(enum.Enum):
    """When a change that is undone again does no harm."""

    NEVER = enum.auto()
    IN_A_WITH = enum.auto()  # by the library's context manager, with no other piece in the process
    ALWAYS = enum.auto()


class Setting(NamedTuple):
    name: str  # with {} where a key goes
    module: str  # it is read only once this has been imported
    read: Callable[[Any], Values]  # given that module
    fix: str
    passing: Passing = Passing.NEVER
    imports_change_it: bool = False
    rule: str = "global_state"
    word: str = ""  # libraries change it as they work, so only a line with this word is at fault


def _rc_params(matplotlib: Any) -> Values:
    shared = dict(dict.items(matplotlib.rcParams))  # beneath any plot_style
    shared.pop("backend", None)  # which Matplotlib settles when it is first asked
    return shared


def _flatten(options: Mapping[str, Any], prefix: str = "") -> Values:
    flat: Values = {}
    for name, value in list(options.items()):
        is_group = isinstance(value, dict)
        flat |= _flatten(value, f"{prefix}{name}.") if is_group else {f"{prefix}{name}": value}
    return flat


def _dask_scheduler(config: Any) -> Values:
    scheduler = config.config.get("scheduler")
    return {} if scheduler == "dask.distributed" else {"scheduler": scheduler}  # pool.dask()'s


def _umask() -> bytes:
    with open("/proc/self/status", "rb", buffering=0) as status:  # umask(2) would have to set it
        return status.read(256).partition(b"Umask:")[2][:6]


def _interpreter(_: Any) -> Values:
    limits = (resource.RLIMIT_AS, resource.RLIMIT_NOFILE, resource.RLIMIT_STACK)
    return {
        "sys.path": tuple(sys.path),
        "the recursion limit": sys.getrecursionlimit(),
        "the locale": locale.setlocale(locale.LC_ALL),
        "the umask": _umask(),
        "the resource limits": tuple(map(resource.getrlimit, limits)),
    }


_SIGNALS = [
    signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "ALRM", "CHLD", "USR1", "PIPE")
]

ENVIRONMENT = Setting(
    "os.environ[{!r}]",
    "os",
    lambda _: _core.environment(),  # the C library's, which os.environ may not match
    "pass the value as an argument, or give a subprocess its own: env={**os.environ, ...}",
    imports_change_it=True,
)

BUILT_IN = [
    ENVIRONMENT,
    Setting(
        "rcParams[{!r}]",
        "matplotlib",
        _rc_params,
        "plot inside `with wb.plot_style({...}):`",
        Passing.IN_A_WITH,
    ),
    Setting(
        "pyplot's {}",
        "matplotlib.pyplot",
        lambda pyplot: {"figures": tuple(pyplot.get_fignums())} if pyplot.get_fignums() else {},
        "make a matplotlib.figure.Figure(), and call its methods",
    ),
    Setting(
        "mpas_tools.io.{}",
        "mpas_tools.io",
        lambda io: {
            name: repr(value) for name, value in vars(io).items() if name[:8] == "default_"
        },
        "write with self.netcdf.write(dataset, path), or pass format= and engine= at each write",
    ),
    Setting(
        "numpy's option {!r}",
        "numpy",
        lambda numpy: {**numpy.geterr(), **numpy.get_printoptions()},
        "use `with np.errstate(...):` or `with np.printoptions(...):`",
        Passing.ALWAYS,  # they belong to the thread
    ),
    Setting(
        "xarray's option {!r}",
        "xarray.core.options",
        lambda options: dict(options.OPTIONS),
        "pass it to the call, as in mean(keep_attrs=True)",
        Passing.IN_A_WITH,
    ),
    Setting(
        "pandas's option {!r}",
        "pandas._config.config",
        lambda config: _flatten(config._global_config),
        "pass it to the call, or use `with pd.option_context(...):`",
        Passing.IN_A_WITH,
        imports_change_it=True,
    ),
    Setting(
        "Dask's option {!r}",
        "dask.config",
        _dask_scheduler,
        "pass it to compute(), or use `with dask.config.set(...):`",
        Passing.IN_A_WITH,
    ),
    Setting(
        "the {}",
        "warnings",
        lambda _: {"warning filters": tuple(warnings.filters)},
        "filter inside `with warnings.catch_warnings():`",
        Passing.ALWAYS,
        word="filter",
    ),
    Setting(
        "the handler of {}",
        "signal",
        lambda _: {number.name: signal.getsignal(number) for number in _SIGNALS},
        "leave signals to watchbill, and declare a timeout= instead of an alarm",
        Passing.ALWAYS,
        imports_change_it=True,
    ),
    Setting(
        "{}",
        "sys",
        _interpreter,
        "set it when your module is imported, or in the job script",
        imports_change_it=True,
    ),
    Setting(
        "the root logger's {}",
        "logging",
        lambda _: {"level": logging.root.level, "handlers": tuple(logging.root.handlers)},
        "use self.logger, or wb.here().logger in a piece",
        imports_change_it=True,
        rule="logging",
    ),
]

registered: dict[str, Setting] = {}
# Names a pickle of the settings that the caller of check_task_parallel_safe had registered.
REGISTERED = "WATCHBILL_CHECK_REGISTERED"


def register_global_state(
    name: str, read: Callable[[], object], fix: str = "pass the value as an argument"
) -> None:
    """Have the check watch one more process-wide value, which `read` returns.

    Call it when your module is imported, or before `check_task_parallel_safe`.
    """
    registered[name] = Setting("{}", "sys", lambda _: {name: fingerprint(read())}, fix)
