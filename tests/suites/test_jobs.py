"""Machines and job scripts, and the example component that the manual walks through."""

import json
import shutil
import subprocess

import pytest
from command_line import Project

from harness import ROOT

SOURCE = """
    model = Write(ocean, "model", ntasks=64, min_tasks=16)
    task("t", model, *(Write(ocean, f"s{n}") for n in range(24)))
"""
SLURM = """
    [parallel]
    system = slurm
    account = e3sm
    cores_per_node = 8
    qos = regular, debug
    constraints = cpu
    [qos.regular]
    max_nodes =
    [qos.debug]
    max_nodes = 3
    max_wallclock = 00:30:00
"""
needs_mpi = pytest.mark.skipif(not shutil.which("mpicc"), reason="the example needs mpicc")


def script_for(tmp_path, job, machine=SLURM, status=0):
    project = Project(tmp_path, SOURCE)
    project.write("machines/m.cfg", machine)
    project.write("user.cfg", f"[job]\n{job}\n")
    printed = project.setup("-m", "m", "-f", "user.cfg", status=status)
    return printed, status or (project.work / "job_script.custom.sh").read_text()


@pytest.mark.parametrize(
    ("job", "lines", "warning"),
    [
        ("", ["--nodes=5", "--qos=regular", "--no-kill", "--exclusive", " parallel custom"], ""),
        ("concurrent_steps = False", ["--nodes=4", "--account=e3sm", " serial custom"], ""),
        ("scheduler_target = debug\nwall_time = 0:30:00", ["--nodes=3", "--qos=debug"], ""),
        ("scheduler_target = debug", ["--qos=regular"], "wall time of only 00:30:00"),
        ("scheduler_target = gpu", ["--qos=regular"], "no partition, QOS or queue 'gpu'"),
        ("nodes = 9\npartition = big", ["--nodes=9", "--partition=big", "--constraint=cpu"], ""),
    ],
)
def test_slurm_scripts_follow_the_job_options(tmp_path, job, lines, warning):
    printed, script = script_for(tmp_path, job)
    assert [line for line in lines if f"{line}\n" not in script] == []
    assert warning in printed
    assert ("warning" in printed) == bool(warning)
    for_one_step = (tmp_path / "work/ocean/s0/job_script.sh").read_text()
    assert f"--nodes={9 if 'nodes' in job else 1}\n" in for_one_step


def test_a_pbs_script(tmp_path):
    machine = SLURM.replace("slurm", "pbs").replace("qos =", "queues =").replace("[qos", "[queue")
    _, script = script_for(tmp_path, "wall_time = 1-02:00:00", machine.replace("constraints", "x"))
    for line in (
        "-l select=5",
        "-l walltime=26:00:00",
        "-q regular",
        "-W tolerate_node_failures=all",
    ):
        assert f"#PBS {line}\n" in script


@pytest.mark.parametrize("job", ["job_name = a\n\techo b", "wall_time = 90", "nodes = many"])
def test_a_bad_job_option_is_refused_by_line(tmp_path, job):
    assert "user.cfg, line 2: [job]" in script_for(tmp_path, job, status=2)[0]


def test_machines_come_from_mache_where_it_is_installed(tmp_path):
    project = Project(tmp_path, SOURCE)
    project.write("mache/__init__.py", "def discover_machine(quiet): return 'pm-cpu'")
    project.write("mache/machines/pm-cpu.cfg", SLURM)
    project.write("machines/pm-cpu.cfg", "[parallel]\naccount = mine\n")
    project.setup()
    assert "machine: pm-cpu\n" in (project.work / "provenance").read_text()
    assert "--account=mine\n" in (project.work / "job_script.custom.sh").read_text()


EXAMPLE = ("suite", ROOT / "examples/diffusion", "-c", "diffusion", "-t", "nightly")


@needs_mpi
def test_the_example_matches_its_baseline_at_any_width(tmp_path):
    project = Project(tmp_path)
    project.call(*EXAMPLE, "-w", "base")
    project.call("serial", "--local-nodes", "1", "--cores-per-node", "1", cwd="base")
    project.call(*EXAMPLE, "-w", "work", "-b", "base")
    project.call("parallel", "--local-nodes", "1", "--cores-per-node", "5", cwd="work")
    assert [task["baseline"] for task in project.results("nightly")["tasks"]] == ["pass", "pass"]
    assert (
        "on 4 ranks" in (project.work / "case_outputs/diffusion_four_ranks_forward.log").read_text()
    )


@needs_mpi
def test_the_job_script_runs_under_sbatch(slurm):
    project = Project(slurm.directory / "it's a $directory")
    project.call(*EXAMPLE, "-w", "work", "-m", "small_cluster")
    command = slurm.on("login", ["sbatch", "--wait", project.work / "job_script.nightly.sh"])
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    (log,) = slurm.directory.glob("watchbill_nightly.o*")
    assert done.returncode == 0, log.read_text()
    assert project.results("nightly")["summary"]["passed"] == 2
    with (project.work / "nightly_events.jsonl").open() as events:
        assert len(json.loads(events.readline())["nodes"]) == 2
