"""Every way in which a piece can fail has its own cause, and names the piece, its step and node."""

import concurrent.futures as cf
import ctypes
import itertools
import os
import random
import signal
import subprocess
import sys
import time
import traceback

import pytest
from pool.hosts import on_every_pool
from pool.pieces import (
    append,
    hold,
    is_gone,
    lines,
    meet,
    occupy,
    release,
    stick_in_c,
    until,
    whole,
)

import watchbill as wb


class Picky(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code


def raise_picky():
    try:
        {}["missing"]
    except KeyError as error:
        raise Picky(code=7) from error


@on_every_pool()
def test_an_exception_comes_back_as_itself(pool, place):
    error = pool.options(name="picky").submit(raise_picky).exception()
    assert type(error) is Picky and error.code == 7 and isinstance(error.__cause__, KeyError)
    text = "".join(traceback.format_exception(error))
    assert "in raise_picky" in text and "piece 'picky'" in text and " on node" in text
    assert place.step is None or f"step '{place.step}'" in text
    assert pool.submit(sys.exit, 4).exception().code == 4


class Fatal:
    """Ends the process just after it is pickled. A timer thread could be kept from the GIL."""

    def __reduce__(self):
        ctypes.CDLL(None).signal(int(signal.SIGALRM), None)  # the default action, from any thread
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        return int, ()


def die_mid_reply():
    return [*(bytes(1 << 20) for _ in range(200)), Fatal()]


@on_every_pool()
def test_each_death_has_its_cause(pool, place):
    view = pool.options(name="doomed")
    for work, cause, detail in (
        ((os._exit, 3), "exit", "status 3"),
        ((os._exit, 0), "exit", "status 0"),
        ((ctypes.string_at, 0), "signal", "SIGSEGV"),
        ((signal.raise_signal, signal.SIGTERM), "signal", "SIGTERM"),
        ((signal.raise_signal, signal.SIGSTOP), "signal", "stop"),
        ((signal.raise_signal, signal.SIGKILL), "signal", "SIGKILL"),
        ((die_mid_reply,), "signal", "SIGALRM"),
    ):
        lost = pool.cost.workers_lost
        with pytest.raises(wb.WorkerLost, match=detail) as caught:
            view.submit(*work).result()
        error = caught.value
        assert (error.piece, error.cause) == ("doomed", cause)
        assert isinstance(error, cf.process.BrokenProcessPool)
        assert error.node in ("node0", "node1") and error.node in str(error)
        assert place.step is None or place.step in str(error)
        whole(pool)
        assert pool.cost.workers_lost == lost + 1


def hog(mib):
    held = b"x" * (mib << 20)
    time.sleep(60)
    return len(held)


@on_every_pool("declared")
def test_the_declared_memory_is_a_limit_for_a_piece_and_its_subprocesses(pool, place):
    assert pool.lease.memory_per_worker == (400 if place.step else 500)
    program = "import time; held = b'x' * (600 << 20); time.sleep(60)"
    for work in ((hog, 600), (subprocess.call, [sys.executable, "-c", program])):
        assert pool.submit(*work).exception().cause == "memory"
    whole(pool)


@on_every_pool()
def test_a_timeout_stops_a_piece_that_is_stuck_in_c(pool, place):
    error = pool.options(timeout=0.5).submit(stick_in_c, place.directory / "pid").exception()
    assert error.cause == "timeout" and "500 ms" in str(error)
    assert all(map(is_gone, lines(place.directory / "pid")))
    assert pool.options(timeout=60).submit(abs, -1).result() == 1
    whole(pool)


@on_every_pool()
def test_cancelling_stops_a_piece_that_is_stuck_in_c(pool, place):
    future = pool.submit(stick_in_c, place.directory / "pid")
    (pid,) = until(lambda: lines(place.directory / "pid"))
    assert future.cancel() and future.cancelled()
    places = list(pool.map(meet, [place.directory] * 4, [4] * 4))
    assert is_gone(pid) and len({here.pid for here in places}) == 4


@on_every_pool("threaded")
def test_cancelling_spares_the_other_pieces_of_the_worker(pool, place):
    spared = pool.submit(hold, place.directory)
    cancelled = pool.submit(lambda: meet(place.directory, 1) and time.sleep(600))
    until(lambda: lines(place.directory / "met") and lines(place.directory / "held"))
    assert cancelled.cancel()
    release(place.directory)
    pid = spared.result()
    until(lambda: is_gone(pid))
    whole(pool, 1)


@on_every_pool()
def test_short_pieces_that_were_cancelled_did_not_run(pool, place):
    ran, lost = place.directory / "ran", pool.cost.workers_lost
    futures = [pool.submit(append, ran, at) for at in range(2000)]
    kept = [at for at, future in reversed(list(enumerate(futures))) if not future.cancel()]
    assert not cf.wait(futures).not_done
    if pool.cost.workers_lost == lost:  # or one was so slow to run that it had to be stopped
        assert sorted(map(int, lines(ran))) == sorted(kept)
    whole(pool)


@on_every_pool("single")
def test_only_the_piece_that_killed_its_worker_is_blamed(pool, place):
    def work(at):
        append(place.directory / "ran", at)
        return os._exit(1) if at == 300 else at

    futures = [pool.submit(work, at) for at in range(600)]
    failed = {at: error for at, future in enumerate(futures) if (error := future.exception())}
    assert sorted(map(int, lines(place.directory / "ran"))) == list(range(600))
    assert list(failed) == [300] and failed[300].culprit == failed[300].piece

    with pytest.raises(wb.WorkerLost) as caught:
        list(pool.map(work, range(600)))
    assert caught.value.piece == "work[300]"
    whole(pool, 1)


@on_every_pool()
def test_retries_are_counted(pool, place):
    def work(path, failures, fail):
        append(path, "tried")
        return fail(1) if len(lines(path)) <= failures else "done"

    for fail in (os._exit, sys.exit):
        for failures in (2, 3):
            path = place.directory / f"{fail.__name__}{failures}"
            future = pool.options(retries=2).submit(work, path, failures, fail)
            assert (future.exception() is None) == (failures == 2) and len(lines(path)) == 3
    whole(pool)


@on_every_pool(interfaces=["script"])
def test_no_piece_runs_twice_over_a_hundred_random_kills(pool, place):
    def work(at, seconds):
        append(place.directory / "ran", at)
        if seconds:
            time.sleep(seconds)
        return os.getpid()

    chance, futures, killed = random.Random(1), [], set()
    lost = pool.cost.workers_lost
    while len(killed) < 100:
        victim = pool.options(retries=9).submit(os.getpid).result()
        for _ in range(chance.randrange(1, 200)):
            futures.append(pool.submit(work, len(futures), chance.choice([0] * 30 + [0.002])))
        time.sleep(chance.random() * 0.003)
        if victim not in killed:
            killed.add(victim)
            os.kill(victim, signal.SIGKILL)

    errors = [future.exception() for future in futures]
    ran = list(map(int, lines(place.directory / "ran")))
    assert len(ran) == len(set(ran))
    assert set(ran) >= {at for at, error in enumerate(errors) if error is None}
    assert {error.cause for error in errors if error} == {"signal"}
    # Each kill may catch one piece between its note on the StatusBlock and its first line.
    assert len(futures) - len(ran) <= 100
    until(lambda: pool.cost.workers_lost == lost + 100)
    whole(pool)


@on_every_pool(interfaces=["step"])
def test_a_piece_that_kills_its_worker_runs_once_in_a_hundred_tries(pool, place):
    def work(at):
        append(place.directory / "ran", at)
        os.kill(os.getpid(), signal.SIGKILL)

    futures = [pool.submit(work, at) for at in range(100)]
    assert len({future.exception().piece for future in futures}) == 100
    whole(pool)
    assert sorted(map(int, lines(place.directory / "ran"))) == list(range(100))


@on_every_pool("elastic", own=True, engines=["dask"])
def test_a_lost_node_fails_its_pieces_and_the_rest_go_on(pool, place):
    import psutil

    futures = occupy(pool, place.directory)
    workers = [psutil.Process(int(pid)) for pid in lines(place.directory / "held")]
    own = psutil.Process().parents()
    next(each for worker in workers if (each := worker.parent().parent()) not in own).kill()
    errors = [each.exception() for each in itertools.islice(cf.as_completed(futures), 2)]
    assert {error.cause for error in errors} == {"node_lost"}
    release(place.directory)
    assert sum(future.exception() is None for future in futures) == 2
    assert pool.lease.workers == 2 and errors[0].node not in pool.lease.nodes
    with pytest.raises(wb.Refusal, match="can get no more workers"):
        pool.options(node=errors[0].node).submit(int).result()
