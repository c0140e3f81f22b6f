"""Interrupted or killed anywhere, a run leaves nothing behind and can be run again."""

import os
import signal

import psutil
import pytest

from harness import wait_until

SOURCE = """
    GO = Path(__file__).with_name("go")

    @step()
    def first(self):
        with self.work_path("runs").open("a") as runs:
            runs.write("x")

    @step(needs=["first"])
    def second(self):
        if not GO.exists():
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            self.work_path("pid.part").write_text(str(os.getpid()))
            self.work_path("pid.part").rename(self.work_path("pid"))
            signal.pause()
"""


def start_and_hold(suite, *arguments):
    run = suite.start(*arguments)
    wait_until(suite.path("second", "pid").exists)
    return run, psutil.Process(int(suite.path("second", "pid").read_text()))


def resume(suite):
    (suite.directory / "go").touch()
    suite.run()
    assert suite.path("first", "runs").read_text() == "x"
    assert {step["status"] for step in suite.steps.values()} == {"pass"}


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_cleanly(make_suite, sent):
    suite = make_suite(SOURCE)
    run, _ = start_and_hold(suite)
    run.send_signal(sent)
    suite.finish(run, 128 + sent)
    assert not suite.processes()
    assert suite.steps["first"]["status"] == "pass"
    assert suite.steps["second"]["status"] == "interrupted"
    resume(suite)


@pytest.mark.parametrize(
    "generations, status", [(1, 1), (2, 1), (3, -9)], ids=["fork server", "resident", "scheduler"]
)
def test_everything_below_a_killed_process_goes_with_it(make_suite, generations, status):
    suite = make_suite(SOURCE)
    run, step = start_and_hold(suite)
    step.parents()[generations - 1].kill()
    suite.finish(run, status)
    wait_until(lambda: not suite.processes())
    resume(suite)


def test_a_frozen_resident_loses_its_children_before_it_is_written_off(make_suite):
    suite = make_suite(SOURCE, config="[residents]\nheartbeat_timeout = 3\n")
    run, step = start_and_hold(suite)
    os.kill(step.parents()[1].pid, signal.SIGSTOP)
    wait_until(lambda: not step.is_running())
    assert not suite.events("node_lost")
    suite.finish(run, 1)
    assert "nothing was heard" in suite.steps["second"]["error"]
    assert not suite.processes()


def test_a_second_run_is_refused_and_told_who_has_the_directory(make_suite):
    suite = make_suite(SOURCE)
    run, _ = start_and_hold(suite)
    assert f"process {run.pid} on" in suite.finish(suite.start(), 2)
    assert run.poll() is None


def test_a_one_node_run_opens_no_port(make_suite):
    suite = make_suite("""
        @step(workers=1)
        def holds(self, pool):
            pool.submit(abs, -1).result()
            self.work_path("working").touch()
            signal.pause()
    """)
    suite.start()
    wait_until(suite.path("holds", "working").exists)
    processes = suite.processes()
    assert len(processes) == 5  # scheduler, resident, fork server, driver and worker
    assert [port for process in processes for port in process.net_connections("inet")] == []
