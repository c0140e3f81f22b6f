import pytest
from command_line import Project

SUITE = """
    class Changer(wb.Step):
        def {method}(self, pool=None):
            {change}

    def add(_):
        made.add_step(Write(ocean, "late"))

    made = task("t", changer := Changer(ocean, "changer"), Write(ocean, "other"))
    changer.task = made
"""


@pytest.mark.parametrize("method", ["setup", "runtime_setup", "run"])
@pytest.mark.parametrize(
    "change",
    [
        'self.task.add_step(Write(self.component, "late"))',
        'made.add_step(Write(ocean, "late"))',
        'self.component.get_or_create_shared_step(Write, "late", name="late")',
        'task("new", Write(ocean, "late"))',
    ],
)
def test_a_step_that_comes_too_late_is_refused_by_name(tmp_path, method, change):
    project = Project(tmp_path, SUITE.format(method=method, change=change))
    printed = project.run(status=2 if method == "setup" else 1)
    assert "step 'ocean/late'" in printed
    assert "configure()" in printed
    assert "late" not in project.ran()


def test_a_piece_cannot_add_a_step(tmp_path):
    change = "list(pool.map(add, [1]))"
    project = Project(tmp_path, SUITE.format(method="run_with_pool", change=change))
    assert "step 'ocean/late' cannot be added" in project.run(status=1)


def test_a_step_can_be_removed_in_setup_but_not_in_a_run(tmp_path):
    change = 'self.task.remove_step(self.task.steps["other"])'
    project = Project(tmp_path / "a", SUITE.format(method="setup", change=change))
    project.run()
    assert project.ran() == []
    project = Project(tmp_path / "b", SUITE.format(method="run", change=change))
    assert "step 'ocean/other' cannot be removed" in project.run(status=1)


def test_a_running_step_may_build_a_component_of_its_own(tmp_path):
    change = 'wb.Task(own := wb.Component("own"), "t").add_step(Write(own, "s"))'
    project = Project(tmp_path, SUITE.format(method="run", change=change))
    project.run()
    assert project.ran() == ["other"]
