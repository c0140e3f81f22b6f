"""The real commands, in directories laid out as Polaris lays them out."""

import json
import os
import pickle
import shutil
import sys

import pytest
from polaris_adapter.directories import MARKER, PRETEND, Directory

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
    assert (there / "init" / MARKER).read_text() == "ocean/init finished successfully."
    for_pr = (there.work / "custom_output_for_pr.md").read_text()
    assert for_pr.startswith("### Polaris `custom` suite\n")
    assert "- Compiler: `gnu`\n" in for_pr
    assert "- Failed:\n  - `ocean/raises`\n" in for_pr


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
    assert "note: the step reads ocean/full/out" in there.watchbill("check", ".")
    assert waiting() == {"restart"}
    assert not (there / "a" / MARKER).exists()


def test_the_check_fails_only_steps_that_could_harm_another(tmp_path):
    habits = f"{WRITE}; print('hello'); os.environ['UNITS'] = 'm'; os.chdir('..')"
    tasks = {
        "clean": {"usual": {"code": habits}, "beside": {"code": "Path('../clean/x').touch()"}},
        "other": {
            "reads": {"code": "Path('../usual/out').exists()"},
            "writes": {"code": "Path('../clean/y').touch()"},
        },
    }
    report = json.loads(Directory(tmp_path, tasks).watchbill("check", "--json", status=1))
    assert {
        step["path"]: [each["rule"] for each in step["violations"]]
        for step in report["steps"]
        if step["status"] != "pass"
    } == {"ocean/reads": ["undeclared_read"], "ocean/writes": ["stray_write"]}


def test_a_cf_check_leaves_its_marker_and_its_line(tmp_path):
    steps = {"good": {"kind": "ChecksCF"}, "bad": {"kind": "ChecksCF", "is_compliant": False}}
    there = Directory(tmp_path, {f"{name}_task": {name: step} for name, step in steps.items()})
    (there / "good" / MARKER).touch()  # as if `polaris serial` had been stopped before its check
    (there / "bad/cf_check_passed.log").touch()
    assert there.resume(status=1) == {"good": "it never had its CF check"}
    assert there.resume(status=1) == {}
    assert there.steps["bad"]["error"] == "failed its CF check"
    found = {f"{file.parent.name}/{file.name}" for file in there.work.rglob("cf_check_*")}
    assert found == {"good/cf_check_passed.log", "bad/cf_check_failed.log"}
    log = (there.work / "case_outputs/ocean_bad_task.log").read_text()
    assert log == "POLARIS TASK: PASS\nPOLARIS CF COMPLIANCE: FAIL\n"
    assert "- Not CF compliant:" in (there.work / "custom_output_for_pr.md").read_text()


@pytest.mark.parametrize(
    "file, text, quote",
    [
        ("log.ocean.0001.err", "Error Log\\n----\\nERROR: thin layer\\nmore", "ERROR: thin layer"),
        (
            "omega.log",
            "[info] day 1\\n[critical] [Io.cpp:9] no mesh",
            "[critical] [Io.cpp:9] no mesh",
        ),
    ],
)
def test_a_crash_quotes_the_models_own_error(tmp_path, file, text, quote):
    crash = {"args": [["sh", "-c", f"printf '{text}' > {file}; exit 3"]]}
    there = Directory(tmp_path, {"t": {"forward": crash}})
    (there / "forward/log.ocean.0000.err").write_text("ERROR: from last week")
    there.resume(status=1)
    error = there.steps["forward"]["error"]
    assert error.endswith(f"exited with status 3. {there / 'forward' / file} says: {quote}")


def test_a_job_script_has_room_for_each_tasks_widest_step(tmp_path):
    model = {"ntasks": 4, "min_tasks": 4}
    tasks = {"a": {"a1": model, "a2": model}, "b": {"b1": model}, "c": {"c1": {}}}
    machine = "system = slurm\ncores_per_node = 4\naccount = e3sm"
    there = Directory(tmp_path, tasks, machine, name="it's $HOME")
    assert "for 3 nodes" in there.watchbill("job")
    script = there.work / "job_script.custom.watchbill.sh"
    assert "#SBATCH --account=e3sm\n#SBATCH --nodes=3\n" in script.read_text()
    there.edit("ocean.cfg", "account", "max_mpi_tasks_per_node = 1\naccount")
    assert "for 4 nodes" in there.watchbill("job")
    assert "for 7 nodes" in there.watchbill("job", "--nodes", "7")
    there.edit("ocean.cfg", "e3sm", "e3sm; rm x")
    assert "cannot go in a job script's header" in there.watchbill("job", status=2)
    there.edit("ocean.cfg", "slurm", "single_node")
    assert "takes no job scripts" in there.watchbill("job", status=2)


def test_the_job_script_runs_under_sbatch(slurm):
    machine = "system = slurm\ncores_per_node = 4"
    there = Directory(slurm.directory, {"t": {"a": {"code": WRITE}}}, machine)
    script = there.watchbill("job").split()[-1]
    there.call(slurm.on("login", ["sbatch", "--wait", "--chdir", there.work, script]))
    assert (there / "a/out").read_text() == "1"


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
