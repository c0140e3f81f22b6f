"""Comparing variables in two NetCDF files by their L1, L2 and L-infinity norms."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

_BLOCK = 2**20  # values read at a time
_TIME = "Time"
_NUMBERS = frozenset("iubfc")  # NumPy's kinds


class Norms(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    linf: float = 0.0


Limits = tuple[float | None, float | None, float | None]
Summary = dict[str, dict[str, float | str]]  # each variable's largest norms; as text if not finite


def compare_variables(
    component: Any,
    variables: Iterable[str],
    filename1: str | os.PathLike[str],
    filename2: str | os.PathLike[str],
    logger: logging.Logger | None = None,
    config: Any = None,
    l1_norm: float | None = 0.0,
    l2_norm: float | None = 0.0,
    linf_norm: float | None = 0.0,
    quiet: bool = True,
    ds1: Any = None,
    ds2: Any = None,
) -> bool:
    """Return whether the norms of each variable's difference are within limits at every `Time`.

    A limit of None turns its norm off. Datasets given as `ds1` and `ds2` stand in for the files.
    """
    comparison = _Comparison(component, config, logger, (l1_norm, l2_norm, linf_norm), quiet)
    return comparison.of_files(variables, (filename1, filename2), (ds1, ds2))


def compare_with_baseline(step: Any, baseline_dir: str) -> bool:
    """Leaves each variable's largest norms with the step, for its verdict."""
    comparison = _Comparison(step.component, step.config, step.logger, (0.0, 0.0, 0.0), quiet=True)
    passed = True
    for name, variables in step.validate_vars.items():
        path = os.path.normpath(step.work_path(name))
        if not path.startswith(f"{step.base_work_dir}/"):
            step.logger.error("%s is outside the work directory, so it has no baseline", path)
            passed = False
            continue
        theirs = os.path.normpath(os.path.join(baseline_dir, os.path.relpath(path, step.work_dir)))
        passed &= comparison.of_files(variables, (path, theirs), (None, None))
    vars(step)["_baseline_diffs"] = comparison.summary()
    return passed


def differences(
    variables: Iterable[str], files: tuple[Any, Any], datasets: tuple[Any, Any]
) -> Summary:
    """Silently, and only of the variables that can be compared. A dataset may be None."""
    comparison = _Comparison(None, None, None, (None, None, None), quiet=True)
    comparison.say = lambda _: None
    comparison.of_files(variables, files, datasets)
    return comparison.summary()


def _strict(value: float) -> float | str:
    return value if math.isfinite(value) else "NaN" if math.isnan(value) else "Infinity"


def _larger(one: float, other: float) -> float:
    return one if math.isnan(one) or one > other else other


def _is_wide(dtype: Any) -> bool:
    return bool(dtype.kind in "iu" and dtype.itemsize == 8)


class _Values(NamedTuple):
    """A variable, and the integers in its file if its own values are those rounded."""

    variable: Any
    stored: Any

    def at(self, indices: dict[str, int]) -> _Values:
        return _Values(*(None if each is None else each.isel(indices) for each in self))

    def read(self, block: tuple[slice, ...]) -> Any:
        """A flat array in which nothing is rounded, and text is the same however it was stored.

        A long double holds every 64-bit integer and every double, on each processor with Linux.
        """
        import numpy as np

        values = np.ravel(self.variable[block].values)
        if values.dtype.kind in "SUTO":
            return np.frompyfunc(_decoded, 1, 1)(values.astype(object))
        if self.stored is None:
            return values.astype(np.longdouble) if _is_wide(values.dtype) else values
        integers = np.ravel(self.stored[block].values)
        rounded, exact = integers.astype(float), integers.astype(np.longdouble)
        # A value that has been changed since it was read stays as it is.
        unchanged = rounded == values
        for name in ("_FillValue", "missing_value"):
            for fill in np.ravel(self.stored.attrs.get(name, ())):
                unchanged |= np.isnan(values) & (rounded == float(fill))
                exact[integers == fill] = np.nan
        return np.where(unchanged, exact, values)


def _decoded(value: object) -> object:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


class _Comparison:
    def __init__(
        self,
        component: Any,
        config: Any,
        logger: logging.Logger | None,
        limits: Limits,
        quiet: bool,
    ) -> None:
        self.component = component
        self.config = config
        self.say: Callable[[str], None] = logger.info if logger else print
        self.limits = limits
        self.quiet = quiet
        self.largest: dict[str, Norms] = {}

    def of_files(
        self, variables: Iterable[str], files: tuple[Any, Any], given: tuple[Any, Any]
    ) -> bool:
        with contextlib.ExitStack() as stack:
            datasets = []
            for file, dataset in zip(files, given, strict=True):
                try:
                    datasets.append(
                        stack.enter_context(self.open(file)) if dataset is None else dataset
                    )
                except (OSError, ValueError) as error:
                    problem = f"cannot be read: {error}" if os.path.exists(file) else "is missing"
                    self.say(f"FAIL {file} {problem}")
                    return False
            passed = True
            for name in [variables] if isinstance(variables, str) else variables:
                missing = [
                    f for f, ds in zip(files, datasets, strict=True) if name not in ds.variables
                ]
                if missing:
                    self.say(f"{name} is missing from {missing[0]}")
                same = not missing and self.of_variable(
                    name,
                    *(
                        _Values(ds[name].variable, self.stored(ds[name], file, stack))
                        for ds, file in zip(datasets, files, strict=True)
                    ),
                )
                self.say(f"  {'PASS' if same else 'FAIL'} {files[0]}\n       {files[1]}")
                passed &= same
            return passed

    def summary(self) -> Summary:
        return {
            name: {kind: _strict(value) for kind, value in norms._asdict().items()}
            for name, norms in self.largest.items()
        }

    def open(self, file: Any, **keywords: Any) -> Any:
        opener = type(self.component).open_model_dataset if self.component else None
        if opener and not opener.__module__.startswith("watchbill."):  # the user has overridden it
            own = self.component.open_model_dataset
            parameters = inspect.signature(own).parameters.values()
            if not keywords or any(each.kind is each.VAR_KEYWORD for each in parameters):
                return own(file, self.config, **keywords)
        import xarray

        return xarray.open_dataset(
            file, decode_times=False, decode_timedelta=False, cache=False, **keywords
        )

    def stored(self, array: Any, file: Any, stack: contextlib.ExitStack) -> Any:
        """The file's own 64-bit integers, if xarray has rounded them to floats to mask some."""
        import numpy as np

        was_wide = _is_wide(np.dtype(array.encoding.get("dtype", float)))
        if not (was_wide and array.dtype.kind == "f" and file and os.path.exists(file)):
            return None
        stored = stack.enter_context(self.open(file, mask_and_scale=False)).variables.get(
            array.name
        )
        fits = stored is not None and stored.sizes == array.sizes and _is_wide(stored.dtype)
        return stored.transpose(*array.dims) if fits else None

    def of_variable(self, name: str, *sides: _Values) -> bool:
        ours, theirs = (side.variable for side in sides)
        if (ours.dims, ours.shape) != (theirs.dims, theirs.shape):
            self.say(f"{name} has the dimensions {dict(ours.sizes)} against {dict(theirs.sizes)}")
            return False
        times = range(ours.sizes[_TIME]) if _TIME in ours.dims else None
        if times is None:
            self.say(name)
        else:
            listed = ", ".join(map(str, times)) if len(times) <= 20 else f"0 to {len(times) - 1}"
            self.say(f"{name:<20} Time index: {listed}")
        # Two strings or dates are equal or not, so no limit can excuse a difference.
        are_numbers = {ours.dtype.kind, theirs.dtype.kind} <= _NUMBERS
        limits = self.limits if are_numbers else (0.0, 0.0, 0.0)
        passed = True
        for time in [None] if times is None else times:
            at = {} if time is None else {_TIME: time}
            norms = _norms(*(side.at(at) for side in sides))
            self.largest[name] = Norms(*map(_larger, norms, self.largest.get(name, Norms())))
            pairs = zip(norms, limits, strict=True)
            within = all(limit is None or norm <= limit for norm, limit in pairs)
            if not (within and self.quiet):
                figures = "  ".join(
                    f"{kind}: {value:.14e}" for kind, value in norms._asdict().items()
                )
                self.say(f"{'' if time is None else f'{time}: '} {figures}")
            passed &= within
        return passed


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Slabs of about `_BLOCK` values that cover an array, in the order in which it is stored."""
    steps: list[int] = []
    room = _BLOCK
    for size in reversed(shape):
        steps.insert(0, max(1, min(size, room)))
        room //= steps[0]
    spans = (
        [slice(start, start + step) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=True)
    )
    return itertools.product(*spans)


def _norms(ours: _Values, theirs: _Values) -> Norms:
    import numpy as np

    l1 = l2 = linf = 0.0
    with np.errstate(all="ignore"):
        for block in _blocks(ours.variable.shape):
            gaps = _gaps(ours.read(block), theirs.read(block))
            if gaps.size:
                largest = float(gaps.max())
                l1 += float(gaps.sum())
                # Scaled, since the square of a tiny difference is zero.
                scalable = 0 < largest < math.inf
                length = largest * float(np.linalg.norm(gaps / largest)) if scalable else largest
                l2 = math.hypot(l2, length)
                linf = _larger(linf, largest)
    return Norms(l1, math.nan if math.isnan(linf) else l2, linf)


def _gaps(ours: Any, theirs: Any) -> Any:
    """The absolute differences where two arrays differ. NaN matches NaN, and nothing else."""
    import numpy as np

    are_numbers = {ours.dtype.kind, theirs.dtype.kind} <= _NUMBERS
    if not are_numbers and ours.dtype.kind != theirs.dtype.kind:
        ours, theirs = ours.astype(object), theirs.astype(object)
    differ = (ours != theirs) & ~((ours != ours) & (theirs != theirs))
    ours, theirs = ours[differ], theirs[differ]
    if not are_numbers:
        return np.ones(ours.size)
    return np.abs(np.subtract(ours, theirs, dtype=np.result_type(ours, theirs, float))).astype(
        float
    )
