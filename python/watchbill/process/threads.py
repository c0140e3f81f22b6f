"""Holding each library's threads to the cores that this process was given."""

from __future__ import annotations

import os
import sys
from typing import Any

from watchbill.base.errors import Refusal

# These follow a step's `openmp_threads`. Numba and Dask follow its cores.
_OPENMP_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_NUMBA_VARIABLE = "NUMBA_NUM_THREADS"
_DASK_VARIABLE = "DASK_NUM_WORKERS"
VARIABLES = (*_OPENMP_VARIABLES, _NUMBA_VARIABLE, _DASK_VARIABLE)

_thread_pools: Any = None


def variables(threads: int) -> dict[str, str]:
    return dict.fromkeys(_OPENMP_VARIABLES, str(threads))


def start_with_one() -> None:
    """Before any library is imported. Numba could never be raised above the number it first saw."""
    os.environ.update(dict.fromkeys((*_OPENMP_VARIABLES, _DASK_VARIABLE), "1"))


def find_pools() -> None:
    """Find the BLAS and OpenMP libraries loaded so far, and hold them to one thread."""
    global _thread_pools
    if "numpy" in sys.modules:  # all of ours come with it, and the search is not free
        import threadpoolctl

        _thread_pools = threadpoolctl.ThreadpoolController()
        for pool in _thread_pools.lib_controllers:
            if pool.num_threads != 1:
                pool.set_num_threads(1)


def limit(threads: int, cores: int) -> None:
    if os.environ.get(_OPENMP_VARIABLES[0]) != str(threads):
        os.environ.update(variables(threads))
        if _thread_pools is not None:
            _thread_pools.limit(limits=threads)
    if os.environ.get(_DASK_VARIABLE) != str(cores):
        os.environ[_DASK_VARIABLE] = str(cores)
        if dask := sys.modules.get("dask"):
            dask.config.set(num_workers=cores)
    _limit_numba(cores)


def _limit_numba(cores: int) -> None:
    """Its variable is a ceiling, which must not change once its threads have been started."""
    numba: Any = sys.modules.get("numba")
    if _numba_layer():
        numba.set_num_threads(min(cores, numba.config.NUMBA_NUM_THREADS))
    elif os.environ.get(_NUMBA_VARIABLE) != str(cores):
        os.environ[_NUMBA_VARIABLE] = str(cores)
        if numba:
            numba.config.reload_config()
            numba.np.ufunc.parallel.NUM_THREADS = cores  # a copy that it took as it was imported


def _numba_layer() -> str | None:
    try:
        return str(sys.modules["numba"].threading_layer())
    except (KeyError, ValueError):
        return None


def refuse_started_numba() -> None:
    if layer := _numba_layer():
        raise Refusal(
            f"importing the suite started numba's threading layer ({layer}), which does not "
            "survive a fork; calling a parallel function does that, as does compiling one",
            "call it, or give it its signature, in the step's run() or in the function that the "
            "pool runs",
        )
