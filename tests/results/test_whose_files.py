"""Only what watchbill or a step is on record as having made is ever deleted or replaced."""

import os
import subprocess
import sys

import pytest
from command_line import Project

from slurm import unavailable


def holding(directory, text):
    """The names of the files under the directory that hold the text."""
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return [path.name for path in files if path.read_bytes() == text.encode()]


def one_step(tmp_path, run, setup="pass"):
    """The step "a", with these lines for its methods."""

    def body(lines):
        return "".join(f"        {line}\n" for line in lines.split("\n"))

    source = (
        f"class A(wb.Step):\n    def setup(self):\n{body(setup)}    def run(self):\n{body(run)}"
    )
    return Project(tmp_path, f'TOP = Path(__file__).parent\n{source}task("t", A(ocean, "a"))')


def test_a_first_run_sets_aside_and_names_whatever_is_in_its_way(tmp_path):
    setup = """self.add_output_file("out.txt")
self.add_output_file("figures")
self.add_output_file(TOP / "elsewhere.txt")
self.add_input_file("copy.txt", target=TOP / "model.py", copy=True)"""
    run = "os.mkdir('figures')\nPath('out.txt').touch()\n(TOP / 'elsewhere.txt').touch()"
    project = one_step(tmp_path, run, setup)
    in_step = [
        "out.txt",
        "figures/1.png",
        "copy.txt",
        "step.pickle",
        ".tmp/x",
        "baseline_passed.log",
    ]
    at_top = ["provenance", "custom.pickle", "custom_results.json", "custom_events.jsonl"]
    names = [
        *(f"work/ocean/a/{name}" for name in (*in_step, "polaris_step_complete.log")),
        *(f"work/{name}" for name in (*at_top, "custom_output_for_pr.md", "ocean/t/task.pickle")),
        *("work/case_outputs/ocean_a.log", "elsewhere.txt"),
    ]
    bystanders = ["work/ocean/a/step.pickle.partial", "work/ocean/a/dask-spill-1/x"]
    for name in names + bystanders:
        project.write(name, name)
    printed = project.run()
    assert printed.count("was not made by watchbill") == len(names)
    project.run("--rerun", "a")
    project.setup("--clean_tasks")
    for name in names + bystanders:
        assert len(holding(tmp_path, name)) == 1, name


def test_a_report_does_not_replace_a_file_that_is_no_report(tmp_path):
    project = one_step(tmp_path, "pass")
    project.run()
    for kind in ("html", "html", "junit", "junit", "perfetto", "perfetto"):
        project.call("report", "-w", "work", "--format", kind)
    mine = project.write("work/custom_report.html", "<h1>mine</h1>")
    assert "must not replace" in project.call("report", "-w", "work", status=2)
    assert mine.read_text() == "<h1>mine</h1>"


FIRST_TIME = """os.makedirs("frames/deep")
Path("frames/deep", os.urandom(4).hex()).touch()
assert os.system("mkdir logs && echo line >>logs/all && ln -s logs/all latest") == 0
open("draft", "x").close()
os.rename("draft", "undeclared.txt")
with open("namelist", "a") as file: file.write(" edited")
if "DIE" in os.environ: os.kill(os.getpid(), 9)
print(Path("latest").read_text(), Path("namelist").read_text(), file=open("out.txt", "a"))"""


@pytest.mark.parametrize("first", ["passes", "is killed"])
def test_a_step_starts_each_time_as_it_did_the_first(tmp_path, first):
    setup = """self.add_output_file("frames")
self.add_output_file("out.txt")
self.add_input_file("namelist", target=TOP / "defaults", copy=True)"""
    project = one_step(tmp_path, FIRST_TIME, setup)
    project.write("defaults", "defaults")
    if first == "is killed":
        project.environment["DIE"] = "1"
    project.run(status=int(first == "is killed"))
    project.environment.pop("DIE", None)
    mine = project.write("work/ocean/a/notes.txt", "mine")
    for _ in range(2):
        assert ".kept" not in project.run("--rerun", "a")
        assert project.output("a").read_text() == "line\n defaults edited\n"
        assert len(list(project.output("a", "frames/deep").iterdir())) == 1
    assert mine.read_text() == "mine"
    project.run()
    assert not project.reasons()


@pytest.mark.parametrize("first", ["passes", "is killed"])
def test_what_the_user_does_to_a_steps_files_is_kept(tmp_path, first):
    run = """os.mkdir("frames")
Path("out.txt").write_text("made")
if "DIE" in os.environ: os.kill(os.getpid(), 9)"""
    project = one_step(
        tmp_path, run, 'self.add_output_file("frames")\nself.add_output_file("out.txt")'
    )
    if first == "is killed":
        project.environment["DIE"] = "1"
    project.run(status=int(first == "is killed"))
    project.environment.pop("DIE", None)
    edited = project.write("work/ocean/a/out.txt", "corrected by hand")
    os.utime(edited, ns=(later := edited.stat().st_mtime_ns + 10**8, later))
    project.write("work/ocean/a/frames/caption.txt", "a caption")
    printed = project.run("--rerun", "a")
    assert "out.txt was edited" in printed
    assert "it is now frames.kept" in printed
    assert holding(project.work, "corrected by hand") == ["out.txt.kept"]
    assert holding(project.work, "a caption") == ["caption.txt"]


def test_the_users_data_is_not_the_steps_for_having_been_moved_or_unpacked(tmp_path):
    run = 'os.path.exists("raw") and os.rename("raw", "moved")\nos.system("gunzip table.gz")'
    project = one_step(tmp_path, run)
    project.write("work/ocean/a/raw", "the only raw data")
    subprocess.run(["gzip", project.write("work/ocean/a/table", "the only table")], check=True)
    project.run()
    project.run("--rerun", "a")
    project.setup("--clean_tasks")
    assert holding(project.work, "the only raw data")
    assert holding(project.work, "the only table")


@pytest.mark.parametrize(
    "declared", ['"restarts/state"', '"restarts"', '"previous", target="restarts/state"']
)
def test_an_input_that_is_an_output_is_edited_from_its_original_each_time(tmp_path, declared):
    setup = f'self.add_input_file({declared})\nself.add_output_file("restarts/state")'
    project = one_step(tmp_path, 'open("restarts/state", "a").write(" and day 2")', setup)
    state = project.write("work/ocean/a/restarts/state", "day 1")
    project.run()
    project.run()
    assert not project.reasons()
    project.run("--rerun", "a")
    assert state.read_text() == "day 1 and day 2"
    state.write_text("a new day 1")
    project.run()
    assert state.read_text() == "a new day 1 and day 2"
    project.setup("--clean_tasks")
    assert state.read_text() == "a new day 1"


def test_a_file_that_setup_writes_and_the_step_edits_does_not_make_it_run_each_time(tmp_path):
    run = 'Path("namelist").write_text(Path("namelist").read_text() + " at run time")'
    project = one_step(tmp_path, run, 'self.work_path("namelist").write_text(os.environ["TEXT"])')
    for text, reruns in (("one", False), ("one", False), ("two", True)):
        project.environment["TEXT"] = text
        assert ".kept" not in project.run()
        assert bool(project.reasons()) == reruns
    assert project.output("a", "namelist").read_text() == "two at run time"


def test_an_output_that_is_a_linked_input_is_a_copy_of_it(tmp_path):
    setup = 'self.add_input_file(target=TOP / "mesh")\nself.add_output_file("mesh")'
    project = one_step(tmp_path, 'open("mesh", "a").write(" culled")', setup)
    original = project.write("mesh", "mesh")
    for words in ((), (), ("--rerun", "a")):
        assert ".kept" not in project.run(*words)
        assert project.output("a", "mesh").read_text() == "mesh culled"
        assert original.read_text() == "mesh"


@pytest.mark.parametrize("name", ["mesh", "data/mesh"])
@pytest.mark.parametrize(
    "write", ["open(%r, 'w')", "subprocess.run(['cp', __file__, %r], check=True)"]
)
def test_an_undeclared_write_through_a_link_fails_by_name(tmp_path, name, write):
    setup = (
        'self.add_input_file(target=TOP / "data")\nself.add_input_file(target=TOP / "data/mesh")'
    )
    project = one_step(tmp_path, write % name, setup)
    original = project.write("data/mesh", "the original")
    assert f"a/{name}, which is a link to {original}" in project.run(status=1)
    assert original.read_text() == "the original"


def test_an_output_in_a_linked_directory_may_be_new_but_not_someone_elses(tmp_path):
    setup = 'self.add_input_file(target=TOP / "data")\nself.add_output_file(os.environ["OUT"])'
    project = one_step(
        tmp_path, "open(self.outputs[0], 'x').close()\nopen(self.outputs[0], 'a')", setup
    )
    original = project.write("data/mesh", "the original")
    project.environment["OUT"] = "data/new"
    project.run()
    project.run("--rerun", "a")
    project.environment["OUT"] = "data/mesh"
    assert f"would overwrite {original}" in project.run(status=2)
    assert original.read_text() == "the original"


def test_a_link_that_is_no_longer_declared_is_not_written_through(tmp_path):
    project = one_step(tmp_path, "pass", 'self.add_input_file(target=TOP / "data")')
    original = project.write("data/mesh", "the original")
    project.run()
    run = "os.mkdir('data')\nPath('data/mesh').write_text('new')"
    one_step(tmp_path, run, 'self.add_output_file("data/mesh")').run()
    assert original.read_text() == "the original"
    assert project.output("a", "data/mesh").read_text() == "new"


def test_cleaning_takes_the_steps_work_and_leaves_all_else(tmp_path):
    source = """
        class Prepares(Write):
            def setup(self):
                self.work_path("prepared.txt").touch()
        task("outer", Prepares(ocean, "a", indir="outer"))
        inner = wb.Task(ocean, "inner", indir="outer/a")
        inner.add_step(Write(ocean, "b", indir="outer/a/inner"))
        ocean.add_task(inner)
    """
    project = Project(tmp_path, source)
    project.run()
    project.ran()
    mine = project.write("work/ocean/outer/analysis.py", "mine")
    project.write("work/ocean/outer/a/out.txt", "edited")
    project.replace("model.py", '"prepared.txt"', '"other.txt"')
    printed = project.setup("-t", "ocean/outer", "--clean_tasks")
    assert "left what watchbill did not make: analysis.py" in printed
    assert mine.read_text() == "mine"
    assert holding(project.work, "edited") == ["out.txt.kept"]
    assert not project.output("outer/a", "prepared.txt").exists()
    project.run()
    assert project.ran() == ["a"]


@pytest.mark.parametrize(
    "write",
    [
        "open(OUT, 'w').write('x' * 3000)",
        "self.kept = open(OUT, 'w')\nself.kept.write('x' * 3000)",
        "open(f'{OUT}.new', 'w').write('x' * 3000)\nos.rename(f'{OUT}.new', OUT)",
        "os.system(f'head -c 3000 /dev/zero >{OUT}')",
        "os.system(f'{TOP}/forgets {OUT}')",
    ],
)
def test_a_write_that_a_full_disk_cut_short_fails_the_step(tmp_path, write):
    out = tmp_path / "disk/table.txt"
    out.parent.mkdir()
    project = one_step(
        tmp_path,
        write.replace("{OUT}", str(out)).replace("OUT", f"'{out}'"),
        f"self.add_output_file('{out}')",
    )
    program = '#include <stdio.h>\nint main(int n, char** a) { fputs("x", fopen(a[1], "w")); }'
    subprocess.run(
        ["gcc", project.write("forgets.c", program), "-o", tmp_path / "forgets"], check=True
    )
    script = """
        mount -t tmpfs -o size=64k tmpfs disk && head -c 65536 /dev/zero >disk/used || exit 77
        "$0" -m watchbill run model.py -w work; [ $? = 1 ] && rm disk/used &&
        "$0" -m watchbill run model.py -w work
    """
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77 or "unshare:" in done.stderr:
        unavailable("this needs a mount namespace")
    assert done.returncode == 0, done.stdout
    assert "is cut short" in done.stdout or "No space left" in done.stdout


def test_a_copy_of_a_work_directory_leaves_the_original_alone(tmp_path):
    project = one_step(tmp_path, "Path('../mesh').touch()", "self.add_output_file('../mesh')")
    project.run()
    original = project.work
    subprocess.run(["cp", "-a", original, tmp_path / "copy"], check=True)
    project.work = tmp_path / "copy"
    project.run()
    assert sorted(os.listdir(original / "ocean")) == ["a", "mesh", "t"]


def test_an_outside_output_that_is_no_longer_declared_is_left_alone(tmp_path):
    setup = "self.add_output_file(TOP / os.environ['NAME'])"
    project = one_step(tmp_path, "Path(self.outputs[0]).touch()", setup)
    for name in ("first", "second"):
        project.environment["NAME"] = name
        project.run()
    assert (tmp_path / "first").exists()


def test_setup_does_not_write_through_an_earlier_link(tmp_path):
    project = one_step(tmp_path, "pass", 'self.add_input_file(target=TOP / "namelist")')
    original = project.write("namelist", "the original")
    project.run()
    one_step(tmp_path, "pass", 'self.work_path("namelist").write_text("new")').run()
    assert original.read_text() == "the original"


@pytest.mark.parametrize("name", ["'run/../mesh'", "self.work_path('mesh')"])
def test_a_link_is_guarded_by_any_spelling_even_on_a_linked_disk(tmp_path, name):
    run = f"os.mkdir('run')\nopen({name}, 'w')"
    project = one_step(tmp_path, run, 'self.add_input_file(target=TOP / "mesh")')
    original = project.write("mesh", "the original")
    (tmp_path / "scratch").mkdir()
    project.work.mkdir()
    (project.work / "ocean").symlink_to(tmp_path / "scratch")
    project.run(status=1)
    project.output("a", "mesh").unlink()
    project.call("parallel", cwd="work", status=1)
    assert original.read_text() == "the original"


def test_a_file_that_a_step_moved_onto_its_output_is_kept(tmp_path):
    run = "os.rename(TOP / 'inbox', 'out.txt')"
    project = one_step(tmp_path, run, "self.add_output_file('out.txt')")
    project.write("inbox", "the only cast")
    project.run()
    project.run("--rerun", "a", status=1)
    assert holding(project.work, "the only cast") == ["out.txt.kept"]
