"""What `watchbill check` does to a work directory, and what it says when it cannot see."""

import ctypes
import ctypes.util
import errno
import json
import os
import shutil
import subprocess

import pytest

from harness import WATCHBILL

GOOD = """
    import hashlib, logging, tempfile, threading, warnings

    @step()
    def first(self):
        self.work_path("first.txt").write_text("first")

    @step(needs=["first"])
    def second(self):
        assert self.work_path("../first/first.txt").read_text() == "first"
"""


def check(suite, *arguments, status=0, **keywords):
    finished = subprocess.run(
        [*WATCHBILL, "check", *arguments],
        cwd=suite.directory,
        env=suite.environment,
        capture_output=True,
        text=True,
        **keywords,
    )
    assert finished.returncode == status, finished.stdout + finished.stderr
    assert not suite.processes()
    if "--json" not in arguments:
        return finished.stdout + finished.stderr
    return {step["path"][2:]: step for step in json.loads(finished.stdout)["steps"]}


def set_up(suite):
    subprocess.run([*WATCHBILL, "setup", suite.file, "-w", suite.work], check=True)


def contents(directory):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        if path.is_file()
        else None
        for path in directory.rglob("*")
        if path.name not in ("watchbill_check.json", ".watchbill.lock")
    }


def forbid_ptrace():
    """As a container's seccomp profile does."""
    seccomp = ctypes.CDLL(ctypes.util.find_library("seccomp") or "libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
    ptrace = seccomp.seccomp_syscall_resolve_name(b"ptrace")
    seccomp.seccomp_rule_add(rules, 0x50000 | errno.EPERM, ptrace, 0)
    assert seccomp.seccomp_load(rules) == 0


def test_a_step_that_keeps_the_rules_gives_no_false_alarm_even_with_a_cold_font_cache(make_suite):
    suite = make_suite(
        GOOD
        + """
    def analyse(netcdf, home):
        import matplotlib, netCDF4, numpy as np, xarray as xr
        from matplotlib.figure import Figure

        netcdf.write(xr.Dataset({"a": ("n", np.arange(3.0))}), home / "a.nc")
        with netCDF4.Dataset(home / "a.nc", "a") as file:
            file.title = "a"
        with np.errstate(all="warn"), xr.set_options(keep_attrs=True):
            data = 1 / xr.open_dataset(home / "a.nc").a
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
        warnings.warn("mind")
        with wb.plot_style("ggplot", {"savefig.dpi": 20}):
            figure = Figure()
            data.plot(ax=figure.subplots())
            figure.savefig(home / "a.png")
        with matplotlib.rc_context({"font.size": 3}):
            pass
        with tempfile.NamedTemporaryFile() as temporary:
            wb.here().run(["cp", home / "a.png", temporary.name])
        wb.here().run([sys.executable, "-c", "import json; print(1)"])
        subprocess.run("echo a > b && cat b", shell=True, cwd=home, capture_output=True, check=True)
        wb.here().logger.info("done")

    @step()
    def analysis(self):
        analyse(self.netcdf, self.work_path())
        self.logger.info("done")

    @step(workers=1)
    def pooled(self, pool):
        pool.submit(analyse, self.netcdf, self.work_path()).result()

    def spin():
        while time.thread_time() < 0.2:
            hashlib.sha256(bytes(2**20))

    @step(memory="1GiB")
    def one_at_a_time(self):
        done = threading.Event()
        idle = [threading.Thread(target=done.wait) for _ in range(4)]
        for thread in idle:
            thread.start()
        for _ in range(3):
            (thread := threading.Thread(target=spin)).start()
            thread.join()
        done.set()

    @step()
    def output_elsewhere(self):
        with self.temporary_directory() as directory:
            (directory / "a").write_text("a")
        self.work_path("../draft").write_text("a")
        self.work_path("../draft").rename(self.outputs[0])

    task.steps["output_elsewhere"].add_output_file("../out.txt")
    """
    )
    home = suite.directory / "home"
    home.mkdir()
    for name in ("MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        suite.environment.pop(name, None)
    suite.environment["HOME"] = str(home)
    assert "PASS: 6 of 6 steps passed" in check(suite, suite.file)
    assert list(home.rglob("fontlist*.json"))


def test_a_work_directory_is_left_exactly_as_it_was(make_suite):
    suite = make_suite(
        GOOD
        + """
    @step(needs=["second"])
    def vandal(self):
        with open(self.work_path("../first/first.txt"), "a") as file:
            file.write("!")
        assert self.work_path("../first/first.txt").read_text() == "first!"
        os.chmod(self.work_path("../second/step.pickle"), 0o400)
        subprocess.run(["rm", "-r", self.work_path("../first")], check=True)
        assert not self.work_path("../first").exists()
    """
    )
    set_up(suite)
    for _ in ("as set up", "after a run"):
        before = contents(suite.work)
        steps = check(suite, suite.work, "--json", status=1)
        assert contents(suite.work) == before
        assert [step["status"] for step in steps.values()] == ["pass", "pass", "fail"]
        assert steps["vandal"]["files_checked"], steps["vandal"]["unchecked"]
        run = [*WATCHBILL, "parallel", "-w", suite.work, "--skip_steps", "vandal"]
        subprocess.run(run, check=True)


def test_the_stored_report_keeps_the_last_word_on_each_step(make_suite):
    suite = make_suite(GOOD)
    suite.run()
    assert list(check(suite, "custom", "-w", suite.work, "--json", "--steps", "second")) == [
        "second"
    ]
    assert list(check(suite, suite.path("first"), "--json")) == ["first"]
    stored = json.loads((suite.work / "watchbill_check.json").read_text())
    assert stored["version"] == 1
    assert {step["path"] for step in stored["steps"] if step["files_checked"]} == {
        "c/first",
        "c/second",
    }
    assert "runs no step 'third'" in check(suite, suite.work, "--steps", "third", status=2)


def test_marked_steps_are_listed_and_passed_over(make_suite):
    suite = make_suite("""
    @step(task_parallelism_allowed=False)
    def unneeded(self):
        Path(__file__).with_name("ran").touch()

    @step(task_parallelism_allowed=False)
    def needed(self):
        Path("relative.txt").write_text("a")

    @step(needs=["needed"])
    def modern(self):
        self.work_path("../needed/relative.txt").read_text()
    """)
    output = check(suite, suite.file)
    assert "skipped   c/unneeded (task_parallelism_allowed=False)" in output
    assert "PASS: 1 of 3 steps passed, 2 passed over" in output
    assert not (suite.directory / "ran").exists()


def test_a_step_that_fails_or_is_blocked_is_no_pass(make_suite):
    suite = make_suite("""
    @step()
    def crash(self):
        os.abort()

    @step(needs=["crash"])
    def later(self):
        pass
    """)
    steps = check(suite, suite.file, "--json", status=1)
    assert [step["status"] for step in steps.values()] == ["unchecked", "unchecked"]
    assert "SIGABRT" in steps["crash"]["unchecked"][0]
    assert "did not run" in steps["later"]["unchecked"][0]


def test_without_ptrace_it_says_what_it_could_not_check(make_suite):
    suite = make_suite(GOOD + "\n    @step()\n    def loud(self):\n        print(1)\n")
    steps = check(suite, suite.file, "--json", status=1, preexec_fn=forbid_ptrace)
    assert [step["status"] for step in steps.values()] == ["unchecked", "unchecked", "fail"]
    (gap,) = steps["first"]["unchecked"]
    assert "stray_write" in gap and "ptrace is forbidden" in gap

    set_up(suite)
    before = contents(suite.work)
    assert "3 not fully checked" in check(suite, suite.work, status=1, preexec_fn=forbid_ptrace)
    assert contents(suite.work) == before


@pytest.mark.parametrize("nodes", [1, 2], ids=["embedded", "dask"])
def test_every_kind_of_piece_is_traced_and_finds_the_copy(make_suite, nodes):
    suite = make_suite("""
    def load(path):
        return Path(path).read_text()

    made = wb.Shared(load, str(Path(__file__).with_name("work") / "c/first/first.txt"), memory=1)

    @step()
    def first(self):
        self.work_path("first.txt").write_text("first")

    def stray(path):
        path.write_text(made.get())

    @step(needs=["first"], workers=2, shared=[made])
    def pooled(self, pool):
        pool.submit(stray, self.work_path("../plain")).result()
        pool.options(fresh=True).submit(stray, self.work_path("../fresh")).result()
        with pool.dask() as client:
            client.submit(Path.touch, self.work_path("../dask")).result()
    """)
    set_up(suite)
    size = [f"--local-nodes={nodes}", f"--cores-per-node={2 // nodes}"]
    step = check(suite, suite.work, "--json", *size, status=1)["pooled"]
    assert step["files_checked"], step
    found = {(each["rule"], os.path.basename(each["subject"])) for each in step["violations"]}
    assert found == {("stray_write", name) for name in ("plain", "fresh", "dask")}


@pytest.mark.skipif(not shutil.which("mpicc"), reason="needs MPI")
def test_the_ranks_of_an_mpi_launch_are_traced(make_suite):
    suite = make_suite("""
    full = f"{Path(__file__).parent}/model && echo 1 > ../state"
    for name, command in [("full", full), ("restart", "cat ../state > out")]:
        task.add_step(model := wb.Step(component, name, ntasks=2))
        model.args = [["sh", "-c", command]]
    """)
    model = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }"
    build = [shutil.which("mpicc"), "-x", "c", "-o", suite.directory / "model", "-"]
    subprocess.run(build, input=model, text=True, check=True, env={"PATH": os.defpath})
    set_up(suite)
    steps = check(suite, suite.work, "--json", status=1)
    assert [each["subject"] for each in steps["full"]["violations"]] == [f"{suite.work}/c/state"]
    assert [each["writer"] for each in steps["restart"]["violations"]] == ["c/full"]
    assert steps["restart"]["files_checked"]
    assert not (suite.work / "c/restart/out").exists()


def test_rc_context_is_a_fault_only_where_pieces_share_a_process(make_suite):
    suite = make_suite("""
    import matplotlib

    def plot():
        with matplotlib.rc_context({"font.size": 3}):
            wb.here().logger.info("plotting")

    @step(workers=1, pieces_per_worker=2)
    def threads(self, pool):
        pool.submit(plot).result()

    @step(workers=1, pieces_per_worker=2)
    def fresh(self, pool):
        pool.options(fresh=True).submit(plot).result()
        pool.options(fresh=True).submit(os.chdir, "/").result()
    """)
    steps = check(suite, suite.file, "--json", status=1)
    assert [each["subject"] for each in steps["threads"]["violations"]] == ["rcParams['font.size']"]
    assert steps["fresh"]["status"] == "pass"


def test_it_needs_no_privileges(make_suite):
    suite = make_suite(GOOD)
    set_up(suite)
    if os.geteuid() != 0:
        assert "PASS" in check(suite, suite.work)
        return
    # Root's files may be hidden from other users, so keep its identity and drop all its powers.
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
    subprocess.run([*powerless, *WATCHBILL, "check", suite.work], check=True)


def test_a_check_spreads_over_slurm_nodes(make_suite, slurm):
    (directory := slurm.directory / "check").mkdir()
    source = """
    def stray(path):
        path.with_name(wb.here().node).touch()

    @step(workers=2, min_workers=2)
    def pooled(self, pool):
        for node in ("n1", "n2"):
            pool.options(node=node).submit(stray, self.work_path("../name")).result()
    """
    suite = make_suite(source, directory)
    done = slurm.salloc([*WATCHBILL, "check", suite.file, "--json"], options=())
    (step,) = json.loads(done.stdout)["steps"]
    assert sorted(os.path.basename(each["subject"]) for each in step["violations"]) == ["n1", "n2"]
