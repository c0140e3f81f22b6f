"""wb.Pool in a script, in a notebook and in an allocation, and how it ends."""

import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
from pool.hosts import ENGINES

import watchbill as wb
from harness import wait_until


@pytest.fixture
def script(make_suite):
    """Starts a script, and checks at the end that it has left no process behind."""
    suite = make_suite()

    def start(source):
        suite.file.write_text(f"import os, sys, time, watchbill as wb\n{textwrap.dedent(source)}")
        process = subprocess.Popen(
            [sys.executable, suite.file],
            cwd=suite.directory,
            env=suite.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        suite.started.append(process)
        return process

    yield start
    wait_until(lambda: not suite.processes())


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
        ({"workers": 1, "preload": "no_such_module"}, "no_such_module"),
    ],
)
def test_a_pool_that_cannot_be_had_is_refused(keywords, message):
    with pytest.raises(wb.Refusal, match=message):
        wb.Pool(**keywords)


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
import watchbill as wb
with wb.Pool(2, cores_per_worker=3) as pool:
    nodes = {pool.options(node=node).submit(wb.here).result().node for node in pool.lease.nodes}
    print(pool.engine, *sorted(nodes))
"""
    done = slurm.salloc([sys.executable, "-c", program])
    assert done.stdout == "dask n1 n2\n", done.stderr
