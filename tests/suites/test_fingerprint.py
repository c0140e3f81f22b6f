import functools
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import watchbill as wb
from watchbill.base.fingerprint import fingerprint


@dataclass
class Mesh:
    cells: int


def adder(amount):
    return lambda value: value + amount


def test_is_the_same_under_any_hash_seed():
    code = (
        "from watchbill.base.fingerprint import fingerprint as f; import re, datetime;"
        "s = set('abcdefg');"
        "print(f([s, {k: 1 for k in s}, lambda x: x in {'p', 'q', 'r'}, re.compile('a'),"
        " datetime.date(2000, 1, 1)]))"
    )
    runs = [{**os.environ, "PYTHONHASHSEED": seed} for seed in "123"]
    assert len({subprocess.check_output([sys.executable, "-c", code], env=e) for e in runs}) == 1


def test_ignores_which_equal_objects_are_one():
    shared = [1]
    assert fingerprint([shared, shared]) == fingerprint([[1], [1]])


def test_tells_values_apart():
    changed = np.zeros(5000)
    changed[2500] = 1
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: 1}, None, Path("1"), ["a", "b"], ["a,b"]]
    values += [Mesh(1), Mesh(2), adder(1), adder(2), lambda: 1, lambda: 2, Mesh, np.sin, np.cos]
    values += [functools.partial(max, 1), functools.partial(max, 2), np.zeros(5000), changed]
    values += [np.zeros(5000, int), np.zeros((50, 100)), np.arange(8)[::2], np.arange(8)[1::2]]
    assert len(set(map(fingerprint, values))) == len(values)


def test_handles_cycles_and_refuses_endless_nesting():
    one, other = [1], [2]
    one.append(one)
    other.append(other)
    assert fingerprint(one) != fingerprint(other)
    with pytest.raises(wb.Refusal, match="nested"):
        fingerprint(functools.reduce(lambda inner, _: [inner], range(5000), []))
