"""A real pool on many pretend nodes, whose pieces sleep for a second."""

from __future__ import annotations

import time

import psutil

import watchbill as wb
from contest.trial import note, read_trial
from contest.workloads import memory_of_all


def main():
    trial, own = read_trial(), psutil.Process()
    workers, rounds = trial["nodes"] * trial["cores"], trial["rounds"]
    descriptors, start = own.num_fds(), time.perf_counter()
    size = {"local_nodes": trial["nodes"], "cores_per_node": trial["cores"], "engine": "dask"}
    with wb.Pool(workers, min_workers=workers, **size) as pool:
        list(pool.map(time.sleep, [1] * workers))
        note(trial, workload="start", figure=time.perf_counter() - start - 1)
        start = time.perf_counter()
        assert list(pool.map(time.sleep, [1] * workers * rounds)) == [None] * workers * rounds
        note(trial, workload="busy", figure=100 * rounds / (time.perf_counter() - start))
        note(trial, workload="descriptors", figure=own.num_fds() - descriptors)
        note(trial, workload="memory", figure=memory_of_all())
        assert (pool.lease.workers, pool.cost.workers_lost) == (workers, 0)


if __name__ == "__main__":
    main()
