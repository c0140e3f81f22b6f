"""What Dask spilled does not outlast the step."""

SOURCE = """
@step(workers=1)
def spills(self, pool):
    if not (Path(__file__).parent / "mended").exists():
        with pool.dask():
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_rerun_clears_what_a_killed_driver_left(make_suite):
    suite = make_suite(SOURCE)
    suite.run(status=1)
    assert list(suite.path("spills").glob("dask-spill-*"))
    (suite.directory / "mended").touch()
    suite.run()
    assert not list(suite.path("spills").glob("dask-spill-*"))
