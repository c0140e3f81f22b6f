"""`pool.dask()`: a Dask client on a lease's own workers."""

import contextlib
import ctypes
import os
import signal

import dask
import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
import xarray as xr

import watchbill as wb

TWO_NODES = {"local_nodes": 2, "cores_per_node": 1}


@pytest.fixture(scope="module")
def pool():
    with wb.Pool(2, memory="400MiB", **TWO_NODES) as pool:
        yield pool


def test_xarray_computes_on_the_lease(pool):
    def where(block):
        return np.full(block.shape, wb.here().node, "U5")

    nodes = xr.DataArray(da.zeros(40, chunks=1).map_blocks(where, meta=np.empty(0, "U5")))
    with pool.dask() as client:
        assert set(nodes.compute().values) == {"node0", "node1"}
        assert "processes=2" in repr(client)
        assert "Client" in client._repr_html_()
    assert set(nodes.compute().values) == {os.uname().nodename[:5]}


def test_netcdf_is_written_and_closed(pool, tmp_path):
    field = xr.DataArray(da.arange(400.0, chunks=50), dims="cell", name="ssh")
    with pool.dask():
        field.to_netcdf(tmp_path / "ssh.nc")
    xr.Dataset({"sst": 1}).to_netcdf(tmp_path / "ssh.nc", mode="a")
    assert xr.load_dataset(tmp_path / "ssh.nc").ssh.values.tolist() == list(range(400))


def test_a_shuffle_between_workers(pool):
    grid = np.arange(10_000.0).reshape(100, 100)
    with pool.dask():
        columns = da.from_array(grid, chunks=(10, -1)).rechunk((-1, 10), method="p2p")
        np.testing.assert_array_equal(columns.compute(), grid)


def test_a_block_leaves_the_pools_own_workers_as_they_were():
    with wb.Pool(2, local_nodes=1, cores_per_node=2) as pool:
        worker = pool.submit(os.getpid).result()
        with pool.dask() as client:
            assert len(client.nthreads()) == 2
            assert da.ones(100, chunks=10).sum().compute() == 100
            ours = list(client.run(os.getpid).values())
        assert not any(map(psutil.pid_exists, ours))
        assert (pool.engine, pool.submit(os.getpid).result()) == ("embedded", worker)


def test_the_callers_settings_and_client_are_left_as_found(pool):
    quiet = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=0, **quiet) as own, dask.config.set(scheduler="threads"):
        before = dask.config.serialize(dask.config.config)
        with pool.dask() as client:
            assert distributed.get_client() is client
            assert dask.delayed(lambda: wb.here().node)().compute().startswith("node")
        assert dask.config.serialize(dask.config.config) == before
        assert distributed.default_client() is own


def test_nothing_outlives_the_block(pool):
    with pytest.raises(ZeroDivisionError), pool.dask() as client:
        client.publish_dataset(kept=da.ones(100, chunks=10).persist())
        client.submit(divmod, 1, 0).result()
    with pool.dask() as client:
        assert not client.list_datasets()
        assert list(client.run(lambda dask_worker: len(dask_worker.data)).values()) == [0, 0]


def test_spilling_follows_the_declared_memory_and_is_cleared_away(pool):
    with pool.dask() as client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        assert [worker["memory_limit"] for worker in workers] == [200 << 20] * 2
        data = da.random.default_rng(1).integers(0, 9, (64, 1 << 20), chunks=(1, -1))
        held = data.persist()
        distributed.wait(held)
        directories = client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert all(os.listdir(f"{directory}/storage") for directory in directories)
        assert held.sum().compute() == data.sum().compute(scheduler="synchronous")
    assert not any(map(os.path.exists, directories))


def test_holding_the_gil_does_not_lose_a_worker(monkeypatch):
    # A user's own Dask settings reach the workers, and these would drop one within a second.
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "200ms")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "200ms")
    with wb.Pool(2, **TWO_NODES) as pool, pool.dask() as client:
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.worker_ttl) is None
        first, second = client.nthreads()
        made = client.submit(os.urandom, 8, workers=first)
        value = made.result()
        holding = client.submit(lambda _: ctypes.PyDLL(None).sleep(2), made, workers=first)
        assert client.submit(bytes, made, workers=second).result() == value
        assert holding.result() == 0


@pytest.mark.parametrize("when", ["running", "holding a result"])
def test_a_lost_worker_is_final_and_nothing_runs_twice(tmp_path, when):
    runs = tmp_path / "runs"

    def task():
        with runs.open("a") as file:
            print(wb.here().node, file=file)
        return os._exit(3) if when == "running" else os.getpid()

    recovered = False
    with contextlib.suppress(wb.WorkerLost), wb.Pool(2, **TWO_NODES) as pool:
        with pytest.raises(wb.WorkerLost) as lost, pool.dask() as client:
            future = client.submit(task, key="doomed")
            os.kill(future.result(), signal.SIGKILL)
            client.submit(abs, future).result()
        assert lost.value.cause == ("exit" if when == "running" else "signal")
        if when == "running":
            assert lost.value.piece == "doomed"
            assert "Dask's task doomed" in str(lost.value)
        else:
            assert lost.value.piece != "doomed"
        assert runs.read_text().split() == [lost.value.node]
        assert list(pool.map(abs, range(-4, 0))) == [4, 3, 2, 1]
        with pool.dask():
            assert da.ones(100, chunks=10).sum().compute() == 100
        recovered = True
    assert recovered


@pytest.mark.parametrize("node", ["node0", "node1"])  # the first has Dask's scheduler too
def test_a_lost_node_is_final_and_nothing_runs_twice(tmp_path, node):
    runs = tmp_path / "runs"

    def end_own_resident():
        with runs.open("a") as file:
            print(wb.here().node, file=file)
        psutil.Process().parent().parent().kill()  # above the fork server
        signal.pause()

    with contextlib.suppress(wb.WorkerLost), wb.Pool(2, min_workers=1, **TWO_NODES) as pool:
        with pytest.raises(wb.WorkerLost) as lost, pool.dask() as client:
            nodes = client.run(lambda: wb.here().node)
            worker = next(address for address in nodes if nodes[address] == node)
            client.submit(end_own_resident, workers=worker, allow_other_workers=True).result()
        survivor = pool.submit(lambda: wb.here().node).result()
    assert (lost.value.cause, lost.value.node) == ("node_lost", node)
    assert runs.read_text().split() == [node]
    assert {survivor, node} == {"node0", "node1"}


def test_after_a_loss_every_way_of_waiting_raises():
    checked = []
    with pytest.raises(wb.WorkerLost), wb.Pool(2, **TWO_NODES) as pool, pool.dask() as client:
        future = client.submit(os._exit, 1)
        for wait in (
            lambda: [done.result() for done in distributed.as_completed([future])],
            lambda: distributed.wait(future),
            lambda: client.submit(abs, 1).result(),
            lambda: client.scatter(1),
            da.ones(4).compute,
        ):
            with pytest.raises(wb.WorkerLost):
                wait()
            checked.append(wait)
    assert len(checked) == 5


def test_a_task_over_the_memory_limit_is_named_and_does_not_hang():
    def hoard():
        held = np.ones(1 << 26)
        signal.pause()
        return held

    with (
        pytest.raises(wb.WorkerLost) as lost,
        wb.Pool(1, memory="200MiB", engine="dask") as pool,
        pool.dask() as client,
    ):
        client.submit(hoard).result()
    assert lost.value.cause == "memory"
