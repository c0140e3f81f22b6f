"""Is the pool worth it? The same analysis several ways, each timed as a whole command.

As root, nodes are those of tools/test-cluster, with one real core each. Otherwise they are pretend.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from contest.isolation import BENCH, ROOT, CouldNotRun, python_path, run_isolated, run_logged
from contest.rounds import Figures, describe_trial, pretend_nodes, run_pool_trial

from harness import WATCHBILL, Row, seconds

ONE_NODE = "pool, one 1-core node"
TWO_NODES = "pool, two 1-core nodes"
TWO_CORES = "pool, one 2-core node"
STEPS = "ordinary steps, two 1-core nodes"
PEERS = ["Dask", "a fork for each task"]
# The suite, its nodes, and their cores in all
SUITES = {
    ONE_NODE: ("pool_steps.py", 1, 1),
    TWO_NODES: ("pool_steps.py", 2, 2),
    TWO_CORES: ("pool_steps.py", 1, 2),
    STEPS: ("ocean_steps.py", 2, 2),
}


def rows(quick: bool) -> Iterator[Row]:
    sys.path.append(str(ROOT / "examples"))
    from contest.ocean_pieces import make_data

    with tempfile.TemporaryDirectory(prefix="wb") as home, slurm(Path(home)) as salloc:
        shared = Path(home, "shared")
        make_data(shared / "data" / "fine", *((200_000, 3) if quick else (2_000_000, 12)))
        make_data(shared / "data" / "coarse", 20_000, 12 if quick else 228)
        trial = partial(analyse, shared, salloc, set())
        trials = {name: partial(trial, name) for name in [*SUITES, *PEERS]}
        figures = Figures(trials, rounds=lambda _: 1 if quick else 3)
    note = (
        f"outputs are equal to the byte; nodes are {'real, under Slurm' if salloc else 'pretend'}"
    )
    row = partial(figures.row, "seconds", note=note, unit="s")
    yield row(
        [TWO_NODES],
        [ONE_NODE],
        work="The ocean analysis, on a second node",
        targets={ONE_NODE: 1.8},
    )
    yield row(
        [TWO_NODES, TWO_CORES],
        [STEPS, *PEERS],
        work="The ocean analysis on 2 cores",
        targets={"best": 1},
    )


def analyse(shared: Path, salloc: list[str] | None, digests: set[str], name: str, _: Path):
    directory = Path(tempfile.mkdtemp(dir=shared))  # where the nodes can see it
    sizes = {
        "data": str(shared / "data"),
        "workloads": ["ocean"],
        "imports": ["contest.ocean_pieces"],
        "warm_up": False,
    }
    if name in PEERS:
        taken = seconds(lambda: list(run_pool_trial(name, directory, 600, workers=2, **sizes)))
    else:
        suite, nodes, cores = SUITES[name]
        trial = json.dumps(describe_trial(directory, workers=cores, **sizes))
        command = [*WATCHBILL, "run", BENCH / "contest" / suite, "-w", directory / "work"]
        if salloc and nodes == cores:
            environment = {**os.environ, "PYTHONPATH": python_path(), "CONTEST_TRIAL": trial}
            command = [*salloc, f"-N{nodes}", *command]
            taken = seconds(lambda: run_logged(command, directory, 600, environment))
        else:
            command += pretend_nodes(nodes, cores)
            taken = seconds(lambda: run_isolated(command, directory, 600, CONTEST_TRIAL=trial))

    digest = hashlib.sha256()
    for path in sorted((directory / "out").iterdir()):
        digest.update(path.name.encode() + path.read_bytes())
    if digests and digest.hexdigest() not in digests:
        raise CouldNotRun("its outputs differ from the first run's")
    digests.add(digest.hexdigest())
    yield "seconds", taken


@contextlib.contextmanager
def slurm(home: Path) -> Iterator[list[str] | None]:
    """The start of a command line that runs in a new allocation, if there can be a cluster."""
    (home / "shared").mkdir()
    hidden = ROOT.is_relative_to("/tmp")  # each node has a /tmp of its own
    if os.geteuid() or hidden or not shutil.which("slurmd", path=os.environ["PATH"] + ":/usr/sbin"):
        yield None
        return
    settings = [f"TEST_CLUSTER_DIR={home}", "TEST_CLUSTER_PIN=1", "TEST_CLUSTER_CORES=1"]
    tool = ["env", *settings, str(ROOT / "tools" / "test-cluster")]
    try:
        subprocess.run([*tool, "up", "2"], check=True, capture_output=True)
        yield [*tool, "exec", "salloc", "--quiet", "--exclusive", "--mem=0"]
    finally:
        subprocess.run([*tool, "down"], check=True, capture_output=True)
