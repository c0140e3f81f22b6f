"""wb.Pool in a script, in a notebook and in an allocation, and how it ends."""

import signal
import sys

import psutil
import pytest
from pool.hosts import ENGINES

import watchbill as wb
from harness import wait_until


def output_of(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("engine", ENGINES)
def test_a_script_needs_no_main_guard_and_its_work_is_finished_at_exit(script, tmp_path, engine):
    (tmp_path / "neighbour.py").write_text("def half(value): return value / 2")
    process = script(f"""
        import dataclasses, neighbour
        print("once")

        @dataclasses.dataclass
        class Point:
            x: float

        def moved(point):
            return Point(neighbour.half(point.x))

        pool = wb.Pool(1, engine={engine!r}, preload=["colorsys"])
        print(pool.submit(moved, Point(3)).result() == Point(1.5))
        print(pool.submit(lambda: "colorsys" in sys.modules).result())
        pool.submit(lambda: time.sleep(0.2) or open("late", "w").close())
    """)
    assert output_of(process) == "once\nTrue\nTrue\n"
    assert (tmp_path / "late").exists()


def test_a_pool_that_is_dropped_finishes_its_work_and_leaves_nothing_open(script):
    process = script("""
        def held():
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
        before = held()
        future = wb.Pool(1).submit(lambda: time.sleep(0.1) or 7)
        print(future.result(), list(wb.Pool(1).map(abs, [-1])))
        while held() != before:
            time.sleep(0.01)
    """)
    assert output_of(process) == "7 [1]\n"


def test_a_fork_of_the_caller_leaves_the_pool_alone(script):
    process = script("""
        import warnings
        warnings.simplefilter("ignore")
        with wb.Pool(1) as pool:
            if os.fork() == 0:
                try:
                    pool.submit(int)
                except RuntimeError as error:
                    print("forked" in str(error))
                sys.exit()
            print(os.wait()[1], pool.submit(abs, -1).result())
    """)
    assert output_of(process) == "True\n0 1\n"


@pytest.mark.parametrize(
    "number, ending",
    [
        (signal.SIGINT, "with pool: future.result()"),
        (signal.SIGINT, "future.result()"),
        (signal.SIGINT, "pool.shutdown()"),
        (signal.SIGKILL, "future.result()"),
    ],
)
def test_the_pool_ends_with_its_caller(script, tmp_path, number, ending):
    process = script(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pool = wb.Pool(1)
        future = pool.submit(os.system, "sleep 0.2; touch begun; sleep 600")
        {ending}
    """)
    wait_until((tmp_path / "begun").exists)
    process.send_signal(number)
    assert process.wait(timeout=60) == -number


def test_pieces_fail_when_the_scheduler_dies(script, tmp_path):
    process = script("""
        with wb.Pool(1) as pool:
            future = pool.submit(lambda: open("begun", "w").close() or time.sleep(600))
            print(type(future.exception()).__name__)
            try:
                pool.submit(int)
            except RuntimeError as error:
                print(error)
    """)
    wait_until((tmp_path / "begun").exists)
    psutil.Process(process.pid).children()[0].kill()
    assert output_of(process).endswith("BrokenExecutor\nthe pool's scheduler is gone\n")


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"workers": 0}, "workers"),
        ({"workers": "two"}, "whole number"),
        ({"workers": 100_000, "min_workers": 100_000}, "100,?000"),
        ({"workers": 1, "engine": "ray"}, "no engine 'ray'"),
        ({"max_workers": -1}, "greater than 0"),
        ({"workers": 1, "max_workers": 1}, "the same thing"),
        ({"workers": 1, "initializer": 3}, "not a callable"),
        ({"workers": 1, "max_tasks_per_child": 0}, "max_tasks_per_child=0"),
        ({"workers": 1, "preload": "no_such_module"}, "no_such_module"),
    ],
)
def test_a_pool_that_cannot_be_had_is_refused(keywords, message):
    with pytest.raises(wb.Refusal, match=message):
        wb.Pool(**keywords)


@pytest.mark.parametrize("ending", ["pool.shutdown()", "os._exit(0)"])
def test_a_pool_that_loses_its_minimum_breaks_and_leaves_nothing(script, ending):
    process = script(f"""
        import psutil
        pool = wb.Pool(2, min_workers=2, local_nodes=2, cores_per_node=1)
        fork_server = pool.options(node="node1").submit(os.getppid).result()
        waiting = [pool.submit(time.sleep, 600) for _ in range(4)]
        psutil.Process(fork_server).parent().kill()
        print(type(waiting[-1].exception()).__name__, flush=True)
        {ending}
    """)
    assert output_of(process) == "BrokenExecutor\n"


def test_with_no_number_of_workers_it_takes_the_allocation():
    with wb.Pool(cores_per_worker=2, local_nodes=2, cores_per_node=5) as pool:
        wait_until(lambda: pool.submit(int).result() == 0 and pool.lease.workers == 4)
    with wb.Pool(max_workers=3, min_workers=3, local_nodes=1, cores_per_node=5) as pool:
        assert pool.lease.workers == 3


def test_a_real_jupyter_kernel(make_suite, tmp_path):
    from jupyter_client.manager import start_new_kernel

    suite = make_suite()
    manager, kernel = start_new_kernel(cwd=tmp_path, env=suite.environment)

    def cell(code):
        shown = []
        reply = kernel.execute_interactive(
            code, timeout=120, output_hook=lambda message: shown.append(str(message["content"]))
        )
        return reply["content"]["status"], "".join(shown)

    try:
        assert cell("import watchbill as wb, time; pool = wb.Pool(1)")[0] == "ok"
        for factor in (2, 3):
            cell(f"factor = {factor}\ndef scaled(x): return x * factor")
            assert f"[{factor}, {factor * 2}]" in cell("list(pool.map(scaled, [1, 2]))")[1]
            assert f"'{factor * 7}'" in cell("pool.submit(scaled, 7).result()")[1]
        assert "5/5" in cell("list(pool.map(abs, range(5), progress=True))")[1]
        status, shown = cell("pool.submit(lambda: 1 / 0).result()")
        assert status == "error" and "ZeroDivisionError" in shown

        kernel.execute("pool.submit(lambda: open('begun', 'w').close() or time.sleep(2)).result()")
        wait_until((tmp_path / "begun").exists)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        assert "'81'" in cell("pool.submit(pow, 9, 2).result()")[1]
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    wait_until(lambda: not suite.processes())


def test_inside_salloc_the_pool_spans_the_allocation(slurm):
    program = """
import os, watchbill as wb
with wb.Pool(2, cores_per_worker=3) as pool:
    nodes = {pool.options(node=node).submit(wb.here).result().node for node in pool.lease.nodes}
    for node in nodes:
        pool.options(node=node, name=node).submit(print, "out").result()
        pool.options(node=node, name=node).submit(lambda: wb.here().logger.info("log")).result()
        pool.options(node=node).submit(os.system, f"echo error on {node} >&2").result()
print(pool.engine, *sorted(nodes))
"""
    done = slurm.salloc([sys.executable, "-c", program])
    said = {f"[{node}] {word}" for node in ("n1", "n2") for word in ("out", "log")}
    assert set(done.stdout.splitlines()) == {"dask n1 n2", *said}, done.stderr
    assert "error on n1" in done.stderr and "error on n2" in done.stderr
