"""The fork server has one thread, and what its children inherit does them no harm."""

import json

import pytest


def test_an_ordinary_analysis_environment_leaves_one_thread(make_suite):
    suite = make_suite("""
        import dask.array, matplotlib.pyplot, numpy, pyarrow, threadpoolctl, xarray
        import json

        def look(self):
            drawn = dask.array.random.random(1)
            self.work_path("seen").write_text(json.dumps({
                "server": len(os.listdir(f"/proc/{os.getppid()}/task")),
                "blas": sorted({pool["num_threads"] for pool in threadpoolctl.threadpool_info()}),
                "variable": os.environ["OMP_NUM_THREADS"],
                "drawn": [numpy.random.random(), float(drawn.compute(scheduler="sync")[0])],
            }))

        numpy.random.random(), dask.array.random.random(1)

        @step()
        def narrow(self):
            look(self)

        @step(cores=4, min_cores=4)
        def wide(self):
            look(self)
    """)
    suite.run("--local-nodes", 1, "--cores-per-node", 4)
    narrow, wide = (json.loads(suite.path(name, "seen").read_text()) for name in ("narrow", "wide"))
    assert narrow["server"] == wide["server"] == 1
    assert (narrow["blas"], narrow["variable"]) == ([1], "1")
    assert (wide["blas"], wide["variable"]) == ([4], "4")
    assert len({*narrow["drawn"], *wide["drawn"]}) == 4


def test_an_import_that_starts_a_native_thread_is_named(make_suite):
    suite = make_suite("import innocent\n@step()\ndef never(self): ...")
    (suite.directory / "innocent.py").write_text("import culprit\nimport csv")
    (suite.directory / "culprit.py").write_text(
        "import ctypes, wave\n"
        "libc = ctypes.CDLL(None)\n"
        "libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)\n"
        "import colorsys\n"
    )
    output = suite.run(status=2)
    assert "importing culprit" in output
    assert "innocent" in output
    assert "2 threads" in output
    assert "move that import" in output


def test_a_file_left_open_is_named_and_read_whole_by_every_child(make_suite):
    suite = make_suite(
        'TABLE = open(Path(__file__).with_name("table.txt"), "rb", buffering=0)\n'
        + "".join(f"@step()\ndef s{n}(self): assert TABLE.read() == b'12345'\n" for n in range(4))
    )
    (suite.directory / "table.txt").write_text("12345")
    assert "table.txt open" in suite.run()


def test_workers_read_an_inherited_hdf5_handle_as_one_process_does(make_suite):
    netcdf = pytest.importorskip("netCDF4")
    suite = make_suite("""
        import netCDF4
        DATA = netCDF4.Dataset(Path(__file__).with_name("data.nc"))

        def row(n):
            return DATA["v"][n].tolist()

        @step(workers=16, min_workers=16)
        def reads(self, pool):
            assert list(pool.map(row, range(256))) == [[n] * 500 for n in range(256)]
    """)
    with netcdf.Dataset(suite.directory / "data.nc", "w") as data:
        data.createDimension("row", 256)
        data.createDimension("x", 500)
        values = data.createVariable("v", "i4", ("row", "x"), zlib=True, chunksizes=(1, 500))
        values[:] = [[n] * 500 for n in range(256)]
    assert "data.nc open" in suite.run("--local-nodes", 1, "--cores-per-node", 16)


def test_a_file_left_open_for_update_is_refused(make_suite):
    suite = make_suite("""
        STORE = open(Path(__file__).with_name("store.db"), "w+b")

        @step()
        def never(self): ...
    """)
    assert "store.db open for update" in suite.run(status=2)


ONE_AFTER_ANOTHER = """
    import psutil

    def spares():
        return [each for each in psutil.Process().parent().children() if each.pid != os.getpid()]

    @step()
    def first(self):
        while not spares():
            os.sched_yield()
        (spare,) = spares()
        self.work_path("spare").write_text(str(spare.pid))
        if {kill}:
            spare.kill()
            spare.wait()

    @step()
    def second(self):
        self.work_path("pid").write_text(str(os.getpid()))
"""


@pytest.mark.parametrize("kill", [False, True])
def test_the_next_step_takes_the_spare_fork_unless_it_has_died(make_suite, kill):
    suite = make_suite(ONE_AFTER_ANOTHER.format(kill=kill))
    suite.run("--local-nodes", 1, "--cores-per-node", 1)
    spare = suite.path("first", "spare").read_text()
    assert (suite.path("second", "pid").read_text() != spare) == kill


@pytest.mark.parametrize("generator", ["MT19937", "PCG64"])
def test_no_step_inherits_numpys_state_or_its_cached_draw(make_suite, generator):
    suite = make_suite(
        f"import numpy\nnumpy.random.set_bit_generator(numpy.random.{generator}(1))\n"
        "numpy.random.normal()\n"
        + "".join(
            f"@step()\ndef s{n}(self): self.work_path('x').write_text(str(numpy.random.normal()))\n"
            for n in range(3)
        )
    )
    suite.run()
    assert len({suite.path(f"s{n}", "x").read_text() for n in range(3)}) == 3
