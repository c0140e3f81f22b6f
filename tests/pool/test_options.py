"""Pieces that differ, and what a piece may do to its worker."""

import contextlib
import ctypes
import logging
import os
import random
import sys
import time

import pytest
from pool.hosts import on_every_pool
from pool.pieces import append, hold, is_gone, lines, meet, release, until, whole

import watchbill as wb


@on_every_pool()
def test_pieces_run_on_every_node_or_on_the_one_named(pool, place):
    nodes = ["node0", "node1"] if pool.engine == "dask" else ["node0"]
    assert (pool.lease.workers, pool.lease.nodes, pool.lease.memory_per_worker) == (4, nodes, None)
    places = list(pool.map(meet, [place.directory] * 4, [4] * 4))
    assert sorted({here.node for here in places}) == nodes
    for node in nodes:
        assert set(pool.options(node=node).map(lambda _: wb.here().node, range(50))) == {node}


@on_every_pool("declared")
def test_what_no_node_could_hold_is_refused_at_submission(pool):
    for options, message in (
        ({"cores": 5}, r"5 cores on one node.* at most [24] cores"),
        ({"memory": "1TiB"}, r"asks for 1.* at most .*[MG]iB"),
        ({"gpus": 3}, r"3 GPUs.* 2 GPUs"),
        ({"node": "nod0"}, r"(?s)not in this allocation.*did you mean 'node0'"),
    ):
        view = pool.options(**options)
        with pytest.raises(wb.Refusal, match=message):
            view.submit(int)
        with pytest.raises(wb.Refusal, match=message):
            view.map(int, [1])
    for bad in ({"cores": 0}, {"retries": 1.5}, {"timeout": 0}, {"name": 3}, {"outputs": 3}):
        with pytest.raises(wb.Refusal, match=f"{next(iter(bad))}="):
            pool.options(**bad)


@on_every_pool()
def test_a_wide_piece_takes_several_workers_and_gives_them_back(pool, place):
    def threads():
        import numpy  # noqa: F401
        import threadpoolctl

        return len(wb.here().cores), {
            each["num_threads"] for each in threadpoolctl.threadpool_info()
        }

    wide = [pool.options(cores=2).submit(hold, place.directory) for _ in range(2)]
    narrow = pool.submit(int)
    until(lambda: len(lines(place.directory / "held")) == 2)
    assert not narrow.running() and not narrow.done()
    release(place.directory)
    assert narrow.result() == 0 and all(future.result() for future in wide)

    def in_each_worker(arrivals):
        return list(pool.map(lambda _: meet(place.directory, arrivals) and threads(), range(4)))

    assert in_each_worker(4) == [(1, {1})] * 4
    assert pool.options(cores=2).submit(threads).result() == (2, {2})
    assert in_each_worker(8) == [(1, {1})] * 4


@on_every_pool("declared")
def test_a_piece_may_ask_for_the_memory_of_several_workers(pool):
    def use(mib, seconds):
        held = b"x" * (mib << 20)
        time.sleep(seconds)
        return len(held) >> 20

    view = pool.options(memory="700MiB")
    assert view.submit(use, 600, 1).result() == 600
    assert view.submit(use, 1100, 60).exception().cause == "memory"
    whole(pool)


@on_every_pool("declared")
def test_a_piece_sees_the_gpus_that_it_asks_for(pool, place):
    def seen(_=None):
        return wb.here().gpus, os.environ["CUDA_VISIBLE_DEVICES"]

    for gpus, mask in pool.options(gpus=1).map(seen, range(8)):
        assert gpus == (mask,) and mask in ("0", "1")
    if pool.engine == "embedded":
        gpus, mask = pool.options(gpus=2).submit(seen).result()
        assert sorted(gpus) == sorted(mask.split(",")) == ["0", "1"]
    masks = pool.map(lambda _: meet(place.directory, 4) and seen()[1], range(4))
    assert list(masks).count("-1") == 2


@on_every_pool()
def test_a_fresh_piece_may_break_the_rules(pool):
    def unruly(_):
        before = os.getcwd(), os.environ.get("UNRULY")
        os.chdir("/")
        os.environ["UNRULY"] = "yes"
        return os.getpid(), random.random(), before

    fresh, lost = pool.options(fresh=True), pool.cost.workers_lost
    pids, draws, befores = zip(*fresh.map(unruly, range(12)), strict=True)
    assert len(set(pids)) == len(set(draws)) == 12
    assert set(befores) == {(pool.submit(os.getcwd).result(), None)}
    assert isinstance(fresh.submit(divmod, 1, 0).exception(), ZeroDivisionError)
    assert pool.cost.workers_lost == lost
    assert "status 0" in str(fresh.submit(os._exit, 0).exception())
    assert "SIGSEGV" in str(fresh.submit(ctypes.string_at, 0).exception())
    whole(pool)


@on_every_pool()
def test_a_piece_that_changes_its_worker_fails_and_the_worker_is_replaced(pool, place):
    def spoil(how):
        append(place.directory / "pids", os.getpid())
        how()

    for how, message in (
        (lambda: os.chdir("/"), "directory changed to /"),
        (lambda: ctypes.CDLL(None).chdir(b"/"), "directory changed to /"),
        (lambda: os.environ.update(SPOILED="1"), "environment changed: SPOILED"),
        (lambda: ctypes.CDLL(None).unsetenv(b"PATH"), "environment changed: PATH"),
    ):
        with pytest.raises(wb.Refusal, match=message):
            pool.submit(spoil, how).result()
    until(lambda: all(map(is_gone, lines(place.directory / "pids"))))
    with pytest.raises(wb.Refusal, match=r"\[20000\]"):
        list(pool.map(lambda at: at == 20000 and os.chdir("/"), range(30000)))
    whole(pool)


@on_every_pool()
def test_a_change_that_is_undone_or_made_by_an_import_is_no_fault(pool, place):
    def tidy():
        with contextlib.chdir("/"):
            os.environ["PATH"] = os.environ["PATH"]

    def importing(careless):
        sys.path.append(str(place.directory))
        __import__(f"sets_{careless}")
        if careless:
            os.environ["CARELESS"] = "1"

    for careless in (False, True):
        (place.directory / f"sets_{careless}.py").write_text("import os; os.environ['LIB'] = '1'")
    assert pool.submit(tidy).exception() is None
    assert pool.submit(importing, False).exception() is None
    assert pool.submit(importing, True).exception().cause.endswith("changed: CARELESS")
    whole(pool)


@on_every_pool()
def test_output_lands_in_the_log_marked_with_its_piece(pool, place):
    def talk(at):
        print("printed", at)
        print("complained\ntwice", file=sys.stderr)
        logging.getLogger("some.library").warning("warned")
        wb.here().logger.info("logged")
        wb.here().run(["echo", "ran"])
        ctypes.CDLL(None).puts(b"said by C")
        print("unfinished", end="")

    list(pool.options(name="talk").map(talk, range(3)))
    pool.options(name="forked", fresh=True).submit(talk, 0).result()
    log = lines(place.log)
    for at, mark in ((0, "talk[0]"), (1, "talk[1]"), (2, "talk[2]"), (0, "forked")):
        for said in (
            f"printed {at}",
            "complained",
            "twice",
            "warned",
            "logged",
            "ran",
            "unfinished",
        ):
            assert log.count(f"[{mark}] {said}") == 1
    assert log.count("said by C") == 4


@on_every_pool("threaded")
def test_two_pieces_share_a_worker_without_mixing(pool, place):
    def work(word):
        print(word, end="")
        here = meet(place.directory, 2)
        print(word)
        return here.pid, word

    (one, first), (other, second) = pool.options(name="pair").map(work, "ab")
    assert one == other and (first, second) == ("a", "b")
    assert {"[pair[0]] aa", "[pair[1]] bb"} <= set(lines(place.log))
    assert list(pool.map(abs, range(-5000, 0))) == list(range(5000, 0, -1))


@on_every_pool()
def test_random_generators_differ_between_pieces(pool):
    def draw(_):
        import numpy as np

        return random.random(), np.random.random()

    assert len({value for pair in pool.map(draw, range(64)) for value in pair}) == 128


@on_every_pool()
def test_a_piece_with_outputs_is_skipped_until_something_changes(pool, place):
    source, target, ran = (place.directory / name for name in ("in", "out", "ran"))

    def convert(source, times):
        append(f"{source.parent}/ran", times)
        source.with_name("out").write_text(source.read_text() * times)
        return times

    def runs(times):
        before = len(lines(ran))
        assert pool.options(outputs=[target]).submit(convert, source, times).result() == times
        assert target.read_text() == source.read_text() * times
        return len(lines(ran)) > before

    source.write_text("a")
    assert runs(1) and not runs(1)
    assert runs(2) and not runs(2)
    for change in (lambda: source.write_text("bb"), lambda: target.write_text(""), target.unlink):
        change()
        assert runs(2) and not runs(2)
    with pytest.raises(wb.Refusal, match="did not write its output"):
        pool.options(outputs=place.directory / "never").submit(int).result()
    with pytest.raises(wb.Refusal, match="same outputs"):
        pool.options(outputs=target).map(int, [1])


@on_every_pool(own=True)
def test_pieces_run_inside_and_after_a_dask_block(pool, place):
    before, lost = pool.submit(time.sleep, 0.1), pool.cost.workers_lost
    with pool.dask() as client:
        assert client.submit(pow, 2, 5).result() == 32 == pool.submit(pow, 2, 5).result()
    assert pool.cost.workers_lost == lost and before.exception() is None
    assert pool.submit(len, bytes(1 << 20)).result() == 1 << 20
    assert len({here.pid for here in pool.map(meet, [place.directory] * 4, [4] * 4)}) == 4
