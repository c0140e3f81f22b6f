"""Every way a step can end badly is named, and takes nothing else with it."""

import sys

import pytest

TWO_NODES = ("--local-nodes", 2, "--cores-per-node", 2)


def test_failures_are_blamed_on_their_own_steps_and_the_rest_finish(make_suite):
    suite = make_suite("""
        def bad_piece(n):
            raise ArithmeticError(f"piece {n} is bad")

        @step()
        def raises(self):
            raise KeyError("no such month")

        @step(needs=["raises"])
        def dependant(self): ...

        @step(workers=2, min_workers=1)
        def piece_raises(self, pool):
            pool.submit(bad_piece, 7).result()

        @step(workers=2, min_workers=1)
        def piece_exits(self, pool):
            pool.submit(os._exit, 3).result()

        @step()
        def vanishes(self):
            os._exit(0)

        @step()
        def crashes(self):
            os.kill(os.getpid(), signal.SIGSEGV)

        @step()
        def fine(self): ...
    """)
    output = suite.run(*TWO_NODES, status=1)
    steps = suite.steps
    for name, words in {
        "raises": "no such month",
        "piece_raises": "piece 7 is bad",
        "piece_exits": "exited with status 3",
        "vanishes": "exited with status 0",
        "crashes": "SIGSEGV",
    }.items():
        assert steps[name]["status"] == "fail"
        assert words in steps[name]["error"]
        assert f"c/{name}" in output
    assert steps["dependant"]["status"] == "blocked"
    assert steps["fine"]["status"] == "pass"


def test_a_timeout_ends_even_a_daemon_before_the_core_is_reused(make_suite):
    suite = make_suite("""
        PID = Path(__file__).with_name("daemon.pid")

        @step(timeout=2, estimate=100)
        def stuck(self):
            subprocess.run(["sh", "-c", 'setsid sleep 600 & echo $! > "$0"', PID], check=True)
            signal.pause()

        @step(estimate=1)
        def afterwards(self):
            assert not Path("/proc", PID.read_text().strip()).exists()
    """)
    suite.run("--local-nodes", 1, "--cores-per-node", 1, status=1)
    assert "timeout of 2.0 s" in suite.steps["stuck"]["error"]
    assert suite.steps["afterwards"]["status"] == "pass"


@pytest.mark.parametrize(
    "source, words",
    [
        ("@step(cores=64, min_cores=64)\ndef wide(self): ...", ["c/wide", "64"]),
        ('@step(memory="900TiB")\ndef huge(self): ...', ["c/huge", "900 TiB"]),
        (
            "@step()\ndef reader(self): ...\n"
            'task.steps["reader"].add_input_file("a.nc", target="../nobody/a.nc")',
            ["c/reader", "a.nc"],
        ),
    ],
)
def test_an_impossible_suite_is_refused_before_anything_starts(make_suite, source, words):
    suite = make_suite("@step()\ndef fine(self): self.work_path('ran').touch()\n" + source)
    output = suite.run(*TWO_NODES, status=2)
    assert all(word in output for word in words), output
    assert not suite.path("fine", "ran").exists()


def test_a_failed_command_fails_though_the_caller_ignores_sigchld(make_suite):
    # An ignored signal is inherited, and for this one the kernel then discards exit statuses.
    ignoring = (
        "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    suite = make_suite(
        """
        model = wb.Step(component, "model")
        model.args = [["sh", "-c", "exit 3"]]
        task.add_step(model)
        """,
        prefix=[sys.executable, "-c", ignoring],
    )
    suite.run(status=1)
    assert "exited with status 3" in suite.steps["model"]["error"]


def test_steps_keep_their_logs_though_the_caller_closed_its_streams(make_suite):
    suite = make_suite(
        """
        @step(workers=1)
        def talks(self, pool):
            print("from the step")
            pool.submit(print, "from a piece").result()
        """,
        prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"],
    )
    suite.run()
    assert "from the step" in suite.log("talks")
    assert "from a piece" in suite.log("talks")
