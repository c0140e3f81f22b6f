"""The batch system ends the job under a run, and the next job carries on."""

import os

import pytest

from harness import wait_until

SOURCE = """
resumed = Path(__file__).with_name("resumed")
WAIT = ["sh", "-c", f'touch started; [ -e "$0" ] || sleep 600', resumed]

@step()
def early(step):
    with step.work_path("runs").open("a") as runs:
        runs.write("x")

@step(needs=["early"])
def python(step):
    subprocess.run(WAIT, cwd=step.work_dir, check=True)

@step(needs=["early"], ntasks=5, min_tasks=5)
def model(step):
    step.component.run_parallel_command(WAIT, ntasks=5)

@step(needs=["python"])
def late(step):
    pass
"""


def cancel(slurm, job):
    slurm.ask("scancel", job)


def reach_time_limit(slurm, job):
    slurm.ask("scontrol", "update", f"JobId={job}", "EndTime=now")


@pytest.mark.parametrize(
    "batch, end",
    [(False, cancel), (True, cancel), (True, reach_time_limit)],
    ids=["salloc-scancel", "sbatch-scancel", "sbatch-time-limit"],
)
def test_running_steps_are_interrupted_and_the_next_job_resumes(slurm, slurm_suite, batch, end):
    suite = slurm_suite(SOURCE, batch=batch, options=["--exclusive", "--time=10"])
    run = suite.start()
    wait_until(lambda: all(suite.path(name, "started").exists() for name in ("python", "model")))
    end(slurm, *slurm.jobs())
    run.communicate(timeout=120)
    wait_until(lambda: not suite.processes() and not slurm.jobs(), 30)
    assert {name: step["status"] for name, step in suite.steps.items()} == {
        "early": "pass",
        "python": "interrupted",
        "model": "interrupted",
        "late": "pending",
    }
    assert [event["signal"] for event in suite.events("run_interrupted")] == [15]

    (slurm.directory / "resumed").touch()
    suite.prefix = slurm.in_salloc([])
    suite.run()
    assert suite.path("early", "runs").read_text() == "x"


def test_a_step_that_would_outlast_the_job_is_not_started(slurm_suite):
    suite = slurm_suite(
        """
        @step(estimate=3600)
        def long(step):
            pass

        @step(estimate=60)
        def short(step):
            pass
        """,
        options=["--time=10"],
    )
    suite.run(status=1)
    assert [event["step"] for event in suite.events("step_started")] == ["c/short"]
    assert [event["why"] for event in suite.events("step_blocked")] == ["out_of_time"]


def test_a_resident_that_never_joined_does_not_outlive_the_run(slurm_suite):
    suite = slurm_suite("@step()\ndef never(self): ...", config="[residents]\nstart_timeout = 5\n")
    (suite.directory / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "if 'watchbill.process' in sys.orig_argv and os.environ['SLURMD_NODENAME'] == 'n2':\n"
        "    signal.pause()\n"
    )
    path = [str(suite.directory), *filter(None, [os.environ.get("PYTHONPATH")])]
    suite.environment["PYTHONPATH"] = os.pathsep.join(path)
    # The allocation goes on, as a job script's would, so its end cannot do the tidying.
    suite.prefix += ["sh", "-c", '"$@"; touch ended; until [ -e go ]; do sleep 0.1; done', "sh"]
    run = suite.start()
    wait_until((suite.directory / "ended").exists)
    wait_until(lambda: not any("watchbill.process" in p.cmdline() for p in suite.processes()))
    (suite.directory / "go").touch()
    assert "n2: never connected" in suite.finish(run, 0)
