"""Real Open MPI programs, under Slurm and on pretend nodes."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

LAUNCH = """
def launch(step, *args):
    step.component.run_parallel_command(
        args, step.cpus_per_task, step.ntasks, step.openmp_threads, gpus=step.gpus
    )

# Each rank writes what it was given to a file of its own.
REPORT = [sys.executable, "-S", "-c", '''
import json, os, sys
seen = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "OURS")}
seen.update(cpus=sorted(os.sched_getaffinity(0)), args=sys.argv[1:])
seen.update(node=os.environ["WATCHBILL_RANK_OF"].split("/")[1], host=os.uname().nodename)
with open(f"rank{os.getpid()}.json", "w") as file:
    json.dump(seen, file)
''']
"""
PRETEND = ["--local-nodes", 2, "--cores-per-node", 2]


def ranks(suite, step):
    return [json.loads(path.read_text()) for path in suite.path(step).glob("rank*.json")]


def sums(suite, step):
    """The world size, host and sum that each rank printed."""
    return sorted(re.findall(r"rank \d+ of (\d+) on (\S+): sum (\d+)", suite.log(step)))


def test_an_allreduce_spans_three_nodes_during_pool_work(slurm_suite, allreduce):
    # Each waits for the other, so this passes only if they really run side by side.
    suite = slurm_suite(
        LAUNCH
        + f"""
here = Path({allreduce!r}).parent

def piece(number):
    (here / "working").touch()
    while not (here / "reduced").exists():
        time.sleep(0.02)
    return number

@step(workers=2, min_workers=2, timeout=60)
def pieces(step, pool):
    assert list(pool.map(piece, range(4))) == [0, 1, 2, 3]

@step(ntasks=9, min_tasks=9, timeout=60)
def model(step):
    launch(step, {allreduce!r}, here / "working")
    (here / "reduced").touch()
""",
        nodes=3,
    )
    suite.run()
    printed = sums(suite, "model")
    assert [(size, total) for size, _, total in printed] == [("9", "45")] * 9
    assert {host for _, host, _ in printed} == {"n1", "n2", "n3"}


def test_ranks_land_where_they_were_booked_on_uneven_nodes(slurm_suite):
    suite = slurm_suite(
        LAUNCH
        + """
@step(ntasks=5, min_tasks=5, gpus=4)
def model(step):
    os.environ["OURS"] = "set by the step"
    launch(step, *REPORT, "a b", ":", "$HOME", "")
""",
        batch=True,
        options=["--exclusive", "--mem=0", "--gpus-per-node=2"],
    )
    suite.run()
    found = ranks(suite, "model")
    (started,) = suite.events("step_started")
    assert len(found) == 5
    for share in started["shares"]:
        there = [rank for rank in found if rank["host"] == rank["node"] == share["node"]]
        assert len(there) == share["tasks"]
        assert {gpu for rank in there for gpu in rank["CUDA_VISIBLE_DEVICES"].split(",")} == {
            "0",
            "1",
        }
    assert all(rank["args"] == ["a b", ":", "$HOME", ""] for rank in found)
    assert {rank["OURS"] for rank in found} == {"set by the step"}


def test_a_job_of_one_node_opens_no_port_and_still_launches(slurm_suite, allreduce):
    suite = slurm_suite(
        LAUNCH
        + f"""
@step(ntasks=4, min_tasks=4)
def model(step):
    assert not subprocess.check_output("ss -Htanp | grep python || true", shell=True)
    assert "SLURM_JOB_NODELIST" not in os.environ
    launch(step, {allreduce!r})
""",
        batch=True,
        nodes=1,
    )
    suite.run()
    assert sums(suite, "model") == [("4", "n1", "10")] * 4


def test_an_ordinary_user_runs_across_nodes(slurm, slurm_suite, allreduce):
    become = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    can_import = slurm.on("login", [*become, sys.executable, "-c", "import watchbill"])
    if subprocess.run(can_import).returncode != 0:
        pytest.skip("this installation cannot be read by other users")
    shutil.chown(slurm.directory, "nobody")
    suite = slurm_suite(
        LAUNCH
        + f"""
@step(ntasks=5, min_tasks=5)
def model(step):
    launch(step, {allreduce!r})

@step(workers=6, min_workers=6)
def pieces(step, pool):
    assert 0 not in pool.map(lambda _: os.getuid(), range(12))
"""
    )
    at = suite.prefix.index("salloc")
    suite.prefix[at:at] = [*become, "env", f"HOME={slurm.directory}"]
    suite.run()
    assert [total for _, _, total in sums(suite, "model")] == ["15"] * 5


def test_under_slurm_a_launch_ends_with_its_step(slurm_suite):
    suite = slurm_suite(
        LAUNCH
        + """
@step(ntasks=5, min_tasks=5, timeout=3)
def endless(step):
    launch(step, "sh", "-c", "setsid sleep 600 & touch started; sleep 600")

@step(ntasks=3, min_tasks=3)
def one_rank_fails(step):
    launch(step, "sh", "-c", "[ $SLURM_PROCID = 1 ] && exit 3; sleep 600")
"""
    )
    suite.run(status=1)
    assert suite.path("endless", "started").exists()
    assert "timeout" in suite.steps["endless"]["error"]
    assert "sh (3 ranks on" in suite.steps["one_rank_fails"]["error"]


def test_plain_mpiexec_starts_residents_and_ranks_on_listed_hosts(slurm, make_suite, allreduce):
    # Open MPI reaches other hosts by a remote shell, for which `test-cluster on` stands in.
    shell = slurm.directory / "remote-shell"
    enter = " ".join(slurm.on("$host", [])[:-3])
    shell.write_text(f'#!/bin/sh\nhost=$1; shift\nexec env -i PATH=/usr/bin {enter} sh -c "$*"\n')
    shell.chmod(0o755)
    (slurm.directory / "hosts").write_text("n2 slots=2\r\nn3\r\n")
    cores = len(os.sched_getaffinity(0))
    suite = make_suite(
        LAUNCH
        + f"""
@step(ntasks={2 * cores}, min_tasks=2, timeout=60)
def model(step):
    assert not list(step.work_path("../..").glob(".watchbill-key*"))
    launch(step, {allreduce!r})
""",
        slurm.directory,
        config=f"[parallel]\nsystem = mpiexec\nhostfile = {slurm.directory}/hosts\n",
        prefix=slurm.on("login", ["env", f"OMPI_MCA_plm_rsh_agent={shell}"]),
    )
    suite.run()
    printed = sums(suite, "model")
    assert {host for _, host, _ in printed} == {"n2", "n3"}
    assert {int(size) for size, _, _ in printed} == {len(printed)}


def test_args_run_across_pretend_nodes_bound_to_their_cores(make_suite, built_allreduce):
    suite = make_suite(
        LAUNCH
        + f"""
model = wb.Step(component, "model", ntasks=4, min_tasks=4, openmp_threads=1)
model.args = [[{str(built_allreduce)!r}], REPORT]
task.add_step(model)

@step(ntasks=2, min_tasks=2, cpus_per_task=2, min_cpus_per_task=2, openmp_threads=2, gpus=2)
def threaded(step):
    launch(step, *REPORT)
"""
    )
    suite.run(*PRETEND, "--gpus-per-node", 1)
    assert [(size, total) for size, _, total in sums(suite, "model")] == [("4", "10")] * 4
    found = ranks(suite, "model")
    assert sorted(rank["node"] for rank in found) == ["node0", "node0", "node1", "node1"]
    assert {rank["CUDA_VISIBLE_DEVICES"] for rank in found} == {"-1"}
    threaded = ranks(suite, "threaded")
    for whole_node in threaded:
        parts = [rank["cpus"] for rank in found if rank["node"] == whole_node["node"]]
        assert sorted({cpu for part in parts for cpu in part}) == whole_node["cpus"]
        assert parts[0] != parts[1] or len(whole_node["cpus"]) == 1
    assert [rank["OMP_NUM_THREADS"] for rank in threaded] == ["2", "2"]
    assert "-1" not in [rank["CUDA_VISIBLE_DEVICES"] for rank in threaded]


@pytest.mark.usefixtures("built_allreduce")
def test_each_way_that_a_launch_fails_is_named(make_suite):
    suite = make_suite(
        LAUNCH
        + """
@step(ntasks=2, min_tasks=2, memory=200, timeout=60)
def hungry(step):
    launch(step, sys.executable, "-c", "import time; held = b'x' * 2**28; time.sleep(600)")

@step(ntasks=2, min_tasks=2)
def too_wide(step):
    step.component.run_parallel_command(["true"], ntasks=3)

@step()
def missing(step):
    launch(step, "./no-such-model")

@step()
def caught(step):
    try:
        launch(step, "sh", "-c", "exit 3")
    except subprocess.CalledProcessError as error:
        assert error.returncode == 3
    else:
        raise AssertionError
    launch(step, "true")

@step(workers=1)
def in_a_pool(step, pool):
    launch(step, "true")
"""
    )
    suite.run(*PRETEND, status=1)
    errors = {name: step["error"] for name, step in suite.steps.items()}
    assert "ran out of memory" in errors["hungry"]
    assert suite.steps["hungry"]["peak_memory_mib"] >= 100
    assert "3 tasks of 1 core, but its step has room for 2" in errors["too_wide"]
    assert "cannot run './no-such-model'" in suite.log("missing")
    assert errors["caught"] is None
    assert "a step of its own" in suite.log("in_a_pool")


def test_one_rank_runs_where_there_is_no_mpi(make_suite, tmp_path):
    suite = make_suite(
        LAUNCH
        + f"""
@step()
def one(step):
    launch(step, {shutil.which("true")!r})

@step(ntasks=2, min_tasks=2)
def two(step):
    launch(step, {shutil.which("true")!r})
"""
    )
    suite.environment["PATH"] = str(tmp_path)
    suite.run(*PRETEND, status=1)
    assert suite.steps["one"]["status"] == "pass"
    assert "cannot run 'mpiexec'" in suite.steps["two"]["error"]


def test_a_suite_that_starts_mpi_on_import_is_not_forked(make_suite, built_allreduce):
    linked = subprocess.check_output(["ldd", built_allreduce], text=True)
    library = re.search(r"=> (\S+/libmpi\S+)", linked)[1]
    suite = make_suite(
        f"""
        import ctypes
        ctypes.CDLL({library!r}, ctypes.RTLD_GLOBAL).MPI_Init(None, None)

        @step()
        def never(step):
            pass
        """
    )
    assert "initialised MPI" in suite.finish(suite.start(), 2)
