"""What a run prints, on a real pseudo-terminal and in a batch log."""

import os
import pty
import re
import select
import shlex
import subprocess
import termios

import pyte
import pytest

from harness import WATCHBILL

HELD = """
@step(workers=2)
def pooled(self, pool):
    list(pool.map(abs, range(7)))
    while not self.work_path("go").exists():
        time.sleep(0.02)

@step()
def broken_with_a_name_too_long_for_a_narrow_window(self):
    print("last words \\x1b[2J\\x1b]0;title\\x07")
    raise ValueError("no ocean")
"""


class Window:
    """A command on a pseudo-terminal, and the screen as a terminal emulator shows it."""

    def __init__(self, suite, columns, *arguments):
        self.screen = pyte.Screen(columns, 150)
        self.stream = pyte.ByteStream(self.screen)
        self.master, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (150, columns))
        self.process = subprocess.Popen(
            [*WATCHBILL, *map(str, arguments)],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env={**suite.environment, "TERM": "xterm", "NO_COLOR": ""},
        )
        os.close(terminal)

    @property
    def text(self):
        """Wrapped lines are joined again."""
        rows = (row.rstrip() + "\n" if row.endswith("  ") else row for row in self.screen.display)
        return "".join(rows).rstrip()

    def read(self):
        assert select.select([self.master], [], [], 100)[0], self.text
        try:
            self.stream.feed(os.read(self.master, 65536))
        except OSError:  # Linux's way of saying that the command has ended
            return False
        return True

    def wait_for(self, *words):
        while not all(word in self.text for word in words):
            assert self.read(), self.text

    def finish(self):
        while self.read():
            pass
        os.close(self.master)
        return self.process.wait()


@pytest.mark.parametrize("columns", [44, 160])
def test_live_display_shows_progress_in_place_and_leaves_only_what_matters(make_suite, columns):
    suite = make_suite(HELD)
    window = Window(suite, columns, "run", suite.file, "-w", suite.work, "--cores-per-node", 4)
    window.wait_for("1/2 done", "1 running", "1 failed", "/4 cores", "7/7 pieces")
    assert window.text.count("/2 done") == 1

    watcher = Window(suite, columns, "status", "-w", suite.work, "--watch")
    watcher.wait_for("custom: running", "7/7 pieces")
    suite.path("pooled", "go").touch()
    assert (window.finish(), watcher.finish()) == (1, 0)

    for shown in (window, watcher):
        assert "/2 done" not in shown.text
        assert shown.text.count("FAIL: 1 of 2 steps passed, 1 failed") == 1
    assert window.text.count("FAILED c/broken") == 1
    assert r"last words \x1b[2J" in window.text
    assert window.screen.title == ""
    assert window.screen.buffer[window.screen.cursor.y - 1][0].fg == "default"
    assert any(row[0].fg == "red" for row in window.screen.buffer.values())


def test_batch_log_is_plain_and_its_rerun_command_works(make_suite, tmp_path):
    (directory := tmp_path / "it's a $dir").mkdir()
    suite = make_suite(HELD.replace("while not", "while False and"), directory)
    output = suite.run("--cores-per-node", 4, status=1)
    assert not re.search("[\x00-\x09\x0b-\x1f]", output)
    assert re.search(
        r"lease +c/pooled: \d workers? \(target 2, minimum \d\) of 1 core each", output
    )
    assert re.search(r"pool +7 pieces in 1 lease; .* to start, .* to stop, .* idle", output)
    assert f"{suite.work}/custom_results.json" in output

    (failure,) = re.findall(r"^FAILED .*\n(?:  .*\n)+", output, re.MULTILINE)
    assert failure.count("Traceback") == 1
    assert "| last words" in failure
    command = failure.rpartition("rerun: ")[2].replace("watchbill serial", "")
    again = subprocess.run(
        ["sh", "-c", command.strip() + " " + shlex.join([*WATCHBILL, "serial"])],
        capture_output=True,
        text=True,
    )
    assert again.returncode == 1
    assert "ValueError: no ocean" in again.stdout
    assert (suite.work / suite.steps["pooled"]["log"]).exists()


def test_a_run_says_why_a_step_reruns_and_serial_speaks_as_polaris_does(make_suite, watchbill):
    source = "@step()\ndef only(self):\n    print({})"
    suite = make_suite(source.format(1))
    suite.run()
    suite.write(source.format(22))
    assert re.search(r"rerun +c/only: .*changed", suite.run())

    suite.path("only", "polaris_step_complete.log").unlink()
    output = watchbill("serial", cwd=suite.work)
    assert "\x1b" not in output
    assert "c/t\n  * step: only\n" in output
    assert re.search(
        r"execution: +SUCCESS\n +runtime: +0:00:\d\d\n +memory: +peak .*, held", output
    )
    assert re.search(r"Task Runtimes:\n0:00:\d\d PASS c/t\n.*\nPASS: All passed", output)
    log = (suite.work / suite.results["tasks"][0]["log"]).read_text()
    assert log.endswith("POLARIS TASK: PASS\n")
    assert log.count("POLARIS TASK") == 1
    assert "All tests passed" in (suite.work / "custom_output_for_pr.md").read_text()

    assert "already completed" in watchbill("serial", cwd=suite.work / "c" / "t")
    assert (suite.work / "c" / "t" / "task_results.json").exists()
