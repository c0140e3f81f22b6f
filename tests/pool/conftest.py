import subprocess
import sys
import textwrap

import pytest
from pool.hosts import ENGINES, Host, keywords_for

from harness import Suite, wait_until


class Hosts:
    """Pools that tests share, because starting one takes longer than most tests do."""

    def __init__(self, tmp_path_factory):
        self._directories = tmp_path_factory
        self.idle = {}

    def take(self, key):
        if key in self.idle:
            return self.idle.pop(key)
        suite = Suite(self._directories.mktemp("host"), config=f"[pool]\nengine = {key[1]}")
        try:
            return Host(suite, *key)
        except BaseException:
            suite.clean_up()
            raise

    def keep(self, key, host):
        self.idle[key] = host


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    hosts = Hosts(tmp_path_factory)
    yield hosts
    for host in hosts.idle.values():
        host.close()


@pytest.fixture
def script(make_suite):
    """Starts a script, and checks at the end that it has left no process behind."""
    suite = make_suite()

    def start(source):
        suite.file.write_text(f"import os, sys, time, watchbill as wb\n{textwrap.dedent(source)}")
        process = subprocess.Popen(
            [sys.executable, suite.file],
            cwd=suite.directory,
            stdin=subprocess.PIPE,
            env=suite.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        suite.started.append(process)
        return process

    yield start
    wait_until(lambda: not suite.processes())


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def output(script, engine):
    """Runs a script in which `Pool` makes a pool on each engine in turn, and gives its lines."""

    def run(source):
        head = f"import functools; Pool = functools.partial(wb.Pool, **{keywords_for(engine)})\n"
        process = script(head + textwrap.dedent(source))
        text, _ = process.communicate(timeout=120)
        assert process.returncode == 0, text
        return text.splitlines()

    return run
