import itertools
import threading
import time

import psutil
import pytest
from pool.hosts import on_every_pool
from pool.pieces import append, hold, lines, meet, release, until


@on_every_pool()
def test_results_come_in_order(pool):
    assert list(pool.map(pow, range(5), itertools.count(), chunksize=3)) == [1, 1, 4, 27, 256]
    assert list(pool.map(len, [(1, 2), "abc", [4]])) == [2, 3, 1]
    assert list(pool.map(abs, [])) == list(pool.map(abs)) == []
    assert list(pool.map(str, pool.map(abs, range(-20000, 0)))) == list(
        map(str, range(20000, 0, -1))
    )
    for bad, error in ((0, ValueError), (1.5, TypeError)):
        with pytest.raises(error, match="buffersize"):
            pool.map(abs, [1], buffersize=bad)


@on_every_pool()
def test_an_error_is_raised_in_its_place(pool):
    def broken():
        yield from range(5)
        raise KeyError("no more")

    for results, good, error in (
        (pool.map(lambda at: at // (at - 5) * 0, range(9)), 5, ZeroDivisionError),
        (pool.map(bool, [0, 0, threading.Lock(), 0]), 2, TypeError),
        (pool.map(lambda _: 0, broken(), buffersize=2), 5, KeyError),
    ):
        assert list(itertools.islice(results, good)) == [0] * good
        with pytest.raises(error):
            next(results)
        assert list(results) == []
    with pytest.raises(KeyError):
        pool.map(abs, broken())


@on_every_pool()
def test_a_timeout_drops_the_items_that_have_not_begun(pool, place):
    results = pool.map(hold, [place.directory] * 20, timeout=0.05)
    until(lambda: len(lines(place.directory / "held")) == 4)
    with pytest.raises(TimeoutError):
        next(results)
    release(place.directory)
    list(pool.map(meet, [place.directory] * 4, [4] * 4))
    assert len(lines(place.directory / "held")) == 4


@on_every_pool()
def test_items_and_results_of_one_bundle_share_nothing(pool):
    def grow(items):
        items.append(0)
        return len(items)

    kept = [0]

    def reuse(at):
        kept[0] = at
        return kept

    items = [[]] * 3000
    results = pool.map(grow, items)
    items.clear()
    assert list(results) == [1] * 3000
    assert list(pool.map(reuse, range(3000))) == [[at] for at in range(3000)]


@on_every_pool()
def test_slow_items_among_quick_ones_spread_out_and_hold_nothing_back(pool, place):
    def work(at):
        if 5000 <= at < 5004:
            meet(place.directory, 4)
            hold(place.directory)
        return at

    results = pool.map(work, range(10000))
    assert list(itertools.islice(results, 5000)) == list(range(5000))
    release(place.directory)
    assert list(results) == list(range(5000, 10000))


@on_every_pool()
def test_an_endless_generator_is_read_only_so_far_ahead(pool):
    for buffersize, most in ((None, 150_000), (4, 14)):
        numbers = itertools.count()
        results = pool.map(abs, numbers, buffersize=buffersize)
        assert list(itertools.islice(results, 10)) == list(range(10))
        results.close()
        assert next(numbers) <= most


@on_every_pool()
def test_a_map_whose_results_are_dropped_still_runs(pool, place):
    ran = place.directory / "ran"
    pool.map(append, itertools.repeat(ran), range(200), buffersize=3)
    until(lambda: len(lines(ran)) == 200)


def growth_mib(results):
    process = psutil.Process()
    before = peak = process.memory_info().rss
    count = 0
    while taken := sum(1 for _ in itertools.islice(results, 50 if count < 1000 else 100_000)):
        count += taken
        peak = max(peak, process.memory_info().rss)
    return count, (peak - before) >> 20


@on_every_pool(interfaces=["script"])
def test_ten_million_items_take_bounded_memory(pool):
    count, growth = growth_mib(pool.map(abs, range(10_000_000)))
    assert count == 10_000_000 and growth < 64


@on_every_pool(interfaces=["script"])
def test_large_results_wait_for_a_slow_reader(pool, place):
    def make(at):
        append(place.directory / "made", at)
        return bytes(16 << 20)

    results = pool.map(make, range(50))
    until(lambda: len(lines(place.directory / "made")) >= 15)
    list(pool.map(meet, [place.directory] * 4, [4] * 4))  # they would otherwise come after all 50
    assert len(lines(place.directory / "made")) < 20
    assert sum(map(len, results)) == 800 << 20


@on_every_pool()
def test_progress_counts_the_items(pool, place):
    list(pool.options(name="naps").map(time.sleep, [0] * 37, progress=True))
    until(lambda: "37/37" in place.log.read_text())
    assert "naps: 100%" in place.log.read_text()
