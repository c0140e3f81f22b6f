"""Runs a test's body in the process that has a pool: a step, or a script that made a wb.Pool.

    @on_every_pool()
    def test_squares(pool):
        assert pool.submit(pow, 3, 2).result() == 9

A body may also take `place`, a `Place`. The test's module is sent by value, as a script's would be.
"""

import inspect
import pickle
import subprocess
import sys
import traceback
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import NamedTuple

import cloudpickle

TESTS = Path(__file__).parent.parent
ENGINES = ("embedded", "dask")

# Each engine has four workers of one core; Dask's are on two nodes.
SHAPES = {
    "plain": {"workers": 4},
    "declared": {"workers": 4, "memory": 2000, "gpus": 2},
    "threaded": {"workers": 1, "pieces_per_worker": 2},
    "elastic": {"workers": 4, "min_workers": 1},
    "single": {"workers": 1},
}
ALLOCATIONS = {
    "embedded": {
        "local_nodes": 1,
        "cores_per_node": 4,
        "memory_per_node": 16384,
        "gpus_per_node": 2,
    },
    "dask": {"local_nodes": 2, "cores_per_node": 2, "memory_per_node": 16384, "gpus_per_node": 2},
}


def keywords_for(engine):
    """For a test that makes its own `wb.Pool`."""
    return {**ALLOCATIONS[engine], "engine": engine}


class Place(NamedTuple):
    directory: Path  # an empty one
    log: Path
    step: str | None


def serve(pool, address):
    with Listener(address) as listener, listener.accept() as test:
        while request := test.recv_bytes():
            try:
                body, keywords = pickle.loads(request)
                body(pool, **keywords)
                test.send(None)
            except BaseException:
                test.send(traceback.format_exc())


class Host:
    def __init__(self, suite, interface, engine, shape):
        from harness import wait_until

        self.suite = suite
        address = str(suite.directory / "socket")
        head = f"import sys; sys.path.append({str(TESTS)!r})\nfrom pool.hosts import serve\n"
        if interface == "step":
            suite.write(
                f"{head}@step(**{SHAPES[shape]})\ndef host(self, pool): serve(pool, {address!r})"
            )
            self.log, self.step = suite.work / "case_outputs" / "c_host.log", "c/host"
            self.process = suite.start(*flags(engine))
        else:
            keywords = {**SHAPES[shape], **ALLOCATIONS[engine], "engine": engine}
            suite.file.write_text(
                f"{head}import watchbill as wb\n"
                f"with wb.Pool(**{keywords}) as pool: serve(pool, {address!r})"
            )
            self.log, self.step = suite.directory / "output", None
            with self.log.open("a") as log:
                self.process = subprocess.Popen(
                    [sys.executable, suite.file],
                    cwd=suite.directory,
                    env=suite.environment,
                    stdout=log,
                    stderr=log,
                )

        def connect():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return Client(address)
            except OSError:
                return None

        self.connection = wait_until(connect)

    def call(self, body, directory):
        keywords = {}
        if "place" in inspect.signature(body).parameters:
            keywords["place"] = Place(directory, self.log, self.step)
        self.connection.send_bytes(cloudpickle.dumps((body, keywords)))
        return self.connection.recv()

    def close(self):
        self.suite.clean_up()
        self.connection.close()
        self.process.wait()


def flags(engine):
    return [f"--{key.replace('_', '-')}={value}" for key, value in ALLOCATIONS[engine].items()]


def on_every_pool(shape="plain", *, own=False, engines=ENGINES, interfaces=("step", "script")):
    """`own` gives the test a pool that no other will use."""
    import pytest

    def decorate(body):
        cloudpickle.register_pickle_by_value(sys.modules[body.__module__])

        @pytest.mark.parametrize("interface", interfaces)
        @pytest.mark.parametrize("engine", engines)
        def test(hosts, interface, engine, tmp_path):
            key = interface, engine, shape
            host = hosts.take(key)
            failure = "it did not return"
            try:
                failure = host.call(body, tmp_path)
            finally:
                hosts.keep(key, host) if failure is None and not own else host.close()
            if failure is not None:
                pytest.fail(failure, pytrace=False)

        test.__doc__ = body.__doc__
        return test

    return decorate
