"""Habits from one machine that do not carry over to several."""

from pathlib import Path

from harness import wait_until

HOLD = """
@step()
def hold(self):
    while not (Path(__file__).parent / "go").exists():
        time.sleep(0.05)
"""


def test_a_work_directory_that_a_node_cannot_see_is_refused(slurm, make_suite):
    suite = make_suite(HOLD, directory=slurm.directory, prefix=slurm.in_salloc([]))
    (slurm.directory / "go").touch()
    suite.work = Path("/var/tmp", slurm.directory.name)
    assert f"cannot see the work directory {suite.work}" in suite.run(status=2)


def test_the_second_copy_that_srun_starts_says_to_leave_srun_out(slurm, make_suite):
    errors = slurm.directory / "errors"
    prefix = slurm.in_salloc(["srun", "-n2", "--overlap", f"--error={errors}"])
    suite = make_suite(HOLD, directory=slurm.directory, prefix=prefix)
    process = suite.start()
    wait_until(lambda: errors.exists() and "if srun or mpiexec started" in errors.read_text())
    (slurm.directory / "go").touch()
    assert "PASS: 1 of 1" in suite.finish(process, 2)
