"""`serial` and `parallel`, from a suite's, a task's and a step's directory."""

import json

import pytest
from command_line import Project

from watchbill.base.file_names import MARKER

SOURCE = """
    class Big(Write):
        def run(self):
            self.found = "x" * 5000
            held = bytearray(b"1") * (100 << 20)
            del held
            subprocess.run([sys.executable, "-c", "bytearray(b'1') * (150 << 20)"])
            super().run()

    class Sees(Write):
        def text(self):
            assert isinstance(self.dependencies["a"], Big)
            return f"{len(self.dependencies['a'].found)} {self.peer.name}"

    a, b, c = Big(ocean, "a"), Write(ocean, "b", ["a"]), Sees(ocean, "c")
    first = task("first", a, b, c)
    c.add_dependency(a)
    c.peer = b
    first.add_step(Write(ocean, "extra"), run_by_default=False)
    task("second", Write(ocean, "d"))
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, SOURCE)
    project.setup()
    return project


def test_serial_and_parallel_agree(project, tmp_path):
    printed = project.call("serial", cwd="work")
    assert project.ran() == ["a", "b", "c", "d"]
    for line in ("* step: a", "execution:", "SUCCESS", "runtime:", "Task Runtimes:", "PASS"):
        assert line in printed
    log = (project.work / "case_outputs/ocean_first.log").read_text()
    assert log.index("hello from a") < log.index("hello from c") < log.index("POLARIS TASK: PASS")
    assert "Loaded the dependency a: " in log
    assert "already completed" in project.call("serial", "custom", cwd="work")
    assert not project.ran()

    other = Project(tmp_path / "other", SOURCE)
    other.setup()
    other.call("parallel", cwd="work")
    assert "hello from b" in (other.work / "case_outputs/ocean_b.log").read_text()
    for each in (project, other):
        assert [each.output(name).read_text() for name in "abcd"] == ["a", "b a", "5000 b", "d"]
        assert each.results()["summary"] == {"total": 2, "passed": 2, "failed": 0, "pending": 0}
    assert project.results().keys() == other.results().keys()
    assert project.results()["tasks"][0].keys() == other.results()["tasks"][0].keys()


def test_serial_measures_each_steps_memory(project):
    project.call("serial", cwd="work")
    a, c = (
        json.loads(project.output(name, MARKER).read_text())["verdict"]["memory"] for name in "ac"
    )
    assert a["peak_mib"] > a["held_mib"] + 90
    assert a["largest_subprocess_mib"] > 150
    assert c["peak_mib"] < 100
    assert c["dependencies"]["a"] > 5000


@pytest.mark.parametrize("command", ["serial", "parallel"])
def test_a_task_or_a_step_runs_from_its_directory(project, command):
    task = "work/ocean/first"
    assert "which is unfinished" in project.call(command, "--steps", "c", cwd=task, status=2)
    assert "did you mean 'extra'" in project.call(command, "--steps", "exta", cwd=task, status=2)
    project.call(command, "--skip_steps", "b", "c", cwd=task)
    project.call(command, "--steps", "extra", "b", cwd=task)
    assert sorted(project.ran()) == ["a", "b", "extra"]
    assert project.results("task", "ocean/first")["tasks"][0]["steps_to_run"] == ["b", "extra"]
    printed = project.call(command, cwd="work/ocean/c")
    assert project.ran() == ["c"]
    if command == "serial":
        assert "hello from c" in printed
        assert "hello from b" in project.output("first", "b.log").read_text()


def test_steps_to_run_comes_from_the_config(project):
    project.replace(
        "work/ocean/first/first.cfg", "steps_to_run = a, b, c", "steps_to_run = extra a"
    )
    project.call("serial", cwd="work")
    assert project.ran() == ["extra", "a", "d"]
    project.write("user.cfg", "[second]\nsteps_to_run = e\n")
    assert "task 'ocean/second' has no step 'e'" in project.setup("-f", "user.cfg", status=2)


def test_one_of_several_suites_must_be_named(project):
    project.setup("-t", "ocean/second", "--suite_name", "small")
    assert "name one: custom, small" in project.call("serial", cwd="work", status=2)
    project.call("serial", "small", cwd="work")
    assert project.ran() == ["d"]
    assert "nothing is set up" in project.call("serial", status=2)


def test_in_serial_a_failure_ends_only_its_task(tmp_path):
    source = """
        class Bad(Write):
            def text(self):
                raise KeyError("no mesh")
        shared, gallery = Write(ocean, "shared"), Write(ocean, "gallery")
        task("first", bad := Bad(ocean, "bad"), Write(ocean, "later"), shared, gallery)
        gallery.add_dependency(bad, required=False)
        task("second", shared, Write(ocean, "last"))
    """
    project = Project(tmp_path, source)
    project.setup()
    assert "KeyError: 'no mesh'" in project.call("serial", cwd="work", status=1)
    assert project.ran() == ["bad", "shared", "gallery", "last"]
    assert [task["status"] for task in project.results()["tasks"]] == ["fail", "pass"]


def test_a_step_runs_in_its_directory_with_what_it_was_granted(tmp_path):
    source = """
        import tempfile
        class Look(Write):
            def text(self):
                assert Path.cwd() == self.work_path()
                assert Path(tempfile.mkdtemp()).is_relative_to(self.work_dir)
                assert Path(os.environ["TMPDIR"]).is_relative_to(self.work_dir)
                with self.temporary_directory() as scratch:
                    assert scratch.is_relative_to(self.work_dir)
                cores = self.component.get_available_resources()["cores"]
                return f"{self.cores} {cores} {os.environ['OMP_NUM_THREADS']} {self.memory}"
        task("t", Look(ocean, "a", cores=4, min_cores=2, memory="1gib"))
    """
    project = Project(tmp_path, source)
    project.run("--local-nodes", "1", "--cores-per-node", "3")
    assert project.output("a").read_text() == "3 3 4 1024"
    assert not project.output("a", ".tmp").exists()
