"""An exception of any shape comes back as it was raised."""

import dataclasses
import io
import json
import subprocess
import threading
import traceback
import urllib.error

import numpy as np
import pytest
from pool.hosts import on_every_pool


class Extra(Exception):
    def __init__(self, path, axis):
        super().__init__(f"{path} has no axis {axis}")
        self.axis = axis


class KeywordOnly(OSError):
    def __init__(self, *, axis):
        super().__init__(2, f"no axis {axis}", "mesh.nc")


class Slotted(Exception):
    __slots__ = ("axis", "unset")

    def __init__(self, axis):
        super().__init__("no such axis")
        self.axis = axis


class OwnNew(OSError, KeyError):
    def __new__(cls, month, year):
        return super().__new__(cls, f"{year}-{month}")


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    month: int


class Several(ExceptionGroup):
    def __new__(cls, errors, code):
        self = super().__new__(cls, f"code {code}", errors)
        self.code = code
        return self


def circular():
    error = ValueError("in a circle")
    error.itself = error
    return error


def made_by(action):
    def make():
        with pytest.raises(Exception) as caught:
            action()
        return caught.value

    return make


SHAPES = [
    lambda: Extra("mesh.nc", 3),
    lambda: KeywordOnly(axis=3),
    lambda: Slotted(3),
    lambda: OwnNew(3, 1850),
    lambda: Frozen(3),
    lambda: Several([Extra("mesh.nc", 3), KeyError(1)], 4),
    lambda: np.exceptions.AxisError(3, 1),
    lambda: subprocess.CalledProcessError(2, ["ncks"], output="text"),
    lambda: urllib.error.HTTPError("data.nc", 404, "gone", {}, io.BytesIO()),
    lambda: OSError(2, "gone", "a.nc", None, "b.nc"),
    lambda: StopIteration(4),
    circular,
    made_by(lambda: json.loads("{")),
    made_by(lambda: b"\xff".decode()),
    made_by(lambda: compile("1 +", "file.py", "exec")),
    made_by(lambda: __import__("no_such_module")),
    made_by(lambda: threading.Lock().missing),
    made_by(lambda: np.ones(2) + "text"),
]
FIELDS = ("axis", "unset", "month", "code", "errno", "filename", "value", "lineno", "output")


def facts(error):
    shown = repr(getattr(error, "exceptions", None))
    return type(error), str(error), shown, [getattr(error, name, "unset") for name in FIELDS]


@on_every_pool()
def test_each_shape_keeps_its_type_message_and_fields(pool):
    def fail(make):
        raise make()

    for make in SHAPES:
        assert facts(pool.submit(fail, make).exception()) == facts(make())
    error = pool.submit(fail, circular).exception()
    assert error.itself is error


@on_every_pool()
def test_what_cannot_be_pickled_in_an_exception_is_left_as_its_text(pool):
    def fail():
        error = ValueError("holding", threading.Lock())
        error.lock, error.month = threading.Lock(), 3
        raise error

    error = pool.submit(fail).exception()
    assert type(error) is ValueError and error.month == 3 and "_thread.lock" in repr(error.lock)
    assert "('holding', <unlocked _thread.lock" in str(error)
    assert "in fail" in "".join(traceback.format_exception(error))


@on_every_pool()
def test_an_exception_whose_class_the_driver_cannot_load_comes_back_as_text(pool, place):
    def fail():
        import importlib.util
        import sys

        spec = importlib.util.spec_from_file_location("hidden", place.directory / "hidden.py")
        spec.loader.exec_module(
            sys.modules.setdefault("hidden", importlib.util.module_from_spec(spec))
        )
        raise sys.modules["hidden"].Hidden("from afar")

    (place.directory / "hidden.py").write_text("class Hidden(Exception): pass")
    with pytest.raises(RuntimeError, match=r"(?s)Hidden: from afar.*in fail"):
        pool.submit(fail).result()
