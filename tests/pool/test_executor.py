"""What CPython documents for Executor and Future."""

import argparse
import asyncio
import concurrent.futures as cf
import gc
import threading
import weakref

import pytest
from pool.hosts import on_every_pool
from pool.pieces import append, hold, lines, occupy, release, until


def capture(*args, **kwargs):
    return args, kwargs


@on_every_pool()
def test_submit_passes_any_arguments(pool):
    assert isinstance(pool, cf.Executor)
    future = pool.submit(capture, 1, self=2, fn=3)
    assert isinstance(future, cf.Future)
    assert future.result() == ((1,), {"self": 2, "fn": 3})
    assert pool.submit(capture).result() == ((), {})
    assert future.done() and future.exception() is None
    assert not (future.running() or future.cancelled() or future.cancel())
    assert "state=finished returned tuple" in repr(future)
    with pytest.raises(cf.InvalidStateError):
        future.set_result(1)


@on_every_pool()
def test_a_waiting_piece_is_cancelled_without_running(pool, place):
    running = occupy(pool, place.directory)
    waiting = pool.submit(append, place.directory / "ran", 1)
    called = []
    waiting.add_done_callback(called.append)
    assert all(future.running() for future in running) and not waiting.running()
    for wait in (waiting.result, waiting.exception):
        with pytest.raises(TimeoutError):
            wait(timeout=0.01)

    assert waiting.cancel() and waiting.cancel()
    assert waiting.cancelled() and waiting.done() and called == [waiting]
    assert cf.wait([waiting], timeout=0).done == {waiting}
    with pytest.raises(cf.CancelledError):
        waiting.result()
    release(place.directory)
    assert not cf.wait([*running, pool.submit(int)]).not_done
    assert not lines(place.directory / "ran")


@on_every_pool()
def test_wait_and_as_completed(pool, place):
    slow, quick, failing = (
        pool.submit(hold, place.directory),
        pool.submit(abs, -1),
        pool.submit(divmod, 1, 0),
    )
    assert cf.wait([slow, quick], return_when=cf.FIRST_COMPLETED) == ({quick}, {slow})
    assert cf.wait([slow, failing], return_when=cf.FIRST_EXCEPTION) == ({failing}, {slow})
    order = cf.as_completed([slow, quick])
    assert next(order) is quick
    with pytest.raises(TimeoutError):
        list(cf.as_completed([slow], timeout=0.01))
    release(place.directory)
    assert list(order) == [slow]


@on_every_pool()
def test_callbacks_run_in_order_and_may_use_the_pool(pool, place):
    future, calls, chained = pool.submit(hold, place.directory), [], cf.Future()
    future.add_done_callback(lambda _: calls.append(1))
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(lambda _: calls.append(2))
    future.add_done_callback(lambda _: pool.submit(abs, -5).add_done_callback(chained.set_result))
    release(place.directory)
    assert chained.result().result() == 5
    future.add_done_callback(lambda _: calls.append(3))
    assert calls == [1, 2, 3]


@on_every_pool()
def test_asyncio_awaits_pieces(pool):
    async def main():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(
            asyncio.wrap_future(pool.submit(pow, 2, 5)), loop.run_in_executor(pool, pow, 3, 2)
        )

    assert asyncio.run(main()) == [32, 9]


@on_every_pool()
def test_many_threads_submit_and_wait(pool):
    def work(base):
        one_by_one = [pool.submit(abs, -base - at).result() for at in range(100)]
        futures = [pool.submit(abs, -base - at) for at in range(100, 1000)]
        return one_by_one + [future.result() for future in futures]

    with cf.ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(work, range(0, 4000, 1000)))
    assert [value for part in parts for value in part] == list(range(4000))


@on_every_pool()
def test_no_reference_outlives_its_use(pool):
    argument = {1}
    future = pool.submit(set, argument)
    references = [weakref.ref(each) for each in (argument, future, future.result())]
    del argument, future
    until(lambda: gc.collect() >= 0 and not any(reference() for reference in references))


@on_every_pool()
def test_neither_a_method_nor_a_maps_result_is_kept(pool):
    owner = argparse.Namespace(months=[])
    pool.submit(owner.__contains__, "months").result()
    reference = weakref.ref(owner)
    del owner
    assert reference() is None
    for result in pool.map(set, [()] * 500):
        reference = weakref.ref(result)
        del result
        assert reference() is None


@on_every_pool("single", own=True)
def test_shutdown_finishes_all_work_even_of_unread_maps(pool, place):
    ran = place.directory / "ran"
    futures = [pool.submit(append, ran, at) for at in range(5)]
    pool.map(append, [ran] * 50, range(5, 55), buffersize=2)
    kept = pool.map(abs, (-at for at in range(50)), buffersize=2)
    endless = pool.map(abs, iter(int, 1))
    assert next(endless) == 0
    pool.shutdown()

    assert all(future.done() for future in futures)
    assert sorted(map(int, lines(ran))) == list(range(55))
    assert list(kept) == list(range(50))
    for late in (lambda: list(endless), lambda: pool.submit(int), lambda: pool.map(abs, [1])):
        with pytest.raises(RuntimeError, match="after shutdown"):
            late()
    pool.shutdown()
    assert pool.cost.stop_seconds > 0
    until(lambda: not [each for each in threading.enumerate() if "watchbill" in each.name])


@on_every_pool("single", own=True)
def test_shutdown_cancels_only_what_has_not_begun(pool, place):
    (running,) = occupy(pool, place.directory, 1)
    waiting, items = pool.submit(int), pool.map(abs, range(5))
    pool.shutdown(wait=False, cancel_futures=True)
    assert waiting.cancelled() and not running.done()
    with pytest.raises(cf.CancelledError):
        next(items)
    release(place.directory)
    assert running.result() > 0
