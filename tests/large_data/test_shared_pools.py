"""Shared inputs that residents load for a pool."""

import json
import subprocess
import sys

import numpy as np
import pytest

import watchbill as wb

SCRIPT = """
import json, os
from multiprocessing import connection
import numpy as np, psutil, watchbill as wb

def read_all(shared, meeting):
    with connection.Client(meeting) as driver:
        driver.send((os.getpid(), float(shared.get().sum())))
        driver.recv()  # holds this worker until all sixteen have been measured

shared = wb.Shared(np.ones, 1 << 27, memory="1GiB")
size = {"local_nodes": 1, "cores_per_node": 16, "memory_per_node": "8GiB"}
with wb.Pool(16, shared=[shared], **size) as pool, connection.Listener(backlog=16) as meeting:
    for _ in range(16):
        pool.submit(read_all, shared, meeting.address)
    pieces = [meeting.accept() for _ in range(16)]
    sums = dict(piece.recv() for piece in pieces)
    held = sum(psutil.Process(pid).memory_full_info().pss for pid in sums)
    for piece in pieces:
        piece.send("done")
print(json.dumps({"sums": list(sums.values()), "gib": held / 2**30}))
"""


def test_sixteen_workers_hold_one_copy_of_a_gibibyte():
    found = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=120))
    assert found["sums"] == [1 << 27] * 16
    assert 1 <= found["gib"] <= 1.15


@pytest.mark.parametrize("engine", ["embedded", "dask"])
def test_each_node_loads_once_and_a_write_raises(tmp_path, engine):
    loads = tmp_path / "loads"

    def load():
        with loads.open("a") as file:
            print(wb.here().node, file=file)
        return np.arange(1000)

    def overwrite():
        shared.get()[0] = 1

    nodes = ["node0", "node1"] if engine == "dask" else ["node0"]
    shared = wb.Shared(load, memory=1)
    size = {"local_nodes": len(nodes), "cores_per_node": 2}
    with wb.Pool(2 * len(nodes), engine=engine, shared=[shared], **size) as pool:
        for node in nodes:
            there = pool.options(node=node, may_fail=True)
            with pytest.raises(ValueError, match="read-only"):
                there.submit(overwrite).result()
            assert list(there.map(lambda at: shared.get()[at], range(1000))) == list(range(1000))
    assert sorted(loads.read_text().split()) == nodes


def test_a_loader_that_fails_is_named():
    shared = wb.Shared(np.zeros, 3 << 20, "u1", memory=1)
    with (
        pytest.raises(Exception, match=r"zeros\(.*takes 4 MiB, but declares 1 MiB"),
        wb.Pool(1, shared=[shared]) as pool,
    ):
        pool.submit(shared.get).result()


def test_steps_share_one_load_of_a_file_that_an_earlier_step_made(make_suite):
    suite = make_suite("""
        here = Path(__file__).parent

        def load(path):
            with open(here / "loads", "a") as file:
                print("loaded", file=file)
            return path.read_text()

        mesh = wb.Shared(load, here / "mesh.txt", memory=1)

        @step()
        def make(self):
            (here / "mesh.txt").write_text("cells")

        @step(needs=["make"], shared=[mesh])
        def plain(self):
            assert mesh.get() == "cells"

        @step(needs=["make"], shared=[mesh], workers=2)
        def pooled(self, pool):
            assert list(pool.map(wb.Shared.get, [mesh] * 4)) == ["cells"] * 4
    """)
    for _ in range(2):  # the second run finds every step complete
        suite.run("--local-nodes", 1, "--cores-per-node", 4)
        assert (suite.directory / "loads").read_text() == "loaded\n"
