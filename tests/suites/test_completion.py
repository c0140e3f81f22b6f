"""When a step counts as complete, and when it is run again."""

import gzip
import os
import subprocess
import sys

import netCDF4
import pytest
from command_line import Project

from harness import wait_until
from watchbill.base.file_names import MARKER

IMPATIENT = 'ocean.config.set("io", "local_wait", "0.1")\n'

SOURCE = """
    import steps
    a = steps.Reads(ocean, "a")
    a.add_input_file(target=Path("data.txt").resolve())
    a.names = set("abcdefgh")
    a.size = int(os.environ.get("SIZE", "1"))
    task("t", a, Write(ocean, "b", ["a"]), Write(ocean, "other"))
"""
STEPS = """
    import watchbill as wb
    class Reads(wb.Step):
        def setup(self):
            self.work_path("made.txt").write_text("the same each time")
            self.add_input_file("made.txt")
            self.add_output_file("out.txt")
        def run(self):
            from helper import WORD
            with open(f"{self.base_work_dir}/runs.txt", "a") as runs:
                print(self.name, file=runs)
            self.work_path("out.txt").write_text(WORD + self.config["o"]["read"])
"""


@pytest.fixture
def finished(tmp_path):
    project = Project(tmp_path, SOURCE)
    project.write("steps.py", STEPS)
    project.write("helper.py", "WORD = 'old'")
    project.write("data.txt", "data")
    project.write("ocean.cfg", "[o]\nbase = 1\nread = ${base}\nunread = 1\n")
    project.run()
    assert sorted(project.ran()) == ["a", "b", "other"]
    return project


def test_nothing_reruns_without_a_cause(finished):
    finished.replace("ocean.cfg", "unread = 1", "unread = 2")
    os.utime(finished.directory / "steps.py")
    finished.run()
    finished.call("serial", cwd="work")
    assert not finished.ran()


def test_each_cause_reruns_the_step_and_its_descendants_and_is_given(finished):
    def edit_source_within_the_second():
        before = (finished.directory / "helper.py").stat()
        finished.replace("helper.py", "old", "new")
        os.utime(finished.directory / "helper.py", ns=(before.st_atime_ns, before.st_mtime_ns))

    changes = {
        "its source changed": edit_source_within_the_second,
        "its attributes changed (size)": lambda: finished.environment.update(SIZE="2"),
        "[o] read changed from '1' to '2'": lambda: finished.replace(
            "work/ocean/t/t.cfg", "base = 1", "base = 2"
        ),
        "data.txt changed": lambda: os.utime(finished.directory / "data.txt"),
        "its output ocean/a/out.txt is gone": finished.output("a").unlink,
        "is damaged": lambda: finished.output("a", MARKER).write_text('{"version": 1, "verd'),
    }
    for reason, change in changes.items():
        change()
        assert reason in finished.run()
        assert sorted(finished.ran()) == ["a", "b"]
        assert reason in finished.reasons()["a"]
    assert finished.output("b").read_text() == "b new2"


def test_a_step_that_was_left_behind_reruns_later(finished):
    finished.output("a", MARKER).unlink()
    finished.call("serial", cwd="work/ocean/a")
    finished.call("parallel", cwd="work")
    assert finished.ran() == ["a", "b"]
    assert finished.reasons() == {"b": "its input ocean/a/out.txt changed"}


def test_an_old_output_does_not_pass_for_a_new_one(tmp_path):
    source = """
class Lazy(wb.Step):
    def run(self):
        if not self.lazy:
            Path(self.outputs[0]).write_text("made")
for name, path in (("inside", "out.txt"), ("outside", Path("kept.txt").resolve())):
    task(f"t_{name}", step := Lazy(ocean, name))
    step.add_output_file(path)
    step.lazy = "LAZY" in os.environ
"""
    project = Project(tmp_path, IMPATIENT + source)
    project.run()
    project.environment["LAZY"] = "1"
    for _ in range(2):
        project.run(status=1)
        assert "inside/out.txt is missing" in project.steps()["inside"]["error"]
        assert "kept.txt is left from before" in project.steps()["outside"]["error"]
    assert (tmp_path / "kept.txt").read_text() == "made"


def test_half_written_output_is_never_trusted(tmp_path):
    source = """
        class Dies(wb.Step):
            def run(self):
                if not Path("out.txt").exists():
                    with open("out.txt", "w", buffering=1) as file:
                        print("first half", file=file)
                        if "DIE" in os.environ:
                            os.kill(os.getpid(), 9)
                        print("second half", file=file)
        task("t", Write(ocean, "fine"), step := Dies(ocean, "a"), Write(ocean, "b", ["a"]))
        step.add_output_file("out.txt")
    """
    project = Project(tmp_path, source)
    project.environment["DIE"] = "1"
    project.run(status=1)
    assert "'ocean/a', which is unfinished" in project.call("serial", cwd="work/ocean/b", status=2)
    del project.environment["DIE"]
    project.run()
    assert project.output("a").read_text() == "first half\nsecond half\n"
    assert project.ran() == ["fine", "b"]


def test_a_late_output_is_waited_for(tmp_path):
    source = """
        class Late(wb.Step):
            def run(self):
                Path("returned").touch()
        task("t", step := Late(ocean, "a"), Write(ocean, "b", ["a"]))
        step.add_output_file("out.txt")
        ocean.config.set("io", "local_wait", "60")
    """
    project = Project(tmp_path, source)
    project.setup()
    with subprocess.Popen([sys.executable, "-m", "watchbill", "parallel"], cwd=project.work) as run:
        wait_until(project.output("a", "returned").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(timeout=1)
        project.write("late.txt", "late").rename(project.output("a"))
        assert run.wait() == 0
    assert project.output("b").read_text() == "b late"


def test_no_output_is_left_open(tmp_path):
    source = """
        import gzip, netCDF4
        class Forgets(wb.Step):
            def run(self):
                self.files = [open("a.txt", "w"), gzip.open("a.gz", "wt")]
                for file in self.files:
                    file.write("buffered")
                self.dataset = netCDF4.Dataset("a.nc", "w")
                self.dataset.title = "buffered"
        class Abandons(wb.Step):
            def run(self):
                with open("out.txt", "w") as file:
                    self.writer = subprocess.Popen(["sleep", "60"], stdout=file)
        task("t", forgets := Forgets(ocean, "a"), abandons := Abandons(ocean, "b"))
        for name in ("a.txt", "a.gz", "a.nc"):
            forgets.add_output_file(name)
        abandons.add_output_file("out.txt")
    """
    project = Project(tmp_path, source)
    project.run(status=1)
    assert "still has the output" in project.steps()["b"]["error"]
    assert project.output("a", "a.txt").read_text() == "buffered"
    assert gzip.decompress(project.output("a", "a.gz").read_bytes()) == b"buffered"
    with netCDF4.Dataset(project.output("a", "a.nc"), "a") as dataset:
        assert dataset.title == "buffered"


def test_a_file_in_a_declared_directory_ties_its_reader_to_the_maker(tmp_path):
    source = """
        class Fills(wb.Step):
            def run(self):
                os.mkdir("restarts")
                Path("restarts/1.txt").write_text("restart")
        task("t", reader := Write(ocean, "reader"), maker := Fills(ocean, "maker"))
        maker.add_output_file("restarts")
        reader.add_input_file(target="../maker/restarts/1.txt")
    """
    project = Project(tmp_path, source)
    project.run()
    project.output("maker", MARKER).unlink()
    project.run()
    assert project.ran() == ["reader", "reader"]
    assert project.output("reader").read_text() == "reader restart"


def test_a_finished_pieces_output_is_kept_only_while_the_step_still_asks_for_it(tmp_path):
    source = """
def draw(path):
    Path(path).write_text(str(os.getpid()))
class Draws(wb.Step):
    def run_with_pool(self, pool):
        if "LAZY" not in os.environ:
            pool.options(outputs=self.outputs).submit(draw, self.outputs[0])
task("t", step := Draws(ocean, "a", workers=1))
step.add_output_file("out.txt")
"""
    project = Project(tmp_path, IMPATIENT + source)
    project.run()
    drawn = project.output("a").read_text()
    project.output("a", MARKER).unlink()
    project.run()
    assert project.output("a").read_text() == drawn
    project.output("a", MARKER).unlink()
    project.environment["LAZY"] = "1"
    assert "is left from before" in project.run(status=1)


@pytest.mark.parametrize("where", ["piece", "fork"])
def test_an_option_read_in_another_process_counts(tmp_path, where):
    source = """
        import multiprocessing
        class Reads(wb.Step):
            def write(self):
                self.work_path("out.txt").write_text(self.config.get("o", "x"))
        class InPiece(Reads):
            def run_with_pool(self, pool):
                pool.submit(self.write)
        class InFork(Reads):
            def run(self):
                (child := multiprocessing.get_context("fork").Process(target=self.write)).start()
                child.join()
    """
    project = Project(tmp_path, source + f'    task("t", In{where.title()}(ocean, "a"))')
    for value in "12":
        project.write("ocean.cfg", f"[o]\nx = {value}")
        project.run()
        assert project.output("a").read_text() == value
