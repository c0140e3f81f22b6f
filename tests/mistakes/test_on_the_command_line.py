"""Slips of the fingers, and impatience."""

import os
import signal
import subprocess
import sys

import pytest

from harness import WATCHBILL


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("rnu a.py", "did you mean 'run'?"),
        ("a.py", "watchbill run a.py -w work"),
        ("run a.py -w work --local_nodes 2", "did you mean '--local-nodes'?"),
        ("run a.py --workdir=work", "did you mean '--work_dir'?"),
        ("run a.py work", "a work directory goes after -w"),
        ("run", "see 'watchbill run --help'"),
        ("status work", "give it as -w work"),
    ],
)
def test_a_wrong_word_is_refused_with_what_was_meant(tmp_path, words, hint):
    (tmp_path / "work").mkdir()
    done = subprocess.run(
        [*WATCHBILL, *words.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.startswith("error: ")
    assert hint in done.stderr


@pytest.mark.parametrize("words", ["list analysis.py", "status -w work --json"])
def test_output_that_no_one_reads_is_no_error(make_suite, words):
    suite = make_suite("@step()\ndef one(self): pass")
    suite.run()
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        done = subprocess.run(
            [*WATCHBILL, *words.split()], cwd=suite.directory, stdout=unread, stderr=subprocess.PIPE
        )
    assert done.stderr == b""
    assert done.returncode in (0, 128 + signal.SIGPIPE)


INTERRUPT_THE_LOAD = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(event, arguments):
    if event == "import" and arguments[0] == "watchbill._core":
        os.kill(os.getpid(), signal.SIGINT)

sys.addaudithook(interrupt)
from watchbill.__main__ import main
main()
"""


def test_ctrl_c_while_the_core_loads_ends_the_command_quietly():
    done = subprocess.run([sys.executable, "-c", INTERRUPT_THE_LOAD], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
