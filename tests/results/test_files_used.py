"""A step runs again when a file that it used has changed, however it came to use it."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from command_line import Project

from harness import ROOT, WATCHBILL, wait_until
from slurm import unavailable

HEAD = """
import ctypes, glob, multiprocessing, threading
DATA = Path(__file__).with_name("data")
FILE = DATA / "value.txt"

def shell(command, **keywords):
    return subprocess.run(command, shell=True, capture_output=True, text=True, **keywords).stdout

class Reads(Write):
    def __init__(self, name, read, **keywords):
        super().__init__(ocean, name, **keywords)
        self.read = read

    def text(self):
        return str(self.read(self))

class InPool(Reads):
    def run_with_pool(self, pool):
        self.pool = pool
        self.run()
"""


def project_of(tmp_path, source, **steps):
    """Each keyword is a step, whose value is an expression for its text."""
    lines = [f"def {name}(step):\n    return {text}" for name, text in steps.items()]
    lines += [
        f'task("t_{name}", InPool("{name}", {name}, workers=1))'
        if "step.pool" in text
        else f'task("t_{name}", Reads("{name}", {name}))'
        for name, text in steps.items()
    ]
    project = Project(tmp_path, "\n".join([HEAD, textwrap.dedent(source), *lines]))
    project.write("data/value.txt", "old")
    return project


def compile_c(project, name, source, *flags):
    if not shutil.which("gcc"):
        unavailable("this needs a C compiler")
    file = project.write(f"{name}.c", "#include <stdio.h>\n" + textwrap.dedent(source))
    subprocess.run(["gcc", file, "-o", project.directory / name, *flags], check=True)


def settle(project):
    """Runs it twice. The second time, nothing has changed."""
    project.run()
    first = project.ran()
    project.run()
    assert not project.ran(), project.reasons()
    return sorted(first)


def test_every_way_to_read_a_file_counts(tmp_path):
    source = """
        def in_c():
            libc = ctypes.CDLL("libc.so.6")
            text = ctypes.create_string_buffer(9)
            libc.read(libc.open(bytes(FILE), 0), text, 8)
            return text.value.decode()

        def in_thread():
            found = []
            (thread := threading.Thread(target=lambda: found.append(FILE.read_text()))).start()
            thread.join()
            return found[0]

        def in_forks():
            with multiprocessing.get_context("fork").Pool(1) as pool:  # which ends by killing them
                return pool.apply(Path.read_text, [FILE])

        def in_rank(step):
            step.component.run_parallel_command(["cp", FILE, "copy.txt"])
            return Path("copy.txt").read_text()

        def in_dask(pool):
            with pool.dask() as client:
                return client.submit(Path.read_text, FILE).result()

        def by_descriptor():
            directory = os.open(DATA, os.O_RDONLY)
            return os.read(os.open("value.txt", os.O_RDONLY, dir_fd=directory), 9).decode()
    """
    ways = {
        "python": "FILE.read_text()",
        "relative": "Path('../../../data/value.txt').read_text()",
        "descriptor": "by_descriptor()",
        "update": "open(FILE, 'r+').read()",
        "c": "in_c()",
        "thread": "in_thread()",
        "forks": "in_forks()",
        "child": "shell(f'cat {FILE}')",
        "bare_child": "shell(f'/bin/cat {FILE}', env={})",
        "system": "os.system(f'cat <{FILE} >copy.txt') or Path('copy.txt').read_text()",
        "rank": "in_rank(step)",
        "piece": "step.pool.submit(Path.read_text, FILE).result()",
        "fresh_piece": "step.pool.options(fresh=True).submit(shell, f'cat {FILE}').result()",
        "dask_task": "in_dask(step.pool)",
    }
    project = project_of(tmp_path, source, **ways, bystander="0")
    assert settle(project) == sorted([*ways, "bystander"])
    project.write("data/value.txt", "newer")
    project.run()
    assert sorted(project.ran()) == sorted(ways)
    assert {project.output(name).read_text() for name in ways} == {"newer"}
    assert all("value.txt, which it used, changed" in why for why in project.reasons().values())


def test_a_library_that_is_imported_by_the_step_is_observed_too(tmp_path):
    netCDF4 = pytest.importorskip("netCDF4")
    project = project_of(tmp_path, "", a="__import__('netCDF4').Dataset(DATA / 'a.nc').title")
    for title in ("old", "newer"):
        with netCDF4.Dataset(tmp_path / "data/a.nc", "w") as dataset:
            dataset.title = title
        assert settle(project) == ["a"]
        assert project.output("a").read_text() == title


def test_names_count_as_well_as_contents(tmp_path):
    project = project_of(
        tmp_path,
        "",
        listing="sorted(os.listdir(DATA))",
        pattern="shell(f'echo {DATA}/*.txt')",
        search="shell(f'find {DATA} -name extra.txt')",
        asking="(DATA / 'extra.txt').exists()",
        own="[path.is_file() for path in Path().rglob('*')]",
        following="(DATA.parent / 'latest').resolve().name",
    )
    (tmp_path / "latest").symlink_to("data")
    settle(project)
    project.write("data/swap", "").unlink()
    project.write("slurm-1.out", "beside the suite")
    project.run()
    assert not project.ran()
    project.write("data/extra.txt", "")
    project.run()
    assert sorted(project.ran()) == ["asking", "listing", "pattern", "search"]
    assert "extra.txt, which it used, is there now" in project.reasons()["asking"]
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("work")
    project.run()
    assert project.ran() == ["following"]


def test_a_change_while_the_step_runs_is_not_taken_for_what_it_read(tmp_path):
    source = """
        def meanwhile(value):
            Path("read").touch()
            while not (DATA.parent / "go").exists():
                __import__("time").sleep(0.01)
            return value
    """
    project = project_of(tmp_path, source, a="meanwhile((FILE.read_text(), os.listdir(DATA)))")
    for change in ("data/value.txt", "data/extra.txt"):
        (tmp_path / "go").unlink(missing_ok=True)
        project.output("a", "read").unlink(missing_ok=True)
        with subprocess.Popen([*WATCHBILL, "run", "model.py", "-w", "work"], cwd=tmp_path):
            wait_until(project.output("a", "read").exists)
            project.write(change, "newer")
            project.write("go", "")
        project.ran()
        assert "which it used" in project.run()
        assert project.ran() == ["a"]


def test_a_program_and_its_libraries_count(tmp_path):
    project = project_of(
        tmp_path,
        "os.environ['PATH'] += f':{DATA.parent}'",
        by_path="shell(f'{DATA.parent}/model')",
        by_name="subprocess.check_output(['model'], text=True)",
        loaded="ctypes.CDLL(DATA.parent / 'libphysics.so').answer()",
    )

    def build(answer):
        compile_c(project, "libphysics.so", f"int answer() {{ return {answer}; }}", "-shared")

    build(1)
    main = 'int answer(); int main() { printf("%d", answer()); }'
    compile_c(project, "model", main, f"-L{tmp_path}", "-lphysics", f"-Wl,-rpath,{tmp_path}")
    settle(project)
    build(2)
    assert settle(project) == ["by_name", "by_path", "loaded"]
    assert project.output("by_name").read_text() == "2"
    compile_c(project, "model", 'int main() { printf("3"); }')
    assert settle(project) == ["by_name", "by_path"]


def test_a_library_finds_symbols_as_it_would_unobserved(tmp_path):
    project = project_of(tmp_path, "", a="ctypes.CDLL(DATA.parent / 'outer.so').ask()")
    compile_c(project, "libinner.so", "int answer() { return 7; }", "-shared")
    outer = """
        #include <dlfcn.h>
        int answer() { return 1; }
        int ask() { int (*next)() = dlsym(RTLD_NEXT, "answer"); return next ? next() : -1; }
    """
    flags = f"-L{tmp_path}", "-Wl,--no-as-needed", "-linner", f"-Wl,-rpath,{tmp_path}"
    compile_c(project, "outer.so", outer, "-shared", "-fPIC", "-D_GNU_SOURCE", *flags)
    project.run()
    assert project.output("a").read_text() == "7"


def test_a_program_that_cannot_be_observed_is_named_on_the_steps_line(tmp_path):
    project = project_of(tmp_path, "", a="shell(f'{DATA.parent}/model')")
    compile_c(project, "model", 'int main() { printf("1"); }', "-static")
    for word in ("pass", "skip"):
        (line,) = (line for line in project.run().splitlines() if f" {word} " in line)
        assert line.endswith("; not watched: what model reads")
    compile_c(project, "model", 'int main() { printf("2"); }', "-static")
    assert "not watched:" in project.call("serial", "-w", "work", "--rerun", "a")
    assert project.output("a").read_text() == "2"


def test_a_script_counts_by_its_code_and_not_by_its_neighbours(tmp_path):
    project = project_of(tmp_path, "", a=f"shell(f'{sys.executable} {{DATA.parent}}/tool.py')")
    project.write("tool.py", "import part\nprint(part.WORD, end='')")
    project.write("part.py", "WORD = 'old'")
    settle(project)
    project.write("slurm-1.out", "")
    project.replace("part.py", "WORD", "# a comment\nWORD")
    project.run()
    assert not project.ran()
    project.replace("part.py", "old", "newer")
    assert settle(project) == ["a"]
    assert project.output("a").read_text() == "newer"


def test_a_shared_inputs_file_counts_for_those_that_get_it(tmp_path):
    source = """
        MESH = wb.Shared(Path.read_text, FILE, memory=1)
        def from_node(step):
            return MESH.get()
        def on_worker(step):
            return step.pool.submit(MESH.get).result()
        task("t", Reads("a", from_node, shared=[MESH]))
        task("u", InPool("b", on_worker, shared=[MESH], workers=1))
    """
    project = project_of(tmp_path, source, loads_itself="MESH.get()", bystander="0")
    settle(project)
    project.write("data/value.txt", "newer")
    assert settle(project) == ["a", "b", "loads_itself"]
    assert project.output("b").read_text() == "newer"


def test_a_file_read_at_import_counts_for_the_steps_that_use_its_value(tmp_path):
    project = project_of(tmp_path, "TABLE = FILE.read_text()", a="TABLE", bystander="0")
    settle(project)
    project.write("data/value.txt", "newer")
    assert settle(project) == ["a"]
    assert project.output("a").read_text() == "newer"


def test_an_installed_library_counts_for_the_steps_that_use_it(tmp_path):
    project = project_of(tmp_path, "import seawater", a="seawater.density()", bystander="0")
    project.environment["PYTHONPATH"] = f"{tmp_path}/site-packages:{os.getenv('PYTHONPATH', '')}"
    project.write("site-packages/seawater/__init__.py", "from .state import density")
    project.write("site-packages/seawater/state.py", "def density(): return 1025")
    settle(project)
    project.write("site-packages/seawater/state.py", "def density(): return 1026.5")
    assert settle(project) == (["a"] if sys.version_info >= (3, 12) else ["a", "bystander"])


def test_reading_another_steps_file_undeclared_ties_the_two_from_then_on(tmp_path):
    project = project_of(
        tmp_path, "", maker="FILE.read_text()", reader="Path('../maker/out.txt').read_text()"
    )
    project.setup()
    project.call("serial", "-w", "work")
    project.write("data/value.txt", "newer")
    project.run()
    assert project.output("reader").read_text() == "newer"
    assert "'ocean/maker', which it depends on" in project.reasons()["reader"]
    project.ran()
    project.run("--rerun", "maker")
    assert project.ran() == ["maker", "reader"]


def test_an_option_that_setup_read_takes_effect_even_if_only_the_file_is_edited(tmp_path):
    source = """
        class Prepares(Write):
            def setup(self):
                self.work_path("scheme.txt").write_text(self.config.get("o", "scheme"))
            def text(self):
                return Path("scheme.txt").read_text()
        task("t", Prepares(ocean, "a"), Write(ocean, "bystander"))
    """
    project = Project(tmp_path, source)
    project.write("ocean.cfg", "[o]\nscheme = old\n")
    settle(project)
    project.replace("work/ocean/t/t.cfg", "scheme = old", "scheme = newer")
    printed = project.call("parallel", cwd="work")
    assert "setting up again" in printed
    assert "[o] scheme changed from 'old' to 'newer'" in project.reasons()["a"]
    assert project.ran() == ["a"]
    assert project.output("a").read_text() == "newer"


def test_only_the_options_that_a_piece_read_count(tmp_path):
    project = project_of(tmp_path, "", a="step.pool.submit(step.config.get, 'o', 'read').result()")
    project.write("ocean.cfg", "[o]\nread = 1\nother = 1\n")
    settle(project)
    project.replace("ocean.cfg", "other = 1", "other = 2")
    assert not settle(project)
    project.replace("ocean.cfg", "read = 1", "read = 2")
    assert settle(project) == ["a"]


def test_ranks_and_workers_on_other_nodes_are_observed(slurm, make_suite):
    source = """
        FILE = Path(__file__).with_name("value.txt")
        @step(ntasks=6, min_tasks=6)
        def ranks(step):
            script = f'[ "$(hostname)" = {wb.here().node} ] || cp {FILE} copy.$(hostname).$$'
            step.component.run_parallel_command(["sh", "-c", script], ntasks=6)
        @step(workers=6)
        def pieces(step, pool):
            (other,) = set(pool.lease.nodes) - {wb.here().node}
            step.logger.info(pool.options(node=other).submit(Path.read_text, FILE).result())
    """
    prefix = slurm.on("login", ["salloc", "-N2", "--exclusive"])
    suite = make_suite(source, directory=slurm.directory, prefix=prefix)
    for value, started in (("old", 2), (None, 0), ("newer", 2)):
        if value:
            (slurm.directory / "value.txt").write_text(value)
        assert "not watched" not in suite.run()
        assert len(suite.events("step_started")) == started
    assert {path.read_text() for path in suite.path("ranks").glob("copy.*")} == {"newer"}
    assert "newer" in suite.log("pieces")


def test_an_mpi_program_finds_nothing_changed_when_it_is_resumed(tmp_path):
    if not shutil.which("mpicc"):
        unavailable("the diffusion example needs an MPI C compiler")
    project = Project(tmp_path)
    words = "run", ROOT / "examples/diffusion", "-w", "work", "--cores-per-node", "4"
    assert "not watched" not in project.call(*words)
    assert " start " not in project.call(*words)


def test_rerun_takes_globs_on_names_and_paths(tmp_path):
    source = """
        task("t", Write(ocean, "mesh"), Write(ocean, "plot_a", ["mesh"]), Write(ocean, "plot_b"))
    """
    project = Project(tmp_path, source)
    settle(project)
    assert "ocean/mesh: --rerun asks for it" in project.run("--rerun", "mesh")
    assert project.ran() == ["mesh", "plot_a"]
    project.call("serial", "-w", "work", "--rerun", "ocean/plot_*")
    assert project.ran() == ["plot_a", "plot_b"]
    assert "'plto' matches no step" in project.call(
        "parallel", "--rerun", "mesh", "plto", cwd="work", status=2
    )
    assert not project.ran()


def test_a_name_need_not_be_text(tmp_path):
    project = project_of(tmp_path, "", a="[len(path.read_bytes()) for path in DATA.iterdir()]")
    odd = tmp_path / "data" / os.fsdecode(b"caf\xe9\n.txt")
    odd.write_text("old")
    settle(project)
    odd.write_text("newer")
    assert settle(project) == ["a"]


def test_what_an_import_found_or_missed_counts(tmp_path):
    source = """
        import functools
        try:
            from local_settings import DT
        except ImportError:
            DT = 60
        @functools.cache
        def table():
            return FILE.read_text()
        SIZE = len(table())
    """
    project = project_of(tmp_path, source, optional="DT", cached="table()")
    settle(project)
    project.write("local_settings.py", "DT = 30")
    assert "optional" in settle(project)
    project.write("data/value.txt", "newer")
    assert "cached" in settle(project)
    assert project.output("optional").read_text() == "30"


def test_opening_for_update_as_fortran_does_is_neither_a_read_nor_a_write_in_itself(tmp_path):
    source = """
        def log():
            file = os.open(DATA / "log", os.O_RDWR | os.O_APPEND)
            return os.write(file, b"line")
        def reads_while_another_writes():
            text = os.read(os.open(FILE, os.O_RDWR), 9)
            subprocess.run([DATA.parent / "editor", FILE])
            return text
    """
    project = project_of(tmp_path, source, a="log()", b="log()", c="reads_while_another_writes()")
    editor = 'int main(int n, char** a) { fputs("newer", fopen(a[1], "w")); }'
    compile_c(project, "editor", editor, "-static")  # so that it is no part of the step
    project.write("data/log", "")
    project.run()
    project.ran()
    project.run()
    assert project.ran() == ["c"]


def test_a_file_that_is_gone_from_an_output_directory_is_made_again(tmp_path):
    source = """
        class Draws(wb.Step):
            def run(self):
                os.mkdir("frames")
                Path("frames/1_results.json").touch()
        task("t", step := Draws(ocean, "a"))
        step.add_output_file("frames")
    """
    project = Project(tmp_path, source)
    project.run()
    project.output("a", "frames/1_results.json").unlink()
    assert "its output ocean/a/frames/1_results.json is gone" in project.run()
