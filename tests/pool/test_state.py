"""A piece sees its caller's state as it was at the submit, and so gives a plain call's answer."""

import contextlib
import decimal
import functools
import importlib
import logging
import os
import sys
import textwrap
import threading
import warnings
from unittest import mock

import pytest
from pool.hosts import on_every_pool
from pool.pieces import lines, meet, occupy, release

import watchbill as wb

LIBRARY = """
import dataclasses, functools, logging, threading, types
import numpy as np

SCALE = 1
TABLE = {"offsets": [0]}
WEIGHTS = np.zeros(3)
SETTINGS = types.SimpleNamespace(unit="m")
LOCK = threading.Lock()
MISSING = object()
HANDLE = None
_opened = None
logger = logging.getLogger(__name__)
logger.setLevel(logging.ERROR)

class Model:
    step = 1
    def __init__(self): self.factor = 1
    def run(self): return self.step * helper() * DEFAULT.factor
    @property
    def later(self): return globals().get("LATER")

DEFAULT = Model()

def helper(): return SCALE
def with_default(options={"a": 1}): return dict(options)

@functools.lru_cache(0)
def wrapped(): return SCALE

def everything(_=None, missing=MISSING):
    with LOCK:
        return (helper(), TABLE, WEIGHTS.sum(), SETTINGS.unit, missing is MISSING, DEFAULT.run(),
                with_default(), wrapped(), DEFAULT.later)

def uses_handle(really): return HANDLE is None if really else 0

def opens_once():
    global _opened
    if _opened is None:
        _opened = threading.Lock()
    return type(_opened).__name__

def logs(): logger.debug("detail")
"""


def new_module(place, source=LIBRARY):
    """It is on the path only while it is imported, and has a name that no worker has met."""
    name = f"library_{os.urandom(6).hex()}"
    (place.directory / f"{name}.py").write_text(textwrap.dedent(source))
    with mock.patch.object(sys, "path", [str(place.directory), *sys.path]):
        return importlib.import_module(name)


def agrees(pool, function, *args):
    """With a plain call, by each way of submitting."""
    expected = function(*args)
    assert pool.submit(function, *args).result() == expected
    assert list(pool.map(lambda _: function(*args), range(8))) == [expected] * 8
    assert pool.options(fresh=True).submit(function, *args).result() == expected
    return expected


@on_every_pool(own=True)
def test_each_kind_of_change_to_a_module_is_seen(pool, place):
    library = new_module(place)
    library.SCALE = 2
    answers = [repr(agrees(pool, library.everything))]
    for change in (
        lambda: setattr(library, "SCALE", 3),
        lambda: library.TABLE["offsets"].append(1),
        lambda: library.TABLE.update(more=1),
        lambda: library.WEIGHTS.put(1, 5),
        lambda: setattr(library, "WEIGHTS", library.np.ma.masked_less([1, 2, 7], 2)),
        lambda: library.WEIGHTS.put(1, 9),
        lambda: setattr(library.SETTINGS, "unit", "km"),
        lambda: setattr(library.Model, "step", 5),
        lambda: setattr(library.DEFAULT, "factor", 7),
        lambda: library.with_default.__defaults__[0].update(a=2),
        lambda: setattr(library, "LATER", 1),
        lambda: delattr(library, "LATER"),
        lambda: setattr(library, "helper", lambda: 100),
    ):
        change()
        assert pool.submit(library.everything).result() == library.everything()
        answers.append(repr(library.everything()))
        assert answers[-1] != answers[-2]
    with mock.patch.object(library.Model, "run", lambda self: "patched"):
        assert "patched" in agrees(pool, library.everything)
    assert "patched" not in agrees(pool, library.everything)


@on_every_pool()
def test_code_that_is_only_passed_or_imported_inside_is_followed(pool, place):
    passed, item, method, inside = (new_module(place) for _ in range(4))
    passed.SCALE = item.SCALE = method.SCALE = inside.SCALE = 2
    assert pool.submit(lambda call: call(), passed.wrapped).result() == 2
    assert list(pool.map(lambda call: call(), [int] * 3000 + [item.helper]))[-1] == 2
    assert pool.submit(lambda model: model.run(), method.Model()).result() == 2
    outer = new_module(place, f"def f():\n from {inside.__name__} import SCALE\n return SCALE")
    assert pool.submit(outer.f).result() == 2


@on_every_pool()
def test_pieces_that_wait_keep_the_state_of_their_submit(pool, place):
    library = new_module(place)
    occupy(pool, place.directory)
    futures = []
    for library.SCALE in range(200):
        futures.append(pool.submit(library.helper))
    items = pool.map(lambda _: library.helper(), range(50), buffersize=2)
    library.SCALE = -1
    release(place.directory)
    assert [future.result() for future in futures] == list(range(200))
    assert set(items) == {199}


@on_every_pool("threaded")
def test_threads_of_a_worker_never_mix_two_states(pool, place):
    import numpy as np

    library = new_module(
        place, "import time\nX = 0\ndef f(): x = X; time.sleep(0.002); return x, X"
    )
    futures = [pool.submit(library.f) for library.X in [1, 1, 2, 2, 3, 4, 4] * 5]
    assert [future.result() for future in futures] == [(x, x) for x in [1, 1, 2, 2, 3, 4, 4] * 5]
    with np.errstate(divide="raise"):
        seen = pool.map(lambda _: meet(place.directory, 2) and np.geterr()["divide"], range(2))
    assert list(seen) == ["raise"] * 2


@on_every_pool()
def test_a_variable_that_cannot_be_sent_is_named_by_the_piece_that_uses_it(pool, place):
    library = new_module(place)
    library.HANDLE = threading.Lock()
    assert pool.submit(library.uses_handle, False).result() == 0
    with pytest.raises(wb.Refusal, match=rf"{library.__name__}\.HANDLE.*cannot pickle"):
        pool.submit(library.uses_handle, True).result()
    library.HANDLE = None
    assert pool.submit(library.uses_handle, True).result()
    assert library.opens_once() == pool.submit(library.opens_once).result()


@on_every_pool()
def test_a_reloaded_module_is_reloaded_in_the_workers(pool, place):
    library = new_module(place, "def f(_): return 1")
    assert set(pool.map(library.f, range(50))) == {1}
    (place.directory / f"{library.__name__}.py").write_text("def f(_): return 222")
    with mock.patch.object(sys, "path", [str(place.directory), *sys.path]):
        importlib.reload(library)
    assert set(pool.map(library.f, range(50))) == {222}


def test_a_large_variable_is_sent_only_if_the_workers_lack_it(output, tmp_path):
    (tmp_path / "mesh.py").write_text(
        "import numpy\nAREA = numpy.ones(1 << 20)\nDEPTH = None\n"
        "def area(): return AREA.sum()\ndef depth(): return DEPTH.sum()"
    )
    assert output("""
        import mesh
        mesh.DEPTH = mesh.AREA * 2
        with Pool(1) as pool:
            for function in (mesh.area, mesh.depth, mesh.depth):
                print(pool.submit(function).result() == function(), pool.cost.bytes_moved >> 20)
    """) == ["True 0", "True 8", "True 8"]


def test_an_installed_librarys_public_settings_are_seen(output, tmp_path):
    (library := tmp_path / "site-packages" / "writer").mkdir(parents=True)
    (library / "__init__.py").write_text("from writer.io import write")
    (library / "io.py").write_text(
        "default_format = 'classic'\n_pid = None\ndef write(): return default_format, _pid"
    )
    assert output(f"""
        sys.path.append({str(library.parent)!r})
        import writer
        writer.io.default_format, writer.io._pid = "netcdf4", os.getpid()
        with Pool(1) as pool:
            print(*pool.submit(lambda: writer.write()).result())
    """) == ["netcdf4 None"]


def test_the_callers_own_copy_of_a_module_wins_over_one_that_was_preloaded(output, tmp_path):
    (tmp_path / "colorsys.py").write_text("def whose(): return 'the caller'")
    assert output("""
        import colorsys
        with Pool(1, preload="colorsys") as pool:
            print(pool.submit(colorsys.whose).result())
    """) == ["the caller"]


def settings():
    import dask
    import matplotlib
    import numpy as np
    import pandas as pd
    import xarray as xr

    return [
        *(os.getcwd(), os.environ.get("CASE_NAME"), "HOME" in os.environ, sys.argv[:]),
        *(sys.path[0], sys.getrecursionlimit(), decimal.getcontext().prec),
        *(np.geterr(), str(np.array([1 / 3])), xr.get_options()["keep_attrs"]),
        *(pd.get_option("display.precision"), matplotlib.rcParams["font.size"]),
        *(dask.config.get("array.chunk-size"), dask.config.get("our.own", None)),
    ]


@contextlib.contextmanager
def recursion_limit(limit):
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    yield
    sys.setrecursionlimit(before)


@on_every_pool("single", own=True)
def test_each_setting_is_seen_for_as_long_as_it_is_in_force(pool, place):
    import dask
    import matplotlib
    import numpy as np
    import pandas as pd
    import xarray as xr

    before = settings()
    for change in (
        lambda: contextlib.chdir(place.directory),
        lambda: mock.patch.dict(os.environ, CASE_NAME="historical"),
        lambda: mock.patch.object(sys, "argv", ["analysis.py", "1850"]),
        lambda: mock.patch.object(sys, "path", ["/nowhere", *sys.path]),
        lambda: recursion_limit(4321),
        lambda: decimal.localcontext(prec=5),
        lambda: np.errstate(divide="raise"),
        lambda: np.printoptions(precision=2),
        lambda: xr.set_options(keep_attrs=False),
        lambda: pd.option_context("display.precision", 2),
        lambda: matplotlib.rc_context({"font.size": 33}),
        lambda: dask.config.set({"array.chunk-size": "7MiB", "our.own": 1}),
    ):
        with change():
            assert settings() != before and settings() == pool.submit(settings).result()
        assert pool.submit(settings).result() == before


@on_every_pool()
def test_warning_filters_apply_to_pieces_but_not_to_their_imports(pool, place):
    library = new_module(place, "class Odd(UserWarning): pass")
    (place.directory / "noisy.py").write_text("import warnings; warnings.warn('as it is imported')")
    name = library.__name__

    def warn():
        warnings.warn("odd", importlib.import_module(name).Odd, stacklevel=1)

    with (
        warnings.catch_warnings(),
        mock.patch.object(sys, "path", [*sys.path, str(place.directory)]),
    ):
        warnings.simplefilter("error", library.Odd)
        assert type(pool.submit(warn).exception()) is library.Odd
        warnings.simplefilter("error")
        assert pool.submit(lambda: bool(__import__("noisy"))).result()
    assert pool.submit(warn).exception() is None


@on_every_pool(own=True)
def test_logging_is_set_up_as_the_callers_is(pool, place):
    library, file = new_module(place), place.directory / "own.log"
    handlers = [logging.StreamHandler(sys.stdout), logging.FileHandler(file)]
    logging.basicConfig(format="<%(levelname)s> %(message)s", handlers=handlers, force=True)
    library.logger.setLevel(logging.DEBUG)
    pool.options(name="loud").submit(library.logs).result()
    library.logger.setLevel(logging.INFO)
    list(pool.options(name="quiet").map(lambda _: library.logs(), range(20)))
    assert [line for line in lines(place.log) if "detail" in line] == ["[loud] <DEBUG> detail"]
    assert lines(file) == ["<DEBUG> detail"]


@on_every_pool()
def test_each_piece_finds_its_function_as_it_was_submitted(pool):
    import numpy as np

    def count(seen, _):
        seen.append(0)
        return len(seen)

    def add_one(array, _):
        array[0] += 1
        return array[0]

    class Counter:
        calls = 0

        def __call__(self, _):
            self.calls += 1
            return self.calls

    def on_class(_):
        Counter.calls += 1
        return Counter.calls

    total = 0

    def closure(_):
        nonlocal total
        total += 1
        return total

    arrays = np.zeros(3), np.zeros(1000), np.zeros(1 << 20), np.ma.zeros(3)
    bound = [functools.partial(count, []), *(functools.partial(add_one, each) for each in arrays)]
    for function in (*bound, Counter(), on_class, closure):
        assert set(pool.map(function, range(300))) == {1}
        assert {future.result() for future in [pool.submit(function, 0) for _ in range(30)]} == {1}


@on_every_pool()
def test_nothing_that_comes_back_alters_the_callers_classes(pool):
    made = []

    class Base:
        def __init_subclass__(cls):
            made.append(cls)

    class Model(Base, Exception):
        year = 1850

        def method(self):
            return made

    def spoil(raising):
        Model.year = 2000
        if raising:
            raise Model
        return Model()

    method = Model.method
    for view in (pool, pool.options(fresh=True)):
        assert type(view.submit(spoil, False).result()) is Model
        assert type(view.submit(spoil, True).exception()) is Model
    assert (Model.year, Model.method, made) == (1850, method, [Model])


def test_a_piece_with_outputs_runs_again_when_a_variable_that_it_uses_is_changed(output, tmp_path):
    (tmp_path / "years.py").write_text(
        "YEAR = 0\ndef write():\n    with open('out', 'w') as file: file.write(str(YEAR))"
    )
    source = """
        import years
        with Pool(1) as pool:
            for years.YEAR in {}:
                pool.options(outputs="out", name="w").submit(years.write).result()
                print(open("out").read(), flush=True)
    """
    said = output(source.format([0, 1850])) + output(source.format([1850, 0]))
    assert [line for line in said if line.isdigit()] == ["0", "1850", "1850", "0"]
    assert sum("skipped" in line for line in said) == 1


def test_an_import_in_a_piece_leaves_the_logging_that_the_piece_set_up(output, tmp_path):
    (tmp_path / "late.py").write_text("import logging\nlogging.getLogger('late').setLevel(10)")
    script = """
        import importlib, late, logging

        def piece():
            logging.root.setLevel(20)
            importlib.import_module("late")
            return logging.root.level, logging.getLogger("late").level

        logging.getLogger("late").setLevel(40)
        with Pool(1) as pool:
            print(*pool.submit(piece).result())
    """
    assert output(script) == ["20 40"]
