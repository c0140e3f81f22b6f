"""Baseline comparisons and property checks, as a run reports them."""

import pytest
from command_line import Project

SOURCE = """
    class Model(Write):
        def run(self):
            import netCDF4
            super().run()
            with netCDF4.Dataset("out.nc", "w") as file:
                file.createDimension("Time", 2)
                file.createVariable("ssh", "f8", "Time")[:] = [1, self.config.getfloat("o", "ssh")]

    task("t", model := Model(ocean, "model"), Write(ocean, "after", ["model"]))
    model.add_output_file("out.nc", validate_vars=["ssh"])
"""


def test_a_baseline_verdict_is_reported_and_kept_by_every_way_of_running(tmp_path):
    project = Project(tmp_path, SOURCE)
    project.write("ocean.cfg", "[o]\nssh = 2\n")
    project.call("run", "model.py", "-w", "base")
    project.run()
    project.run("-b", "base")
    assert project.results()["tasks"][0]["baseline"] == "pass"
    assert project.output("model", "baseline_passed.log").exists()

    project.replace("ocean.cfg", "2", "nan")
    project.ran()
    project.run("-b", "base", status=1)
    assert project.ran() == ["model", "after"]
    assert not project.output("model", "baseline_passed.log").exists()
    assert project.output("model", "baseline_failed.log").exists()
    for command in ("serial", "parallel"):
        for directory in ("work/ocean/model", "work/ocean/t", "work"):
            project.call(command, cwd=directory, status=1)
        (task,) = project.results()["tasks"]
        assert (task["status"], task["execution"], task["baseline"]) == ("fail", "pass", "fail")
        assert task["baseline_diffs"] == {"ssh": {"l1": "NaN", "l2": "NaN", "linf": "NaN"}}
    assert not project.ran()


@pytest.mark.parametrize("command", ["serial", "parallel"])
def test_a_failed_property_check_fails_its_task(tmp_path, command):
    source = """
        class Leaks(Write):
            def check_properties(self):
                return True, False
        task("t", Leaks(ocean, "a"))
    """
    project = Project(tmp_path, source)
    project.setup()
    for _ in range(2):
        project.call(command, cwd="work", status=1)
        assert project.results()["tasks"][0]["status"] == "fail"
    assert project.ran() == ["a"]
    assert project.output("a", "property_check_failed.log").exists()
