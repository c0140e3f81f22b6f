"""A graph of jobs, as watchbill's steps, Snakemake's rules, and HyperQueue's and Dask's tasks.

A job imports its modules, sleeps, and writes a file with the times at which it began and ended.
Run as a program, this gives the graph in jobs.json to the peer that is named.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from pathlib import Path


def read_graph():
    """`cores`, `imports`, `out`, and `jobs`: `seconds` and `parents` by name, parents first."""
    return json.loads(Path(os.environ["CONTEST_JOBS"]).read_text())


def job(path, seconds, imports, *_parents):
    start = time.time()
    for module in imports:
        importlib.import_module(module)
    time.sleep(seconds)
    Path(path).write_text(f"{start} {time.time()}")


def on_dask(graph):
    from contest.pools import Dask

    # Sleeping needs no process of its own, and few processes leave Dask's scheduler more CPU.
    dask = Dask(2, threads=graph["cores"] // 2)
    tasks = {
        name: (job, f"{graph['out']}/{name}", each["seconds"], graph["imports"], *each["parents"])
        for name, each in graph["jobs"].items()
    }
    dask.pool.get(tasks, list(tasks))
    dask.close()


def on_hyperqueue(graph):
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    from contest.jobs import job  # by name, as the workers will import it

    work, tasks = Job(), {}
    for name, each in graph["jobs"].items():
        arguments = (f"{graph['out']}/{name}", each["seconds"], graph["imports"])
        parents = [tasks[parent] for parent in each["parents"]]
        tasks[name] = work.function(job, args=arguments, deps=parents)
    with LocalCluster(worker_config=WorkerConfig(cores=graph["cores"])) as cluster:
        client = cluster.client()
        client.wait_for_jobs([client.submit(work)])


_SNAKEFILE = """
from contest.jobs import read_graph
GRAPH = read_graph()
JOBS = GRAPH["jobs"]

rule all:
    input: [f"out/{name}" for name in JOBS]

rule job:
    input: lambda wildcards: [f"out/{name}" for name in JOBS[wildcards.name]["parents"]]
    output: "out/{name}"
    params: seconds=lambda wildcards: f"{JOBS[wildcards.name]['seconds']:.6f}"
    shell: COMMAND
"""


def on_snakemake(graph):
    # A shell command is Snakemake's quickest kind of rule: `run` and `script` start it anew.
    imports = f"python -c 'import {', '.join(graph['imports'])}'; " if graph["imports"] else ""
    command = (
        f"a=$EPOCHREALTIME; {imports}sleep {{params.seconds}}; echo $a $EPOCHREALTIME >{{output}}"
    )
    Path("Snakefile").write_text(_SNAKEFILE.replace("COMMAND", repr(command)))
    options = ["--cores", str(graph["cores"]), "--scheduler", "greedy", "--quiet", "all"]
    os.execvp("snakemake", ["snakemake", *options])


if __name__ == "__main__":
    {"Dask": on_dask, "HyperQueue": on_hyperqueue, "Snakemake": on_snakemake}[sys.argv[1]](
        read_graph()
    )
