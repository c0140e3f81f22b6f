"""`watchbill status` on live, killed and finished runs."""

import json

import pytest

from harness import wait_until

QUEUE = """
@step(memory="700MiB", estimate=100)
def holder(self):
    while not (Path(self.base_work_dir) / "go").exists():
        time.sleep(0.02)

@step(memory="700MiB", estimate=1)
def squeezed(self):
    pass

@step(needs=["holder"])
def later(self):
    pass
"""
NODE = ("--cores-per-node", 2, "--memory-per-node", "1GiB")


def test_status_follows_a_run_that_is_live_then_killed_then_resumed(make_suite, watchbill):
    suite = make_suite(QUEUE)

    def status():
        found = json.loads(watchbill("status", "-w", suite.work, "--json"))
        return found, {step["path"][2:]: step for step in found["steps"]}

    run = suite.start(*NODE)
    wait_until(lambda: suite.events("waiting"))
    whole, steps = status()
    assert (whole["state"], steps["holder"]["status"]) == ("running", "running")
    assert whole["cores"] == {"total": 2, "booked": 1}
    assert steps["later"]["waiting"] == "waits for c/holder"
    assert "700 MiB" in steps["squeezed"]["waiting"]
    assert f"c/squeezed: {steps['squeezed']['waiting']}" in watchbill("status", cwd=suite.work)

    run.kill()
    run.wait()
    wait_until(lambda: not suite.processes())
    with (suite.work / "custom_events.jsonl").open("a") as stream:
        stream.write('{"event":"step_fin')
    whole, steps = status()
    assert (whole["state"], steps["holder"]["status"]) == ("killed", "interrupted")
    assert "KILLED: 0 of 3 steps passed" in watchbill("status", "custom", "-w", suite.work)

    (suite.work / "go").touch()
    suite.run(*NODE)
    whole, _ = status()
    assert (whole["state"], whole["counts"]["pass"]) == ("passed", 3)


@pytest.mark.parametrize(
    ("contents", "arguments", "complaint"),
    [
        (None, [], "no run has been recorded in"),
        (None, ["-w", "absent"], "cannot read absent"),
        ("", [], "holds no run"),
        ("\0\1 not events\n[]\n", [], "holds no run"),
        ("", ["other"], "there are runs of s"),
        ('{"event":"run_started","seconds":0,"version":7}', [], "not in version 1"),
        ('{"event":"run_started","seconds":0,"version":1,"steps":[{"path":3}]}', [], "damaged"),
    ],
)
def test_what_is_not_a_run_is_refused(tmp_path, watchbill, contents, arguments, complaint):
    if contents is not None:
        (tmp_path / "s_events.jsonl").write_text(contents)
    assert complaint in watchbill("status", *arguments, status=2, cwd=tmp_path)
