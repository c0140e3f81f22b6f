"""What a pool's pieces mean for their step, its events and its cost."""

import pytest
from pool.hosts import ENGINES, flags

from harness import Suite

SOURCE = """
def fail(at=0):
    raise ValueError("bad month")

def fail_once(path):
    if not path.exists():
        path.touch()
        os._exit(1)

@step(workers=1)
def raised(self, pool):
    pool.options(name="march").submit(fail).result()

@step(workers=1)
def unseen(self, pool):
    pool.map(fail, range(3))

@step(workers=1)
def caught(self, pool):
    pool.options(name="april").submit(os._exit, 3).exception()

@step(workers=1)
def idle(self, pool):
    os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
    while not pool.cost.workers_lost:
        time.sleep(0.01)

@step(workers=1)
def abandoned(self, pool):
    pool.submit(time.sleep, 600)
    raise KeyError("the step's own")

@step(workers=1, retries=1)
def covered(self, pool):
    pool.submit(fail_once, self.work_path("tried"))
    pool.options(may_fail=True).submit(fail)
    stopped = pool.submit(time.sleep, 600)
    while not stopped.running():
        time.sleep(0.01)
    stopped.cancel()

@step(workers=2)
def costly(self, pool):
    list(pool.map(time.sleep, [0.05] * 4))
    list(pool.map(abs, range(50000)))
    pool.submit(bytes, 8 << 20)
"""


@pytest.fixture(scope="module", params=ENGINES)
def run(request, tmp_path_factory):
    suite = Suite(tmp_path_factory.mktemp("run"), SOURCE, f"[pool]\nengine = {request.param}")
    suite.engine = request.param
    try:
        suite.run(*flags(request.param), status=1)
        yield suite
    finally:
        suite.clean_up()


def events(run, kind, step):
    return [event for event in run.events(kind) if event["step"] == f"c/{step}"]


@pytest.mark.parametrize(
    "step, words",
    [
        ("raised", ["'march'", "c/raised", "on node", "ValueError: bad month"]),
        ("unseen", ["'fail[0]'", "bad month", "2 more"]),
        ("caught", ["'april'", "c/caught", "on node", "status 3"]),
        ("idle", ["a worker of step 'c/idle'", "SIGKILL"]),
        ("abandoned", ["the step's own"]),
    ],
)
def test_a_failure_fails_its_step_looked_at_or_not(run, step, words):
    assert run.steps[step]["status"] == "fail"
    assert [word for word in words if word not in run.steps[step]["error"]] == []


def test_the_log_has_the_traceback_from_the_worker(run):
    assert 'raise ValueError("bad month")' in run.log("unseen")


def test_retries_may_fail_and_cancelling_leave_the_step_passing(run):
    assert run.steps["covered"]["status"] == "pass"


def test_failures_losses_and_replacements_are_events(run):
    (failed,) = events(run, "piece_failed", "caught")
    assert (failed["piece"], failed["cause"]) == ("april", "exit")
    (lost,) = events(run, "worker_lost", "caught")
    assert events(run, "worker_started", "caught")[-1]["replaces"] == lost["worker"]
    assert events(run, "pieces", "unseen")[-1]["failed"] == 3


def test_events_account_for_every_piece_in_few_spans(run):
    reports = events(run, "pieces", "costly")
    spans = [span for report in reports for span in report["spans"]]
    assert reports[-1]["submitted"] == reports[-1]["done"] == 50005
    assert sum(span[3] for span in spans) == 50005 and len(spans) < 200
    assert sum(sum(report["durations"].values()) for report in reports) == 50005
    assert [end - start >= 0.049 for _, start, end, _, name in spans if name == "sleep"] == [
        True
    ] * 4


def test_the_cost_is_recorded_with_advice_on_large_results(run):
    (closed,) = events(run, "lease_closed", "costly")
    cost = closed["cost"]
    assert 0.2 <= cost["busy_seconds"] < cost["core_seconds"]
    assert cost["bytes_moved"] > 8 << 20 and cost["pieces"] == 50005
    assert any("return paths" in advice for advice in cost["advice"]) == (run.engine == "dask")


def test_a_resumed_step_skips_the_pieces_that_finished(make_suite):
    suite = make_suite("""
        def month(at, directory):
            with open(directory + "/ran", "a") as ran:
                print(at, file=ran)
            assert at != 2 or os.path.exists(directory + "/mended")
            Path(directory, f"{at}.txt").touch()
            return at * 10

        @step(workers=1)
        def months(self, pool):
            view = pool.options(outputs=lambda at, _: f"{at}.txt")
            assert list(view.map(month, range(3), [self.work_dir] * 3)) == [0, 10, 20]
    """)
    suite.run(status=1)
    suite.path("months", "mended").touch()
    suite.run()
    assert suite.path("months", "ran").read_text().split() == ["0", "1", "2", "2"]


def test_a_step_that_a_lost_node_leaves_short_of_workers_names_its_piece(make_suite):
    suite = make_suite("""
        def lose_node():
            import psutil
            psutil.Process().parents()[1].kill()
            time.sleep(600)

        @step(workers=4)
        def short(self, pool):
            (other,) = set(pool.lease.nodes) - {wb.here().node}
            pool.options(name="far", node=other).submit(lose_node)
    """)
    suite.finish(suite.start(*flags("dask")), 1)
    error = suite.steps["short"]["error"]
    assert "piece 'far' of step 'c/short'" in error and "its worker on node" in error
    assert [event["cause"] for event in suite.events("piece_failed")] == ["node_lost"]
