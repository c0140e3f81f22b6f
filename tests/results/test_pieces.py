"""A piece that names its outputs is observed, judged and cleaned up after as a step is."""

import os
import subprocess
import sys

import pytest
from command_line import Project

SCRIPT = """
import os, shutil, sys
from pathlib import Path
import watchbill as wb
import helper

class Model:
    def scheme(self):
        return "method 1"

def by_method(): return Model().scheme()
def by_helper(): return helper.scheme()
def by_constant(): return helper.CONSTANT
def by_table(): return helper.TABLE
def by_directory(): return [path.read_text() for path in sorted(Path("months").iterdir())]
def by_tool(): return os.popen("cat months/1").read()
def by_shared(): return MESH.get()
def by_object(): return helper.GRID.area
def by_object_again(): return helper.GRID.area
def by_cache(): return helper.mesh()
def by_cache_again(): return helper.mesh()

MESH = wb.Shared(Path.read_text, Path("shared").resolve(), memory=1)

def write(function, out):
    with open(out, "x") as file:
        print(function(), file=file)
    print("ran", function.__name__)

with wb.Pool(1, shared=[MESH]) as pool:
    for name, function in list(globals().items()):
        if name.startswith("by_"):
            out = Path(name).resolve()
            pool.options(outputs=out).submit(write, function, out).result()
"""
HELPER = """
import functools
CONSTANT = "constant 1"
TABLE = open("table").read()
def scheme(): return "helper 1"
def unused(): return "unused 1"
@functools.cache
def mesh(): return open("mesh").read()
class Grid:
    @functools.cached_property
    def area(self): return open("area").read()
GRID = Grid()
"""


def run_script(project, *words):
    command = [sys.executable, "script.py", *words]
    done = subprocess.run(command, cwd=project.directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_piece_runs_again_when_what_it_used_changes_and_not_otherwise(tmp_path):
    project = Project(tmp_path)
    files = {"script.py": SCRIPT, "helper.py": HELPER, "months/1": "month 1"}
    for name, text in (
        files | {name: f"{name} 1" for name in ("table", "shared", "mesh", "area")}
    ).items():
        project.write(name, text)

    def ran():
        return {line.split()[-1] for line in run_script(project).splitlines() if "] ran " in line}

    assert len(ran()) == 11
    assert not ran()
    exact = sys.version_info >= (3, 12)
    for name, text, pieces in [
        ("script.py", "method 1", {"by_method"}),
        ("helper.py", "helper 1", {"by_helper"}),
        ("helper.py", "unused 1", set()),
        ("months/1", "month 1", {"by_directory", "by_tool"}),
        ("shared", "shared 1", {"by_shared"}),
        ("mesh", "mesh 1", {"by_cache", "by_cache_again"}),
        ("table", "table 1", {"by_table"}),
    ]:
        project.replace(name, text, f"{text}1")
        assert ran() == pieces if exact else ran() >= pieces, text
    project.replace("helper.py", "constant 1", "constant 11")
    assert "by_constant" in ran()
    project.replace("area", "1", "22")
    assert {"by_object", "by_object_again"} <= ran()


MEAN = """
import sys
from pathlib import Path
import watchbill as wb

def write(text, out):
    if text:
        out.write_text(text)

with wb.Pool(1) as pool:
    out = Path("out.txt").resolve()
    print(pool.options(outputs=out).submit(write, sys.argv[1], out).exception())
"""


def test_a_file_that_was_there_before_is_neither_lost_nor_taken_for_the_pieces_work(tmp_path):
    project = Project(tmp_path)
    project.write("script.py", MEAN)
    project.write("out.txt", "mine")
    assert "did not write its output" in run_script(project, "")
    assert sorted(path.name for path in tmp_path.glob("out.*")) == ["out.txt"]
    assert "out.txt.kept" in run_script(project, "first")
    assert "kept" not in run_script(project, "second")
    assert (tmp_path / "out.txt.kept").read_text() == "mine"
    assert "did not write its output" in run_script(project, "")


STEP = """
def draw(path):
    path.write_text(os.urandom(4).hex() + Path(__file__).with_name(path.name).read_text())
    path.with_suffix(".log").touch()

class Frames(wb.Step):
    def run_with_pool(self, pool):
        os.mkdir("frames")
        paths = [self.work_path("frames", str(n)) for n in range(self.count)]
        list(pool.options(outputs=lambda path: path).map(draw, paths))
        if "DIE" in os.environ:
            os.kill(os.getpid(), 9)

task("t", step := Frames(ocean, "a", workers=1))
step.add_output_file("frames")
step.count = int(os.environ.get("COUNT", 3))
"""


@pytest.fixture
def frames(tmp_path):
    project = Project(tmp_path, STEP)
    for number in "012":
        project.write(number, "old")

    def run(*words, status=0):
        assert ".kept" not in project.run(*words, status=status)
        directory = project.output("a", "frames")
        return {name: (directory / name).read_text() for name in sorted(os.listdir(directory))}

    return project, run


def test_a_step_that_runs_again_keeps_the_pieces_that_still_hold_and_no_others(frames):
    project, run = frames
    project.environment["DIE"] = "1"
    first = run(status=1)
    del project.environment["DIE"]
    assert run() == first
    project.write("1", "newer")  # which only a piece that was skipped last time had read
    second = run()
    assert [name for name in first if first[name] != second[name]] == ["1"]
    project.environment["COUNT"] = "1"
    assert run() == {"0": first["0"], "0.log": ""}
    assert not list(project.work.rglob(".watchbill-earlier"))


def test_rerun_runs_the_pieces_too(frames):
    _, run = frames
    first = run()
    second = run("--rerun", "a")
    assert all(first[name] != second[name] for name in "012")


def test_what_the_user_puts_in_the_place_of_a_failed_pieces_output_is_kept(tmp_path):
    project = Project(tmp_path)
    project.write("script.py", MEAN.replace("if text:", "if 1 / len(text):"))
    assert "division by zero" in run_script(project, "")
    project.write("out.txt", "by hand")
    run_script(project, "mended")
    assert (tmp_path / "out.txt.kept").read_text() == "by hand"
