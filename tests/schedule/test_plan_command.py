"""`watchbill plan`, on traces and on work directories."""

import json
import subprocess

import pytest

from harness import DATA, WATCHBILL


def plan(*arguments, status=0, **keywords):
    words = [*WATCHBILL, "plan", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **keywords)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def forecast(*arguments, **keywords):
    return json.loads(plan("--json", *arguments, **keywords))


def walls(result):
    return {row["nodes"]: row["wall_seconds"] for row in result["predictions"]}


@pytest.fixture
def fork_and_join(tmp_path):
    """10 s, then eight tasks of 20 s and 1 GiB each, then 10 s."""
    middle = [f"part{number}" for number in range(8)]
    specified = [
        {"id": "fork", "children": middle},
        *({"id": name} for name in middle),
        {"id": "join", "parents": middle},
    ]
    executed = [{"id": name, "runtimeInSeconds": 10} for name in ("fork", "join")]
    executed += [{"id": name, "runtimeInSeconds": 20, "memoryInBytes": 2**30} for name in middle]
    workflow = {"specification": {"tasks": specified}, "execution": {"tasks": executed}}
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"name": "fan", "schemaVersion": "1.5", "workflow": workflow}))
    return path


def test_what_a_user_reads(fork_and_join):
    assert plan(fork_and_join, "--cores-per-node", 2).splitlines() == [
        "fan: 10 steps, 180.0 core-seconds of work, 3:00 one after another",
        "Peak width: 8 steps at once, 8 cores",
        "Critical path: 40.0 s in 3 steps, so the ceiling on speed-up is 4.5x",
        "    10.0 s  fork",
        "    20.0 s  part0",
        "    10.0 s  join",
        "",
        "On nodes of 2 cores (memory not counted):",
        "  nodes    cores  wall time  speed-up   use",
        "      1        2       1:40      1.8x   90%",
        "      2        4       1:00      3.0x   75%",
        "      4        8     40.0 s      4.5x   56%",
        "",
        "Ask for 4 nodes: the fewest within 10% of the shortest time above.",
    ]


def test_memory_and_the_most_nodes_are_taken_into_account(fork_and_join):
    nodes = ["--cores-per-node", 64, "--memory-per-node", "2 GB"]
    assert walls(forecast(fork_and_join, *nodes)) == {1: 100, 2: 60, 4: 40}
    assert walls(forecast(fork_and_join, *nodes, "--nodes", 3)) == {1: 100, 2: 60, 3: 60}
    generous = forecast(fork_and_join, *nodes, "--nodes", 1000)
    assert walls(generous)[1000] == 40
    assert generous["recommended_nodes"] == 4


def test_bad_input_is_refused_with_its_cause(fork_and_join, tmp_path):
    assert "needs 1 GiB of memory" in plan(fork_and_join, "--memory-per-node", 512, status=2)
    assert "not a size" in plan(fork_and_join, "--memory-per-node", "lots", status=2)
    assert "--nodes" in plan(fork_and_join, "--nodes", 0, status=2)
    assert "No such file" in plan(tmp_path / "absent.json", status=2)
    assert str(tmp_path) in plan(tmp_path, status=2)
    fork_and_join.write_text(fork_and_join.read_text()[:-9])
    assert "is not JSON" in plan(fork_and_join, status=2)


@pytest.mark.parametrize("name", ["airrflow", "bwa", "montage", "srasearch"])
def test_real_workflows_run_nearly_as_fast_as_any_order_could(name):
    traces = list((DATA / "traces").glob(f"{name}*.json"))
    if not traces:
        pytest.skip(f"the recorded workflows are not in {DATA}")
    nodes = [traces[0], "--cores-per-node", 16, "--nodes", 16]
    ours, first_come = forecast(*nodes), walls(forecast(*nodes, "--order", "first-come"))
    for row in ours["predictions"][::2]:
        bound = max(ours["critical_path_seconds"], ours["work_core_seconds"] / row["cores"])
        assert bound <= row["floor_seconds"] + 1e-6 <= row["wall_seconds"] + 2e-6
        assert row["wall_seconds"] <= row["floor_seconds"] * (1.05 if name == "montage" else 1.01)
        assert row["wall_seconds"] <= first_come[row["nodes"]] + 1e-6


def test_a_work_directory_is_predicted_from_estimates_and_its_last_run(make_suite):
    suite = make_suite("""
        @step(estimate=100, ntasks=4, min_tasks=4)
        def model(self): pass

        @step(needs=["model"], cores=8, min_cores=1)
        def narrowed(self): pass

        @step(needs=["narrowed"], workers=16, min_workers=1, estimate=10)
        def pooled(self, pool): pass
    """)
    suite.run("--cores-per-node", 4)
    took = suite.events("step_finished")[1]["duration"]

    result = forecast("-w", suite.work, "--cores-per-node", 2)
    path = [step["path"] for step in result["critical_path"]]
    assert path == ["c/model", "c/narrowed", "c/pooled"]
    assert result["steps_without_duration"] == 0
    assert "needs 4 cores" in result["predictions"][0]["refusal"]
    # It had four of its eight cores, and has only two on these nodes.
    assert walls(result)[2] == pytest.approx(100 + 2 * took + 40)
    assert walls(result)[8] == pytest.approx(100 + 2 * took + 10)
    assert plan("--remaining", cwd=suite.work) == "No step is left to run.\n"


def test_no_more_nodes_are_advised_than_a_lease_had_pieces_for(make_suite):
    suite = make_suite("""
        @step(workers=64, min_workers=1)
        def few(self, pool):
            list(pool.map(abs, range(8)))
    """)
    suite.run()
    result = forecast(suite.work, "--cores-per-node", 2)
    assert result["recommended_nodes"] == 4
    assert [row["speed_up"] for row in result["predictions"]] == pytest.approx([1, 2, 4])
