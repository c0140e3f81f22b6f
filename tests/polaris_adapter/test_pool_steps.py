"""Polaris steps that define `run_with_pool` or `run_pieces`."""

import json
import sys
import textwrap

import pytest
import xarray as xr
from polaris_adapter.directories import HAVE_POLARIS, MARKER, Directory
from polaris_adapter.ocean_suite import POLARIS

from harness import ROOT, WATCHBILL

WORK = """
import logging, os, signal, sys, threading

count = 0

def scaled(x):
    return 2 * x

def speak(x, y):
    global count
    count += 1
    if x == 1:
        print("printed")
        os.write(2, b"written\\n")
        logging.info("logged")
    return x + y, count, os.getcwd()

def misbehave(how):
    if how == "waits":
        signal.pause()
    actions = {
        "raises": lambda: 1 / 0,
        "exits": sys.exit,
        "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "returns a lock": threading.Lock,
    }
    return actions[how]()
"""


def run(tmp_path, kind, code, status=0, **attributes):
    (tmp_path / "work_of_mine.py").write_text(WORK)
    code = "import pytest, work_of_mine as mine\n" + textwrap.dedent(code)
    there = Directory(tmp_path, {"t": {"a": {"kind": kind, "code": code, **attributes}}})
    there.resume(status=status)
    return there


def summary(there):
    return json.loads((there / "a/polaris_pieces.json").read_text())


@pytest.mark.parametrize(
    "declared, workers",
    [
        ({}, (1, 1)),
        ({"cpus_per_task": 64, "min_cpus_per_task": 3}, (64, 3)),
        ({"cores": 8, "min_cores": 4, "cores_per_worker": 2}, (4, 2)),
        ({"workers": 9, "min_workers": 2}, (9, 2)),
    ],
)
def test_a_lease_is_sized_from_what_the_step_declares(tmp_path, declared, workers):
    there = run(tmp_path, "Pooled", "assert list(pool.map(abs, [-1, 2])) == [1, 2]", **declared)
    pool = there.plan()["steps"][0]["pool"]
    assert (pool["workers"], pool["min_workers"]) == workers


@pytest.mark.parametrize("kind, name", [("Pooled", "pool"), ("HandsOut", "pieces")])
def test_an_edit_to_a_piece_reruns_its_step(tmp_path, kind, name):
    there = run(tmp_path, kind, f"Path('out').write_text(str(*{name}.map(mine.scaled, [4])))")
    assert there.resume() == {}
    there.edit("../work_of_mine.py", "2 * x", "10 * x")
    function = "scaled in " if sys.version_info >= (3, 12) else ""
    assert f"{function}work_of_mine.py" in there.resume()["a"]
    assert (there / "a/out").read_text() == "40"


def test_pieces_are_fresh_forks_with_logs_of_their_own(tmp_path):
    code = """
        mine.count = 50
        assert pieces.cores == len(pieces.slots) == 4
        assert pieces.map(mine.speak, [], []) == []
        for _ in range(2):
            got = pieces.map(mine.speak, range(5), [10] * 5)
            assert got == [(10 + x, 1, self.work_dir) for x in range(5)], got
        with pytest.raises(ValueError):
            pieces.map(mine.speak, [1], [1, 2])
        with pytest.raises(TypeError, match="top level of a module"):
            pieces.map(lambda x: x, [1])
        assert {record["outcome"] for record in pieces.records} == {"done"}
    """
    there = run(tmp_path, "HandsOut", code, cores=64, min_cores=4)
    logs = {file.name: file.read_text() for file in (there / "a/pieces").iterdir()}
    assert logs == dict.fromkeys(("piece_0001.log", "piece_0006.log"), "printed\nwritten\nlogged\n")
    assert [summary(there)[name] for name in ("pieces", "failed", "cores")] == [10, 0, 4]


@pytest.mark.parametrize(
    "how, cause",
    [
        ("raises", "ZeroDivisionError"),
        ("exits", "SystemExit"),
        ("dies", "SIGKILL"),
        ("returns a lock", "cannot pickle"),
    ],
)
def test_a_failed_piece_stops_the_others_and_the_step_may_go_on(tmp_path, how, cause):
    code = f"""
        with pytest.raises(RuntimeError, match={cause!r}) as caught:
            pieces.map(mine.misbehave, ["waits", {how!r}, "waits"])
        failure = caught.value
        assert (type(failure).__name__, failure.index) == ("PieceFailed", 1)
        assert failure.node in ("node0", "node1")
        assert pieces.map(mine.scaled, [1, 2]) == [2, 4]
    """
    there = run(tmp_path, "HandsOut", code, cores=2, min_cores=2)
    assert (summary(there)["pieces"], summary(there)["failed"]) == (4, 2)
    assert not (there / "a/pieces").exists()


def test_a_failure_is_raised_as_later_polariss_own_error(tmp_path):
    code = """
        import sys, types
        class PieceFailed(RuntimeError):
            def __init__(self, message, index, node, log=None):
                super().__init__("theirs: " + message)
        sys.modules["polaris.run.pieces"] = types.SimpleNamespace(PieceFailed=PieceFailed)
        pieces.map(mine.misbehave, ["raises"])
    """
    there = run(tmp_path, "HandsOut", code, status=1)
    assert "theirs: piece 0 of misbehave failed on node" in there.steps["a"]["error"]
    assert summary(there)["failed"] == 1


def test_dask_holds_the_steps_cores_until_its_block_ends(tmp_path):
    code = """
        import distributed
        with pieces.dask() as client:
            assert distributed.get_client() is client
            assert client.submit(mine.scaled, 4).result() == 8
            with pytest.raises(RuntimeError, match="inside pieces.dask"):
                pieces.map(mine.scaled, [1])
            with pytest.raises(RuntimeError, match="inside pieces.dask"), pieces.dask():
                pass
        assert pieces.map(mine.scaled, [1]) == [2]
    """
    assert summary(run(tmp_path, "HandsOut", code, cores=2, min_cores=2))["dask_workers"] == 2


def test_a_lost_dask_worker_is_raised_as_later_polariss_own_error(tmp_path):
    code = """
        import sys, types
        class WorkerLost(RuntimeError):
            def __init__(self, message, node, log=None):
                super().__init__(f"theirs, on {node}")
        sys.modules["polaris.run.dask_workers"] = types.SimpleNamespace(WorkerLost=WorkerLost)
        with pieces.dask() as client:
            client.submit(mine.misbehave, "dies").result()
    """
    there = run(tmp_path, "HandsOut", code, status=1, cores=2, min_cores=2)
    assert "theirs, on node" in there.steps["a"]["error"]


def test_pieces_reach_both_nodes_of_a_slurm_job(slurm):
    code = "import socket, operator; pieces.map(operator.call, [socket.gethostname] * 200)"
    step = {"kind": "HandsOut", "code": code, "cores": 8, "min_cores": 8}
    there = Directory(slurm.directory, {"t": {"a": step}}, "system = slurm")
    there.call(slurm.in_salloc([*WATCHBILL, "parallel", "-w", there.work]))
    assert summary(there)["hosts"] == ["n1", "n2"]


def test_the_manuals_step_runs_under_both_programs(tmp_path):
    page = (ROOT / "docs/polaris.md").read_text()
    (tmp_path / "means.py").write_text(page.split("```python\n")[1].split("```")[0])
    files = [f"{tmp_path}/{month}.nc" for month in range(3)]
    for month, file in enumerate(files):
        xr.Dataset({"ssh": ("x", [month, month + 1])}).to_netcdf(file)
    there = Directory(tmp_path, {"t": {"means": {"kind": "means:Means", "files": files}}})
    there.resume()
    assert json.loads((there / "means/means.json").read_text()) == [0.5, 1.5, 2.5]
    assert there.steps["means"]["pool"]["pieces"] == 3
    if HAVE_POLARIS:
        for name in ("means.json", MARKER):
            (there / "means" / name).unlink()
        there.call([*POLARIS, "serial"], there / "means")
        assert json.loads((there / "means/means.json").read_text()) == [0.5, 1.5, 2.5]
