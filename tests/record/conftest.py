import subprocess

import pytest

from harness import WATCHBILL


@pytest.fixture(scope="session")
def watchbill():
    """Runs a command to its end, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0, cwd=None):
        done = subprocess.run(
            [*WATCHBILL, *map(str, arguments)],
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
