"""The real commands, in directories laid out as Polaris lays them out."""

import os
import pickle
import shutil
import sys

import pytest
from polaris_adapter.directories import HERE, MARKER, PRETEND, Directory

from harness import WATCHBILL
from watchbill.adapters.polaris import recognises

WRITE = "Path('out').write_text('1')"
HIDDEN_TIE = {"full": {"code": WRITE}, "restart": {"code": "Path('../full/out').read_text()"}}


def test_a_suite_runs_and_resumes_with_polariss_markers_and_logs(tmp_path):
    formats = "import mpas_tools.io; print(mpas_tools.io.default_format)"
    tasks = {
        "good": {
            "init": {"code": f"{WRITE}; self.found = 7; {formats}", "outputs": ["out"]},
            "use": {"depends": ["init"], "code": "assert self.dependencies['init'].found == 7"},
            "cached": {"cached": True},
        },
        "restart_test": {"init": {}, **HIDDEN_TIE},
        "differs": {"compared": {"matches_baseline": False}, "plot": {}},
        "raises": {"init": {}, "broken": {"code": "1 / 0"}, "later": {}},
    }
    there = Directory(tmp_path, tasks)
    expected = dict.fromkeys(("init", "use", "cached", "full", "restart", "plot"), "pass")
    expected |= {"compared": "fail", "broken": "fail", "later": "blocked"}
    for attempt in (1, 2):
        output = there.watchbill("parallel", *PRETEND, status=1)
        assert "ZeroDivisionError" in output
        assert {name: step["status"] for name, step in there.steps.items()} == expected
        runs = {name: there.runs(name) for name in ("init", "compared", "broken", "cached")}
        assert runs == {"init": 1, "compared": 1, "broken": attempt, "cached": 0}

    marked = {name for name in expected if (there / name / MARKER).exists()}
    assert marked == expected.keys() - {"cached", "broken", "later"}
    assert (there / "compared/baseline_failed.log").exists()
    logs = there.work / "case_outputs"
    assert "NETCDF4_CLASSIC" in (logs / "ocean_init.log").read_text()
    assert "POLARIS TASK: PASS" in (logs / "ocean_good.log").read_text()
    assert "POLARIS BASELINE: FAIL" in (logs / "ocean_differs.log").read_text()
    assert "POLARIS TASK: FAIL" in (logs / "ocean_raises.log").read_text()
    assert there.results["provenance"]["compiler"] == "gnu"


def test_no_failure_leaves_a_step_marked_complete(tmp_path):
    kill = "os.kill(os.getpid(), 9)"
    steps = {
        "no_output": {"outputs": ["out"]},
        "no_input": {"inputs": ["never_written"]},
        "killed": {"code": kill, "outputs": ["out"]},
        "killed_comparing": {"code": f"self.validate_baselines = lambda: {kill}"},
    }
    there = Directory(tmp_path, {f"{name}_task": {name: step} for name, step in steps.items()})
    for name in (MARKER, "baseline_passed.log"):  # as `polaris serial` may leave them
        (there / "killed" / name).touch()
    there.watchbill("parallel", "--local-nodes", "1", "--cores-per-node", "4", status=1)
    assert {step["status"] for step in there.steps.values()} == {"fail"}
    assert "never_written" in there.steps["no_input"]["error"]
    assert not list((there / "").rglob("*.log"))


def test_order_is_kept_until_a_check_or_the_user_lifts_it(tmp_path):
    there = Directory(tmp_path, {"tied": HIDDEN_TIE, "free": {"a": {}, "b": {}}})

    def waiting(**keywords):
        return {step["name"] for step in there.plan(**keywords)["steps"] if step["after"]}

    assert waiting() == {"restart", "b"}
    assert waiting(declared_edges_only=True) == set()
    assert "full/out" in there.watchbill("check", ".", status=1)
    assert waiting() == {"restart"}
    assert there.runs("a") == 0


def test_tasks_and_steps_run_from_their_own_directories(tmp_path):
    there = Directory(tmp_path, {"t": {"a": {"code": "print('hello')"}, "b": {}, "c": {}}})
    there.watchbill("parallel", "--skip_steps", "b", "c", directory=there / "t")
    assert "hello" in (there / "t/a.log").read_text()
    there.watchbill("serial", directory=there / "c")
    assert [there.runs(name) for name in "abc"] == [1, 0, 1]


def test_plan_status_and_report_work_there(tmp_path):
    there = Directory(tmp_path, {"t": {"first": {}, "second": {}, "dropped": {}}})
    config = there.work / "ocean.cfg"
    config.write_text(config.read_text().replace("first second dropped", "first, second"))
    there.watchbill("plan")
    assert there.runs("first") == 0
    there.watchbill("serial")
    assert list(there.steps) == ["first", "second"]
    assert "custom" in there.watchbill("status")
    there.watchbill("report", "-o", "report.html")
    assert "ocean/second" in (there.work / "report.html").read_text()


def test_launches_go_through_the_placement_on_slurm(slurm):
    record = ["sh", "-c", "hostname >> ranks"]
    # What pyremap does to make a mapping file.
    remap = (
        "import sys; sys.modules['pyremap.remapper.build_map']"
        f".check_call(['srun', '--label', '-n', '2', *{record}], logger=self.logger)"
    )
    tasks = {
        "model": {"forward": {"ntasks": 64, "min_tasks": 8, "args": [record]}},
        "mapping": {"weights": {"ntasks": 2, "min_tasks": 2, "code": remap}},
    }
    there = Directory(slurm.directory, tasks, "system = slurm\nparallel_executable = srun --label")
    there.call(slurm.in_salloc([*WATCHBILL, "parallel", "-w", there.work]))
    assert sorted((there / "forward/ranks").read_text().split()) == ["n1"] * 4 + ["n2"] * 4
    assert len((there / "weights/ranks").read_text().split()) == 2
    assert (there.work / "custom_events.jsonl").read_text().count('"launch_started"') == 2


@pytest.mark.parametrize(
    "file, text, message",
    [
        ("version.py", "__version__ = '2.0'", "cannot run the steps of Polaris 2.0"),
        ("run/serial.py", "", "no usable polaris.run.serial:complete_step_run"),
        ("parallel.py", "def set_parallel_systems(x): ...", "takes (x), not (tasks config)"),
        ("__init__.py", "import absent", "cannot be imported here: No module named 'absent'"),
    ],
)
def test_another_polaris_is_refused(tmp_path, file, text, message):
    shutil.copytree(HERE / "stand_in", tmp_path / "other")
    (tmp_path / "other/polaris" / file).write_text(text)
    there = Directory(tmp_path, {"t": {"a": {}}})
    there.environment["PYTHONPATH"] = f"{tmp_path}/other:{there.environment['PYTHONPATH']}"
    assert message in there.watchbill("parallel", status=2)


def test_bad_directories_are_refused_before_anything_runs(tmp_path):
    there = Directory(tmp_path, {"t": {"init": {}}})

    def refusal(*arguments, **keywords):
        return there.watchbill("parallel", *arguments, status=2, **keywords)

    assert "did you mean 'custom'" in refusal("custon")
    assert "did you mean 'init'" in refusal("--steps", "inti")
    copy = shutil.copytree(there.work, tmp_path / "copy")
    assert f"was set up as {there.work}" in refusal(directory=copy)
    (there.work / "cut.pickle").write_bytes((there.work / "custom.pickle").read_bytes()[:-9])
    assert "name one: custom, cut" in refusal()
    assert "cannot load" in refusal("cut")
    (there.work / "ocean.cfg").write_text("[parallel]")
    assert "ocean.cfg has no [t] steps_to_run" in refusal("custom")
    (there.work / "ocean.cfg").write_text("no section")
    assert "ocean.cfg" in refusal("custom")
    assert there.runs("init") == 0


def test_recognising_a_directory_imports_nothing_of_polaris(tmp_path):
    there = Directory(tmp_path, {"t": {"a": {}}})
    script = (
        "import sys; from watchbill.adapters.polaris import recognises; "
        "assert all(map(recognises, ['.', 'ocean/t', 'ocean/a'])) and 'polaris' not in sys.modules"
    )
    there.call([sys.executable, "-c", script])
    (tmp_path / "data.pickle").write_bytes(pickle.dumps({"star": "polaris"}))
    (tmp_path / "noise.pickle").write_bytes(b"\xff" * 99)
    os.mkdir(tmp_path / "folder.pickle")
    assert not recognises(str(tmp_path))
