"""A node of a real Slurm job is killed, cut off, or frozen and then back."""

import time

import pytest

from harness import wait_until

CONFIG = "[residents]\nheartbeat_timeout = 6\n"

# Their memory puts a, b and c on a node each, and the model's ranks take the other cores.
SOURCE = """
top = Path(__file__).parent

def hold(step):
    (top / f"{wb.here().node}.step").write_text(step.name)
    while not (top / "go").exists():
        time.sleep(0.05)

for name in "abc":
    globals()[name] = hold
    task.add_step(Call(component, name, memory=2500))

@step(ntasks=9, min_tasks=9, memory=900)
def model(step):
    step.component.run_parallel_command(["sh", "-c", "touch $$.rank; sleep 600"], ntasks=9)

@step(ntasks=12, min_tasks=12)
def wide(step):
    pass

@step(ntasks=12, min_tasks=8)
def flexible(step):
    step.component.run_parallel_command(["touch", f"ran-on-{step.ntasks}"], ntasks=step.ntasks)

for later in ("wide", "flexible"):
    for name in "abc":
        task.steps[later].add_dependency(task.steps[name], required=False)
"""


@pytest.mark.parametrize("fault", ["kill", "cut", "freeze"])
def test_only_what_ran_there_fails_and_the_rest_goes_on(slurm, slurm_suite, fault):
    suite = slurm_suite(SOURCE, config=CONFIG, nodes=3)
    run = suite.start()
    wait_until(lambda: len(list(suite.path("model").glob("*.rank"))) == 9)
    wait_until(lambda: len(list(slurm.directory.glob("*.step"))) == 3)

    getattr(slurm, fault)("n3")
    (lost,) = wait_until(lambda: suite.events("node_lost"))
    assert lost["node"] == "n3"
    if fault == "cut":
        assert not slurm.processes("n3"), "its work must be gone before it is written off"
    (slurm.directory / "go").touch()
    if fault == "freeze":
        slurm.thaw("n3")
    output = suite.finish(run, 1)

    victim = (slurm.directory / "n3.step").read_text()
    statuses = {name: step["status"] for name, step in suite.steps.items()}
    assert statuses == {
        **{name: "fail" if name == victim else "pass" for name in "abc"},
        "model": "fail",
        "wide": "blocked",
        "flexible": "pass",
    }, output
    assert "n3" in suite.steps[victim]["error"]
    assert suite.path("flexible", "ran-on-8").exists()
    assert [event["why"] for event in suite.events("step_blocked")] == ["no_longer_fits"]
    finished = [event["step"] for event in suite.events("step_finished")]
    assert len(finished) == len(set(finished))
    wait_until(lambda: not suite.processes(), 10)


def test_a_lease_outlives_a_node_and_retries_what_ran_there(slurm, slurm_suite):
    suite = slurm_suite(
        """
        top = Path(__file__).parent

        def piece(number):
            (top / f"{wb.here().node}.busy").touch()
            while not (top / "go").exists():
                time.sleep(0.05)
            return number

        @step(workers=7, min_workers=1, retries=1)
        def pieces(step, pool):
            (top / "driver").write_text(wb.here().node)
            assert list(pool.map(piece, range(20))) == list(range(20))
        """,
        config=CONFIG,
    )
    run = suite.start()
    wait_until(lambda: len(list(slurm.directory.glob("*.busy"))) == 2)
    (other,) = {"n1", "n2"} - {(slurm.directory / "driver").read_text()}
    slurm.cut(other)
    wait_until(lambda: suite.events("worker_lost"))
    (slurm.directory / "go").touch()
    suite.finish(run, 0)
    assert {(e["node"], e["cause"]) for e in suite.events("worker_lost")} == {(other, "node_lost")}


def test_a_scheduler_that_stalls_with_its_sockets_full_loses_no_node(slurm, slurm_suite):
    suite = slurm_suite(
        """
        top = Path(__file__).parent

        @step(workers=1)
        def talk(step, pool):
            (top / "ready").touch()
            while not (top / "stopped").exists():
                time.sleep(0.05)
            for _ in range(400):  # each failure is an event for the scheduler
                pool.options(may_fail=True).submit(float, "x" * 1000).exception()
        """,
        config="[residents]\nheartbeat_timeout = 4\n",
    )
    run = suite.start()
    wait_until((slurm.directory / "ready").exists)
    (scheduler,) = (p for p in slurm.processes("login") if p.parent().name() == "salloc")
    scheduler.suspend()
    (slurm.directory / "stopped").touch()
    time.sleep(8)  # the stall itself: twice the timeout
    scheduler.resume()
    suite.finish(run, 0)
    assert not suite.events("node_lost")


def test_everything_ends_when_the_schedulers_own_node_is_lost(slurm, slurm_suite):
    suite = slurm_suite(SOURCE, batch=True, config=CONFIG, nodes=3)
    suite.start()
    wait_until(lambda: len(list(suite.path("model").glob("*.rank"))) == 9)
    slurm.cut("n1")  # first, so that the others hear nothing of its death
    slurm.kill("n1")
    wait_until(lambda: not slurm.processes("n2") + slurm.processes("n3"), 15)
