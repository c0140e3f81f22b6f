"""What the Dask engine opens, writes and spends, beyond the behaviour that both engines share."""

import contextlib
import ctypes
import os
import socket
import ssl
import subprocess
import sys
import threading
import time

import psutil
import pytest

import watchbill as wb

TWO_NODES = {"local_nodes": 2, "cores_per_node": 1}


@pytest.fixture(scope="module")
def pool():
    with wb.Pool(2, **TWO_NODES) as pool:
        yield pool


def workers_of(pool):
    pids = [pool.options(node=node).submit(os.getpid).result() for node in ("node0", "node1")]
    return [psutil.Process(pid) for pid in pids]


def ports_of(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def test_each_server_has_one_port_which_needs_the_key(pool):
    keyless = ssl.create_default_context()
    keyless.check_hostname = False
    keyless.verify_mode = ssl.CERT_NONE
    workers = workers_of(pool)
    with pool.dask() as client:
        for process in [*workers, psutil.Process(client.run_on_scheduler(os.getpid))]:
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


def test_idle_workers_send_no_heartbeats_and_run_no_monitors(pool):
    def wakings():
        return sum(psutil.Process(thread).num_ctx_switches().voluntary for thread in loops)

    def asleep():
        before = wakings()
        time.sleep(1.2)  # longer than the period of Dask's heartbeats and monitors
        return wakings() == before

    with pool.dask() as client:
        client.submit(abs, 1).result()
        # Only the event loops: a thread that has run a Dask task looks at its queue once a second.
        loops = client.run(threading.get_native_id).values()
    assert len(loops) == 2
    assert any(asleep() for _ in range(10))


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
