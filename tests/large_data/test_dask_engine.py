"""What the Dask engine opens, writes and spends, beyond the behaviour that both engines share."""

import ast
import contextlib
import ctypes
import os
import re
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import distributed
import psutil
import pytest

import watchbill as wb
from harness import wait_until

TWO_NODES = {"local_nodes": 2, "cores_per_node": 1}


@pytest.fixture(scope="module")
def pool():
    with wb.Pool(2, **TWO_NODES) as pool:
        yield pool


def servers_of(pool):
    """Every process of the pool that listens on a port."""
    worker = psutil.Process(pool.submit(os.getpid).result())
    scheduler = worker.parents()[2]  # above its fork server and its resident
    return [each for each in scheduler.children(recursive=True) if ports_of(each)]


def ports_of(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def test_each_server_has_one_port_which_needs_the_key(pool):
    keyless = ssl.create_default_context()
    keyless.check_hostname = False
    keyless.verify_mode = ssl.CERT_NONE
    assert len(servers_of(pool)) == 3  # a scheduler, and a worker for each node
    with pool.dask() as client:
        servers = servers_of(pool)
        assert len(servers) == 6
        for process in servers:
            (port,) = ports_of(process)
            assert port.ip == "127.0.0.1"
            greeting = b""  # which Dask sends to whoever it lets in
            with (
                contextlib.suppress(ssl.SSLError, ConnectionError),
                keyless.wrap_socket(socket.create_connection(port, timeout=30)) as caller,
            ):
                greeting = caller.recv(1)
            assert not greeting
        assert client.submit(abs, -1).result() == 1


def test_idle_servers_send_no_heartbeats_and_run_no_monitors(pool):
    def wakings():
        return sum(each.num_ctx_switches().voluntary for each in servers)

    def asleep():
        before = wakings()
        time.sleep(1.2)  # longer than the period of Dask's heartbeats and monitors
        return wakings() == before

    servers = servers_of(pool)
    assert len(servers) == 3 and any(asleep() for _ in range(10))


def test_a_driver_that_holds_the_gil_does_not_starve_its_workers(pool, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    futures = [pool.submit(time.sleep, 0.05) for _ in range(6)]
    futures.append(pool.submit(gate.write_text, ""))
    os.close(ctypes.PyDLL(None).open(bytes(gate), os.O_RDONLY))
    assert [future.exception() for future in futures] == [None] * 7


def test_a_node_whose_dask_worker_dies_gets_another(pool, tmp_path):
    def wait():
        os.mkfifo(tmp_path / "gate")
        (tmp_path / "gate").read_text()

    there = pool.options(node="node1")
    fork_server = there.submit(os.getppid).result()
    waiting = there.submit(wait)
    wait_until((tmp_path / "gate").exists)
    next(each for each in servers_of(pool) if each.ppid() == fork_server).kill()
    assert "the Dask worker of its node was killed by SIGKILL" in str(waiting.exception())
    assert there.submit(abs, -1).result() == 1


def test_a_function_crosses_the_network_once_a_node_and_the_driver_holds_few_descriptors():
    ballast, before = os.urandom(1 << 20), psutil.Process().num_fds()
    with wb.Pool(48, min_workers=48, local_nodes=2, cores_per_node=24) as wide:
        pids = set(wide.map(lambda at: time.sleep(0.2) or (ballast and os.getpid()), range(48)))
        assert len(pids) > 4 and wide.cost.bytes_moved < 3 << 20
        assert psutil.Process().num_fds() - before < 10


def test_no_private_name_of_dasks_is_used():
    for file in Path(wb.__file__).parent.glob("pool/dask/*.py"):
        tree = ast.parse(file.read_text())
        defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        for kind in (distributed.Client, distributed.Scheduler, distributed.Worker):
            private = {name for name in dir(kind) if re.match("_[^_]", name)}
            assert not private & (defined | used), file


def test_a_result_does_not_wait_behind_a_piece_that_holds_the_gil(pool, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")

    def hold():
        os.close(ctypes.PyDLL(None).open(bytes(gate), os.O_RDONLY))

    there = pool.options(node="node0")
    first, second = there.submit(time.sleep, 0.2), there.submit(hold)
    try:
        assert first.result(timeout=20) is None
    finally:
        gate.write_text("")
    second.result()


def test_bulk_passes_both_ways_at_once(pool):
    blocks = [os.urandom(size) for size in (0, 1, 16384, 16385, 262144, 5_000_001)] * 4
    assert list(pool.map(lambda block: block[::-1], blocks)) == [block[::-1] for block in blocks]


def test_pieces_need_no_file_no_route_and_no_dask_in_the_driver(tmp_path):
    script = """
import os, sys, watchbill as wb

def forbid(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        os._exit(7)

sys.addaudithook(forbid)  # forks inherit it
with wb.Pool(2, local_nodes=2, cores_per_node=1) as pool:
    assert list(pool.map(abs, [-1, -2])) == [1, 2]
    assert not {"dask", "distributed"} & sys.modules.keys()
    assert [name for _, _, names in os.walk(".") for name in names if "dask" in name] == []
    assert not any("dask" in directory for directory, _, _ in os.walk("."))
    with pool.dask() as client:
        assert client.submit(abs, -3).result() == 3
        files = [os.path.join(top, name) for top, _, names in os.walk(".") for name in names]
        assert files == []
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
