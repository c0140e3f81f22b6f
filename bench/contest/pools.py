"""Each contender behind the same few methods, set up as its own documentation advises."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ANALYSIS_IMPORTS = ["numpy", "xarray", "matplotlib.figure"]

_DASK_CLUSTER = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
_inherited = []


class Unsupported(Exception):
    """The contender has no way to do this."""


class Pool:
    """`load` makes an input for all the workers; a piece hands `self.input` to `fetch`."""

    library = "concurrent.futures"  # imported before any clock starts
    closures = True

    def submit(self, function, *args):
        return self.pool.submit(function, *args)

    def result(self, handle):
        return handle.result()

    def gather(self, handles):
        return [self.result(handle) for handle in handles]

    def map(self, function, items):
        """In four chunks a worker, which is how `multiprocessing.Pool.map` does it."""
        size = -(-len(items) // (4 * self.workers))
        chunks = [items[at : at + size] for at in range(0, len(items), size)]
        done = self.gather([self.submit(_map_chunk, function, chunk) for chunk in chunks])
        return [result for chunk in done for result in chunk]

    def close(self):
        self.pool.shutdown()


def _map_chunk(function, chunk):
    return list(map(function, chunk))


def fetch(handle):
    return _inherited[0] if handle is None else handle.get() if hasattr(handle, "get") else handle


class Watchbill(Pool):
    library = "watchbill.pool"

    def __init__(self, workers, load=None, preload=(), **size):
        import watchbill as wb

        self.input = load and wb.Shared(load, memory=load.mib)
        shared = [self.input] if load else []
        self.pool = wb.Pool(workers, shared=shared, preload=list(preload), **size)

    def map(self, function, items):
        return list(self.pool.map(function, items))


class Lease(Watchbill):
    """The pool that a step was handed."""

    def __init__(self, pool):
        self.pool = pool


class Multiprocessing(Pool):
    library = "multiprocessing.pool"
    closures = False

    def __init__(self, workers, load=None, preload=()):
        self.input = None
        _inherited[:] = [load()] if load else []
        self.pool = self.context().Pool(workers)

    def context(self):
        return multiprocessing.get_context("fork")

    def submit(self, function, *args):
        return self.pool.apply_async(function, args)

    def result(self, handle):
        return handle.get()

    def map(self, function, items):
        return self.pool.map(function, items)

    def close(self):
        self.pool.close()
        self.pool.join()


class Dragon(Multiprocessing):
    library = "dragon"
    closures = True

    def context(self):
        multiprocessing.set_start_method("dragon")
        return multiprocessing


class ProcessPool(Pool):
    closures = False

    def __init__(self, workers, load=None, preload=()):
        self.pool = ProcessPoolExecutor(workers)


class Loky(Pool):
    library = "loky"

    def __init__(self, workers, load=None, preload=()):
        import loky

        self.pool = loky.get_reusable_executor(workers)


class Dask(Pool):
    library = "distributed"

    def __init__(self, workers, load=None, preload=(), threads=1):
        from distributed import Client

        self.pool = Client(n_workers=workers, threads_per_worker=threads, **_DASK_CLUSTER)
        self.input = load and self.pool.scatter(load(), broadcast=True, hash=False)

    def submit(self, function, *args):
        return self.pool.submit(function, *args, pure=False)

    def gather(self, handles):
        return self.pool.gather(handles)

    def close(self):
        self.pool.close()


def make_key():
    """A file in the trial's directory, with a new key and its certificate."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=trial"
    made = subprocess.run([*command.split(), "-keyout", "-"], capture_output=True, check=True)
    (file := Path("key.pem").absolute()).write_bytes(made.stdout)
    return file


class DaskWithTls(Dask):
    """A large array is scattered straight to a worker, which is Dask's quickest way."""

    def __init__(self, workers, load=None, preload=()):
        from distributed import Client, LocalCluster, Security

        key, roles = str(make_key()), ("client", "scheduler", "worker")
        files = {f"tls_{role}_{part}": key for role in roles for part in ("cert", "key")}
        security = Security(require_encryption=True, tls_ca_file=key, **files)
        cluster = LocalCluster(
            n_workers=workers, threads_per_worker=1, security=security, **_DASK_CLUSTER
        )
        self.pool = Client(cluster, direct_to_workers=True)

    def close(self):
        self.pool.shutdown()

    def submit(self, function, *args):
        args = [self.pool.scatter(a, hash=False) if hasattr(a, "nbytes") else a for a in args]
        return super().submit(function, *args)


class Frisky(Pool):
    library = "frisky.cluster"

    def __init__(self, workers, load=None, preload=()):
        import frisky

        # TCP, as it would be across nodes. And unless its scheduler's address is a loopback one,
        # Frisky asks the clouds' metadata addresses where it is.
        self.cluster = frisky.LocalCluster(
            workers,
            processes=True,
            transport="tcp",
            dashboard_address="127.0.0.1:0",
            silence_summary=True,
        )
        self.pool = self.cluster.get_client()

    def gather(self, handles):
        return self.pool.gather(handles)

    def close(self):
        self.pool.close()
        self.cluster.close()


class Ray(Pool):
    library = "ray"

    def __init__(self, workers, load=None, preload=()):
        import ray

        ray.init(address="local", num_cpus=workers, include_dashboard=False)
        self.ray = ray
        self.remotes = {}
        self.input = load and ray.put(load())

    def submit(self, function, *args):
        if function not in self.remotes:
            self.remotes[function] = self.ray.remote(function)
        return self.remotes[function].remote(*args)

    def result(self, handle):
        return self.ray.get(handle)

    gather = result

    def close(self):
        self.ray.shutdown()


class Parsl(Pool):
    library = "parsl"

    def __init__(self, workers, load=None, preload=()):
        import parsl
        from parsl.executors import HighThroughputExecutor

        executor = HighThroughputExecutor(
            address="127.0.0.1",  # or it asks a public service for its address
            max_workers_per_node=workers,
            cores_per_worker=min(1, os.cpu_count() / (workers + 1e-6)),
        )
        config = parsl.Config(
            [executor], usage_tracking=0, initialize_logging=False, strategy_period=0.1
        )
        self.pool = parsl.load(config)
        self.make_app = parsl.python_app
        self.apps = {}

    def submit(self, function, *args):
        if function not in self.apps:
            self.apps[function] = self.make_app(function)
        return self.apps[function](*args)

    def close(self):
        self.pool.cleanup()


class ForkEach(Pool):
    """MPAS-Analysis's manner: a forked process for each task, a fixed number at a time."""

    library = "multiprocessing.connection"

    def __init__(self, workers, load=None, preload=()):
        self.workers = workers
        self.running = {}

    def submit(self, function, *args):
        if len(self.running) == self.workers:
            ended, *_ = multiprocessing.connection.wait(self.running)
            self.running.pop(ended).join()
        process = multiprocessing.get_context("fork").Process(target=function, args=args)
        process.start()
        self.running[process.sentinel] = process
        return process

    def result(self, handle):
        handle.join()
        if handle.exitcode:
            raise RuntimeError(f"a task ended with status {handle.exitcode}")

    def close(self):
        pass
