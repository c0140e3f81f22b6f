"""Every command works without root, in a home and a work directory with awkward names."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import WATCHBILL
from slurm import unavailable

AWKWARD = """Zoë's "海" $HOME ${x} 100%s %(y)s"""
NOBODY = 65534
NO_NAMESPACE = 77
TWO_NODES = ("--local-nodes", "2", "--cores-per-node", "2")

ANALYSIS = """
import json, os
import watchbill as wb

def whereabouts():
    return wb.here().node, os.getuid()

class Spread(wb.Step):
    def run_with_pool(self, pool):
        found = [pool.options(node=node).submit(whereabouts) for node in pool.lease.nodes]
        self.work_path("found.json").write_text(json.dumps(sorted(f.result() for f in found)))

class Copy(wb.Step):
    def run(self):
        wb.here().run(["cp", self.work_path("found.json"), self.work_path("copy.json")])

ocean = wb.Component("ocean")
task = wb.Task(ocean, "analysis")
spread, copy = Spread(ocean, "spread", workers=3), Copy(ocean, "copy")
spread.add_output_file("found.json")
copy.add_input_file(work_dir_target="ocean/spread/found.json")
copy.add_output_file("copy.json")
task.add_step(spread)
task.add_step(copy)
ocean.add_task(task)
"""

SCRIPT = """
import watchbill as wb

with wb.Pool(4, min_workers=4, local_nodes=2, cores_per_node=2) as pool:
    for node in sorted(pool.lease.nodes):
        print(pool.options(node=node).submit(lambda: wb.here().node).result())
    with pool.dask() as client:
        print(client.submit(sum, [1, 2]).result())
"""


class User:
    def __init__(self, home):
        self.home = home
        self.work = home / f"work {AWKWARD}"
        self.id = os.geteuid() or NOBODY
        self.prefix = []
        (home / "tmp").mkdir(parents=True)
        (home / "analysis.py").write_text(ANALYSIS)
        (home / "script.py").write_text(SCRIPT)
        if os.geteuid() == 0:
            self.prefix = [sys.executable, Path(__file__).with_name("as_nobody.py")]
            for path in (home.parent, home, *home.iterdir()):
                os.chown(path, NOBODY, NOBODY)

    def run(self, *command):
        kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        environment = {**kept, "HOME": str(self.home), "TMPDIR": str(self.home / "tmp")}
        done = subprocess.run(
            [*self.prefix, *command], cwd=self.home, env=environment, capture_output=True, text=True
        )
        if done.returncode == NO_NAMESPACE:
            unavailable(
                "only root can reach this Python, and there is no mount namespace to be had"
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def user():
    # Only their owner can enter pytest's own directories.
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        yield User(Path(top, f"home {AWKWARD}"))


def test_run_resume_status_and_report(user):
    run = (*WATCHBILL, "run", "analysis.py", "-w", user.work, *TWO_NODES)
    user.run(*run)
    found = json.loads((user.work / "ocean/copy/copy.json").read_text())
    assert found == [["node0", user.id], ["node1", user.id]]
    assert "2 already complete" in user.run(*run)

    status = user.run(*WATCHBILL, "status", "-w", user.work)
    assert "PASS: 2 of 2" in status
    # The command that it offers can be pasted into a shell.
    offered = status.partition("watchbill report")[2].splitlines()[0]
    user.run("/bin/sh", "-c", f'"$@" report {offered}', "sh", *WATCHBILL)
    assert "ocean/spread" in (user.work / "custom_report.html").read_text()


def test_a_pool_in_a_script_spans_two_nodes(user):
    assert user.run(sys.executable, "script.py").split() == ["node0", "node1", "3"]


def test_check_passes_good_steps_and_sees_a_stray_write(user):
    check = (*WATCHBILL, "check", "analysis.py", "--cores-per-node", "4", "--local-nodes", "1")
    assert "PASS: 2 of 2" in user.run(*check)
    stray = ANALYSIS.replace('self.work_path("copy.json")]', 'os.path.expanduser("~/stray")]')
    (user.home / "analysis.py").write_text(stray.replace('copy.add_output_file("copy.json")', ""))
    output = user.run("/bin/sh", "-c", '"$@"; test $? = 1', "sh", *check)
    assert "stray_write" in output
    assert f"{user.home}/stray" in output
