"""The check as a test of one step uses it."""

import os
import pickle
import subprocess
import sys

import pytest

import watchbill as wb
from harness import WATCHBILL
from watchbill.check import settings
from watchbill.check.pytest_plugin import task_parallel_safe  # noqa: F401
from watchbill.workdir import pickles

options = {"units": "SI"}


class Writer(wb.Step):
    def __init__(self, component):
        super().__init__(component, "writer")
        self.add_output_file("a.txt")

    def run(self):
        self.work_path("a.txt").write_text(self.config.get("test", "text", fallback="a"))


class Reader(wb.Step):
    def run(self):
        assert self.work_path("../writer/a.txt").read_text() == "mine"


def reader_beside_a_writer():
    component = wb.Component("c")
    task = wb.Task(component, "t")
    task.add_step(Writer(component))
    task.add_step(reader := Reader(component, "reader"))
    component.add_task(task)
    return reader


def test_the_printed_declaration_cures_a_hidden_dependency(task_parallel_safe, tmp_path):  # noqa: F811
    reader = reader_beside_a_writer()
    with pytest.raises(wb.ConformanceError) as caught:
        task_parallel_safe(reader)
    (violation,) = pickle.loads(pickle.dumps(caught.value)).violations
    assert (violation.rule, violation.writer) == ("undeclared_read", "c/writer")
    assert f"{__file__}:{violation.line}" in str(caught.value)
    assert not reader.work_dir

    exec(violation.fix.removeprefix("add "), {"self": reader})
    (tmp_path / "user.cfg").write_text("[test]\ntext = mine\n")
    task_parallel_safe(reader, config_file=tmp_path / "user.cfg")


def test_a_step_made_inside_a_test_and_in_no_task():
    class Wanderer(wb.Step):
        def run(self):
            os.chdir("/")
            sys.path.append("/")
            sys.path.pop()

    with pytest.raises(wb.ConformanceError) as caught:
        wb.check_task_parallel_safe(Wanderer(wb.Component("c"), "wanderer"))
    assert {each.rule for each in caught.value.violations} == {"working_directory", "global_state"}
    wb.check_task_parallel_safe(Wanderer(wb.Component("c"), "old", task_parallelism_allowed=False))


def units():
    return options


class Converter(wb.Step):
    def run(self):
        options["units"] = "cgs"


def test_state_that_the_caller_registered_is_watched(monkeypatch):
    monkeypatch.setattr(settings, "registered", {})
    wb.register_global_state("units", units, fix="convert the values")
    with pytest.raises(wb.ConformanceError, match=r"changes units\n.*\n.*convert the values"):
        wb.check_task_parallel_safe(Converter(wb.Component("c"), "converter"))


def test_a_step_that_is_set_up_is_checked_with_its_own_directorys_config(make_suite):
    source = """
    @step()
    def tell(self):
        self.work_path("a.txt").touch()
        if self.config.getboolean("test", "loud"):
            print("hello")
    """
    suite = make_suite(source, config="[test]\nloud = yes")
    subprocess.run([*WATCHBILL, "setup", suite.file, "-w", suite.work, *suite.options], check=True)
    script = f"""if True:
        import watchbill as wb, {pickles.__name__} as pickles
        wb.check_task_parallel_safe(pickles.load({str(suite.path("tell", "step.pickle"))!r}))
    """
    finished = subprocess.run(
        [WATCHBILL[0], "-c", script], cwd=suite.directory, capture_output=True
    )
    assert b"ConformanceError: fail c/tell\n  logging: the step writes to stdout" in finished.stderr
    assert not suite.path("tell", "a.txt").exists()
