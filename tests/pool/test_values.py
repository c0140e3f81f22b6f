"""What is sent is what arrives, as it was when it was submitted."""

import collections
import functools
import os
import threading
import zlib

import numpy as np
import pytest
from pool.hosts import on_every_pool
from pool.pieces import occupy, release

FACTOR = 1
TABLE = {"offset": 0}


def same(value):
    return value


def scaled(value):
    return value * FACTOR


def scaled_by_helper(value):
    return scaled(value)


def shifted(value):
    return value + TABLE["offset"]


@on_every_pool()
def test_values_keep_their_types(pool):
    values = [
        *(None, True, False, 0, -(2**63), 2**63, 10**40, -0.0, float("nan"), float("inf"), 2j),
        *("", "a" * 254, "a" * 255, "a" * 70_000, "é\udc80", b"\0", bytearray(b"x"), (), ((1,),)),
        *(
            (1, "a", None, 2.5, True),
            tuple(range(9)),
            [1, [2]],
            {"a": {1: b""}},
            {1},
            np.float64(2),
        ),
        collections.OrderedDict(a=1),
        functools.reduce(lambda inner, _: [inner], range(100), []),
    ]
    expected = list(map(repr, values))
    assert [repr(pool.submit(same, value).result()) for value in values] == expected
    assert list(map(repr, pool.map(same, values))) == expected
    twice, circle = [], []
    circle.append(circle)
    assert pool.submit(lambda one, other: one is other, twice, twice).result()
    assert pool.submit(lambda it: it[0] is it, circle).result()


@on_every_pool()
def test_arguments_are_copied_at_submission(pool, place):
    occupy(pool, place.directory)
    values = [1], np.ones(10), np.ones(1 << 18), bytearray(b"\1" * (1 << 20))
    futures = [pool.submit(min, value) for value in values]
    for value in values:
        value[0] = 0
    release(place.directory)
    assert [future.result() for future in futures] == [1] * 4


@on_every_pool()
def test_a_function_is_never_stale(pool):
    global FACTOR
    captured = 0

    def closure(value, extra=0):
        return value + captured + extra

    partial = functools.partial(closure, extra=0)
    for turn in range(1, 4):
        FACTOR = captured = TABLE["offset"] = partial.keywords["extra"] = turn
        closure.__defaults__ = (10 * turn,)
        functions = scaled, scaled_by_helper, shifted, closure, partial
        for function in functions:
            futures = [pool.submit(function, 5) for _ in range(20)]
            assert {future.result() for future in futures} == {function(5)}
    futures = [pool.submit(lambda: captured) for captured in range(300)]  # noqa: B023
    assert [future.result() for future in futures] == list(range(300))


@on_every_pool()
def test_an_unchanged_function_is_sent_once_a_worker(pool):
    ballast = os.urandom(1 << 20)

    def function(at):
        return ballast[at]

    before = pool.cost.bytes_moved
    futures = [pool.submit(function, at) for at in range(100)]
    assert bytes(future.result() for future in futures) == ballast[:100]
    assert pool.cost.bytes_moved - before < 5 << 20


@on_every_pool()
def test_arrays_arrive_whole_and_writable(pool):
    def doubled(array):
        array *= 2
        return array

    square = np.arange(1 << 20, dtype="f8").reshape(1024, 1024)
    for array in (square, square.T, square[::2, ::3], square[0, :9], square[:3], square[:0]):
        result = pool.submit(doubled, array).result()
        assert np.array_equal(result, array * 2)
        result += 1


@on_every_pool()
def test_a_retry_is_given_its_arguments_unchanged(pool, place):
    def spoil_once(array):
        array += 1
        if not (place.directory / "tried").exists():
            (place.directory / "tried").touch()
            raise OSError
        return array.max()

    assert pool.options(retries=1).submit(spoil_once, np.zeros(1 << 18)).result() == 1


@on_every_pool()
def test_large_arrays_are_aligned_and_outlive_later_ones(pool):
    def mark(array, value):
        assert array.ctypes.data % 64 == 0
        array[::4096] = value
        return array

    # Around each size at which they travel differently: beside the stream, and in huge pages.
    sizes = [(1 << bits) + extra for bits in (19, 21, 24) for extra in (1, 4097)]
    sent = [np.random.default_rng(size).integers(0, 256, size, "u1") for size in sizes]
    back = list(pool.map(mark, sent, range(len(sent))))
    for value, (array, result) in enumerate(zip(sent, back, strict=True)):
        array[::4096] = value
        assert np.array_equal(result, array)
        assert result.ctypes.data % 64 == 0


@on_every_pool()
def test_many_large_arguments_do_not_use_up_descriptors(pool, place):
    occupy(pool, place.directory)
    futures = [pool.submit(same, bytes([at % 256]) * (1 << 19)) for at in range(300)]
    assert len(os.listdir("/proc/self/fd")) < 200
    release(place.directory)
    assert [future.result()[-1] for future in futures] == [at % 256 for at in range(300)]


@on_every_pool("single", own=True, interfaces=["script"])
def test_four_gibibytes_and_a_byte_arrive_intact(pool):
    array = np.zeros((4 << 30) + 1, "u1")
    array[:: 1 << 29] = range(1, 10)
    size, checksum = pool.submit(lambda it: (it.size, zlib.crc32(it)), array).result()
    assert (size, checksum) == (array.size, zlib.crc32(array))


@on_every_pool("single", own=True, interfaces=["script"])
def test_a_result_of_two_gibibytes_and_a_byte_arrives_intact(pool):
    def make():
        array = np.zeros((2 << 30) + 1, "u1")
        array[:: 1 << 28] = range(1, 10)
        return array

    array = pool.submit(make).result()
    assert (array.size, zlib.crc32(array)) == ((2 << 30) + 1, zlib.crc32(make()))


class Unloadable:
    def __reduce__(self):
        return divmod, (1, 0)


@on_every_pool()
def test_what_cannot_travel_fails_only_its_own_piece(pool):
    lock, lost = threading.Lock(), pool.cost.workers_lost
    spoiled = Unloadable()
    for future, error, note in (
        (pool.submit(same, lock), TypeError, "could not be sent\\."),
        (pool.submit(lambda: lock), TypeError, "could not be sent\\."),
        (pool.submit(same, pool), TypeError, "pieces cannot submit"),
        (pool.submit(same, spoiled), ZeroDivisionError, "arguments could not be loaded"),
        (pool.submit(threading.Lock), TypeError, "result could not be sent back"),
        (pool.submit(Unloadable), ZeroDivisionError, "result could not be loaded"),
    ):
        with pytest.raises(error, match=note):
            future.result()
    with pytest.raises(ZeroDivisionError, match="function could not be loaded"):
        list(pool.map(lambda _: spoiled, [1]))
    with pytest.raises(TypeError, match="could not be sent\\."):
        list(pool.map(lambda _: lock, [1]))
    assert pool.submit(same, 1).result() == 1 and pool.cost.workers_lost == lost
