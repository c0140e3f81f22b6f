"""What a run finds that it has, and that steps keep to their part of it."""

import json
import os
import subprocess
import sys

import pytest

from harness import wait_until

# Each step notes its place, then waits until `count` of them are running at once.
SIDE_BY_SIDE = """
import json

def meet(step):
    place = dict(node=wb.here().node, host=os.uname().nodename, environment=dict(os.environ))
    place["cpus"] = sorted(os.sched_getaffinity(0))
    step.work_path("place.json").write_text(json.dumps(place))
    while len(list(step.work_path("..").glob("*/place.json"))) < {count}:
        time.sleep(0.05)

for number in range({count}):
    globals()[f"s{{number}}"] = meet
    task.add_step(Call(component, f"s{{number}}", timeout=120, **{resources}))
"""


def side_by_side(count, **resources):
    return SIDE_BY_SIDE.format(count=count, resources=resources)


def places(suite):
    return [json.loads(path.read_text()) for path in suite.work.glob("c/*/place.json")]


def allocation(suite):
    (started,) = suite.events("run_started")
    return started


def test_uneven_slurm_nodes_offer_what_the_job_was_given(slurm_suite):
    options = ["--ntasks=3", "--mem-per-cpu=700", "--gpus-per-node=1", "--time=30"]
    suite = slurm_suite(side_by_side(3), options=options)
    suite.run()
    found = allocation(suite)
    nodes = [(n["name"], n["cores"], n["memory_mib"], n["gpus"]) for n in found["nodes"]]
    assert nodes == [("n1", 2, 1400, 1), ("n2", 1, 700, 1)]
    assert 25 * 60 < found["time_left"] <= 31 * 60
    assert sorted(place["host"] for place in places(suite)) == ["n1", "n1", "n2"]
    for place in places(suite):
        assert place["node"] == place["host"]
        assert place["environment"]["CUDA_VISIBLE_DEVICES"] == "-1"
        assert "SLURM_JOB_ID" in place["environment"]
        assert not {"SLURM_NTASKS", "SLURM_CPU_BIND", "SLURM_STEP_ID"} & set(place["environment"])


def test_in_sbatch_each_gpu_of_each_node_goes_to_one_step(slurm_suite):
    options = ["--exclusive", "--gpus-per-node=2"]
    suite = slurm_suite(side_by_side(4, gpus=1), batch=True, options=options)
    suite.run()
    given = [(p["host"], p["environment"]["CUDA_VISIBLE_DEVICES"]) for p in places(suite)]
    assert sorted(given) == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (["--mincpus=2", "--gpus=3"], 3),
        (["--ntasks-per-node=2", "--gpus-per-task=1"], 4),
        (["--exclusive"], 4),
    ],
    ids=["job", "task", "exclusive"],
)
def test_gpus_reach_steps_and_ranks_however_the_job_asked(slurm_suite, options, count):
    source = side_by_side(count, gpus=1)
    for ranks in (1, count):
        source += f"""
model = wb.Step(component, "model{ranks}", ntasks={ranks}, min_tasks={ranks}, gpus={ranks})
model.args = [["sh", "-c", "touch $SLURMD_NODENAME-$CUDA_VISIBLE_DEVICES.gpu"]]
model.add_dependency(task.steps["s0"])
task.add_step(model)
"""
    suite = slurm_suite(source, options=options)
    suite.run()
    given = {f"{p['host']}-{p['environment']['CUDA_VISIBLE_DEVICES']}" for p in places(suite)}
    assert len(given) == count
    assert {path.stem for path in suite.path(f"model{count}").glob("*.gpu")} == given


def test_a_heterogeneous_job_uses_its_first_component_and_says_so(slurm_suite):
    source = (
        side_by_side(2)
        + """
model = wb.Step(component, "model")
model.args = [["sh", "-c", "touch $SLURMD_NODENAME.rank"]]
task.add_step(model)
"""
    )
    suite = slurm_suite(source, nodes=1, options=["-c2", "-wn1", ":", "-c2", "-wn2"])
    assert "heterogeneous, and only its first component (1 node)" in suite.run()
    assert [place["host"] for place in places(suite)] == ["n1", "n1"]
    assert suite.path("model", "n1.rank").exists()


def test_the_suite_is_imported_once_a_node_however_many_workers_start(slurm_suite):
    suite = slurm_suite(
        """
        with Path(__file__).with_name("imports").open("a") as imports:
            print(os.uname().nodename, file=imports)

        def piece(number):
            return number

        @step(workers=7, min_workers=7)
        def pieces(step, pool):
            assert sum(pool.map(piece, range(70))) == 2415
        """
    )
    suite.run()
    imports = (suite.directory / "imports").read_text().split()
    assert sorted(host for host in imports if host != "login") == ["n1", "n2"]
    assert all(node["ready_seconds"] > 0 for node in allocation(suite)["nodes"])


def test_slurm_is_asked_no_more_for_more_steps(slurm, slurm_suite):
    tools = slurm.directory / "bin"
    tools.mkdir()
    for tool in ("scontrol", "squeue", "sinfo", "sacct"):
        script = f'#!/bin/sh\necho {tool} >>"$0.asked"\nPATH=${{PATH#*:}} exec {tool} "$@"\n'
        (tools / tool).write_text(script)
        (tools / tool).chmod(0o755)
    suite = slurm_suite(
        """
        for number in range(12):
            command = wb.Step(component, f"s{number}")
            command.args = [["true"]]
            task.add_step(command)
        """
    )
    suite.environment["PATH"] = f"{tools}:{os.environ['PATH']}"
    suite.run()
    assert len(suite.events("launch_finished")) == 12
    asked = [line for log in tools.glob("*.asked") for line in log.read_text().split()]
    assert asked == ["scontrol"] * 2  # for the job, and for the site's MPI plugin


@pytest.mark.parametrize("batch", [False, True], ids=["salloc", "sbatch"])
def test_a_pool_in_a_plain_script_spans_the_job(slurm, batch):
    script = slurm.directory / "script.py"
    script.write_text(
        "import os, pathlib, watchbill as wb\n"
        "with wb.Pool(6) as pool:\n"
        "    host = lambda: os.uname().nodename\n"
        "    hosts = [pool.options(node=node).submit(host).result() for node in pool.lease.nodes]\n"
        "    total = sum(pool.map(lambda number: number * 2, range(1000)))\n"
        "pathlib.Path('answer').write_text(f'{sorted(hosts)} {total}')\n"
    )
    command = (slurm.in_sbatch if batch else slurm.in_salloc)([sys.executable, script])
    subprocess.run(command, check=True, timeout=120)
    assert (slurm.directory / "answer").read_text() == "['n1', 'n2'] 999000"
    wait_until(lambda: not slurm.processes("n1") + slurm.processes("n2"), 10)


class TestAddresses:
    """The login node gets a fast-looking interface, tried first, that no other node can reach."""

    @pytest.fixture(autouse=True)
    def dead_interface(self, slurm):
        slurm.ask("ip", "link", "add", "ib0", "up", "type", "bridge")
        slurm.ask("ip", "address", "add", "10.78.0.254/24", "dev", "ib0")
        yield
        slurm.ask("ip", "link", "delete", "ib0")

    def test_residents_find_the_live_one(self, slurm_suite):
        suite = slurm_suite(side_by_side(5))
        suite.run()
        assert {place["host"] for place in places(suite)} == {"n1", "n2"}

    def test_with_none_alive_the_attempts_are_listed(self, slurm_suite):
        config = "[residents]\ninterface = ib0\nstart_timeout = 12\n"
        output = slurm_suite(side_by_side(1), config=config).run(status=2)
        assert "10.78.0.254 port" in output
        assert "unreachable" in output


def test_a_run_keeps_to_the_cpus_that_it_was_left(make_suite):
    last = max(os.sched_getaffinity(0))
    suite = make_suite(side_by_side(1), prefix=["taskset", "-c", last])
    suite.run()
    assert allocation(suite)["cores"] == 1
    assert [place["cpus"] for place in places(suite)] == [[last]]


def test_steps_side_by_side_are_bound_to_different_cores(make_suite):
    probe = make_suite(side_by_side(1))
    probe.run()
    cores = min(allocation(probe)["cores"], 8)
    if cores < 2:
        pytest.skip("needs two cores")
    (probe.directory / "all").mkdir()
    suite = make_suite(side_by_side(cores), probe.directory / "all")
    suite.run()
    cpus = [cpu for place in places(suite) for cpu in place["cpus"]]
    assert len(cpus) == len(set(cpus))
    assert set(cpus) <= os.sched_getaffinity(0)


def test_declared_memory_is_not_overcommitted_though_cores_are_idle(make_suite):
    suite = make_suite(
        """
        def hold(step):
            taken = step.work_path("../taken")
            taken.mkdir()
            time.sleep(0.1)
            taken.rmdir()

        for name in "abcd":
            globals()[name] = hold
            task.add_step(Call(component, name, memory=600))
        """
    )
    suite.run("--cores-per-node", 4, "--memory-per-node", 1000)
    assert [step["status"] for step in suite.steps.values()] == ["pass"] * 4


def test_256_residents_start_work_and_stop(make_suite):
    suite = make_suite(
        """
        def note(step):
            step.work_path("node").write_text(wb.here().node)

        for number in range(256):
            globals()[f"s{number}"] = note
            task.add_step(Call(component, f"s{number}"))
        """,
        config="[residents]\nheartbeat_timeout = 120\n",
    )
    suite.run("--local-nodes", 256, "--cores-per-node", 1)
    nodes = {path.read_text() for path in suite.work.glob("c/*/node")}
    assert nodes == {f"node{number}" for number in range(256)}
