"""What users bring from ProcessPoolExecutor, multiprocessing, Dask, numba and shell tools."""

import subprocess
import sys

import pytest
from pool.hosts import flags, on_every_pool
from pool.pieces import meet, whole


def test_an_initializer_sets_up_each_worker_once_and_its_changes_last(output, tmp_path):
    (tmp_path / "work.py").write_text(
        "year = None\nOFFSET = 0\ndef begin(value):\n    global year; year = value\n"
        "def read(): return year + OFFSET"
    )
    assert output("""
        import logging, work
        calls, table = 0, {}

        def begin(year):
            global calls, grid
            calls, grid, table["year"] = calls + 1, "fine", year
            work.begin(year)
            os.environ["YEAR"] = str(year)
            logging.getLogger("analysis").setLevel(5)

        def read(_):
            level = logging.getLogger("analysis").level
            return calls, grid, table["year"], work.read(), os.environ["YEAR"], level

        with Pool(4, initializer=begin, initargs=(1850,)) as pool:
            print(set(pool.map(read, range(99))))
            work.OFFSET, os.environ["OTHER"] = 1, "1"
            logging.getLogger("other").setLevel(5)
            print(set(pool.map(read, range(99))))
        print(work.year, table)
    """) == [
        "{(1, 'fine', 1850, 1850, '1850', 5)}",
        "{(1, 'fine', 1850, 1851, '1850', 5)}",
        "None {}",
    ]


def test_an_initializer_that_raises_breaks_the_pool(output):
    assert output("""
        import concurrent.futures
        with Pool(2, initializer=divmod, initargs=(1, 0)) as pool:
            error = pool.submit(int).exception()
            print(isinstance(error, concurrent.futures.BrokenExecutor), repr(error.__cause__)[:17])
            try:
                pool.submit(int)
            except concurrent.futures.BrokenExecutor as later:
                print("initializer raised ZeroDivisionError" in str(later))
    """) == ["True ZeroDivisionError", "True"]


def test_workers_are_replaced_after_so_many_pieces_and_that_is_no_loss(output):
    assert output("""
        import collections
        with Pool(2, max_tasks_per_child=3) as pool:
            counts = collections.Counter(pool.map(lambda _: os.getpid(), range(60)))
        print(max(counts.values()), counts.total(), pool.cost.workers_lost)
    """) == ["3 60 0"]


def test_a_step_takes_the_same_keywords_and_its_pieces_see_its_globals(make_suite, engine):
    suite = make_suite(
        """
        YEAR, SCALE = None, 1

        def begin(year):
            global YEAR
            YEAR = year

        def read(_):
            return YEAR * SCALE, os.getpid()

        @step(workers=2, initializer=begin, initargs=[1000], max_tasks_per_child=1)
        def years(self, pool):
            global SCALE
            SCALE = 2
            years, pids = zip(*pool.map(read, range(6)))
            assert set(years) == {2000} and len(set(pids)) == 6
        """,
        config=f"[pool]\nengine = {engine}",
    )
    suite.run(*flags(engine))
    assert suite.steps["years"]["status"] == "pass"


@on_every_pool()
def test_dask_computes_on_every_worker_with_the_pool_as_its_scheduler(pool, place):
    import dask

    whole(pool)
    tasks = [dask.delayed(meet, pure=False)(place.directory, 4) for _ in range(4)]
    assert len({here.pid for here in dask.compute(*tasks, scheduler=pool, chunksize=1)}) == 4


@on_every_pool("single", own=True)
def test_a_fresh_piece_inherits_no_thread_pool_from_an_earlier_one(pool):
    def total():
        import dask.array

        return int(dask.array.ones(100, chunks=10).sum().compute(scheduler="threads"))

    assert pool.submit(total).result() == 100
    assert pool.options(fresh=True, timeout=60).submit(total).result() == 100
    assert pool.cost.workers_lost == 0


@pytest.mark.parametrize("preload", [[], ["numba", "dask"]])
def test_numba_and_dask_use_as_many_threads_as_the_piece_has_cores(output, preload):
    assert output(f"""
        def threads():
            import dask, numba
            numba.njit(lambda: 1)()  # which reads numba's variables again
            return numba.get_num_threads(), dask.config.get("num_workers")

        with Pool(1, cores_per_worker=2, preload={preload}) as pool:
            print(*pool.submit(threads).result())
            print(*pool.options(cores=1).submit(threads).result())
            print(*pool.submit(threads).result())
    """)[:3] == ["2 2", "1 1", "2 2"]


def test_a_suite_that_starts_numbas_threads_as_it_is_imported_is_refused(make_suite):
    suite = make_suite("import numba\nnumba.get_num_threads()\n@step()\ndef idle(self): pass")
    assert "numba's threading layer" in suite.run(status=2)


def test_a_piece_hands_its_scripts_functions_to_multiprocessing(output):
    assert (
        output("""
        import dataclasses, multiprocessing

        @dataclasses.dataclass
        class Square:
            area: int

        def square(side):
            return Square(side * side)

        def piece(method):
            with multiprocessing.get_context(method).Pool(1) as children:
                return children.map(square, [2]) == [Square(4)]

        with Pool(1) as pool:
            print(*pool.map(piece, ["fork", "spawn", "forkserver"]))
    """)[-1]
        == "True True True"
    )


def test_a_managers_proxy_works_on_its_own_node(output):
    assert output("""
        import multiprocessing
        with multiprocessing.get_context("fork").Manager() as manager, Pool(1) as pool:
            pool.submit((months := manager.list()).append, "March").result()
            print(*months)
    """) == ["March"]


def test_a_step_hands_its_suites_functions_to_multiprocessing(tmp_path):
    (tmp_path / "my-suite.py").write_text("""
import multiprocessing, watchbill as wb

def square(side):
    return side * side

class Squares(wb.Step):
    def run(self):
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as children:
                assert children.map(square, [2, 3]) == [4, 9]

ocean = wb.Component("ocean")
task = wb.Task(ocean, "task")
task.add_step(Squares(ocean, "squares"))
ocean.add_task(task)
""")
    command = [sys.executable, "-m", "watchbill", "run", "my-suite.py", "-w", "work"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_tool_that_asks_a_question_gets_end_of_file_and_leaves_the_callers_input(script):
    process = script("""
        import subprocess
        with wb.Pool(1) as pool:
            print(repr(pool.submit(subprocess.check_output, ["cat"]).result()))
            print(type(pool.submit(input).exception()).__name__, input())
    """)
    assert process.communicate("typed\n", timeout=120)[0] == "b''\nEOFError typed\n"


def test_a_driver_may_use_the_steps_whole_memory_and_no_more(make_suite, engine):
    suite = make_suite(
        """
        @step(workers=4, memory="500MiB")
        def within(self, pool):
            held = b"x" * (300 << 20)
            time.sleep(1)  # for the resident to see it

        @step(workers=4, memory="500MiB")
        def beyond(self, pool):
            held = b"x" * (600 << 20)
            time.sleep(60)
        """,
        config=f"[pool]\nengine = {engine}",
    )
    suite.run(*flags(engine), status=1)
    assert suite.steps["within"]["status"] == "pass"
    assert "its declared limit is 500 MiB" in suite.steps["beyond"]["error"]


def test_a_large_recipe_is_not_sent_with_each_piece_and_leaves_no_file(output, tmp_path):
    assert output("""
        table = wb.Shared(len, bytes(70 << 20), memory=1)
        with Pool(4, shared=[table]) as pool:
            sizes = set(pool.map(lambda it: it.get() >> 20, [table] * 9))
            print(*sizes, pool.cost.bytes_moved >> 20)
    """) == ["70 0"]
    assert not list(tmp_path.glob(".watchbill-shared-*"))


def test_a_step_has_a_large_recipe_and_keeps_what_its_loader_prints(make_suite):
    suite = make_suite("""
        def load(ballast):
            print("loading", len(ballast) >> 20)
            return 7

        TABLE = wb.Shared(load, bytes(70 << 20), memory=1)

        @step(workers=1, shared=[TABLE])
        def reads(self, pool):
            assert pool.submit(TABLE.get).result() == 7
    """)
    suite.run()
    assert "loading 70" in suite.log("reads")


@on_every_pool()
def test_a_chunked_write_through_pieces_is_refused_and_a_read_is_not(pool, place):
    import dask
    import xarray as xr

    xr.Dataset({"t": ("x", list(range(100)))}).to_netcdf(place.directory / "in.nc")
    data = xr.open_dataset(place.directory / "in.nc", chunks=10)
    with data, dask.config.set(scheduler=pool):
        assert int(data.t.sum()) == 4950
        with pytest.raises(Exception, match=r"open for writing.*pool\.dask\(\)"):
            data.to_netcdf(place.directory / "out.nc")
