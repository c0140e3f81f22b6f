"""A real three-node Slurm cluster, from tools/test-cluster, as the `slurm` fixture.

    def test_two_nodes(slurm):
        done = slurm.salloc(["srun", "hostname"], nodes=2)

Nodes n1, n2 and n3 each claim 4 cores, 4 GiB and 2 GPUs. Each has a private /tmp, so files go in
`slurm.directory`, never in `tmp_path`.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
NODES = ("n1", "n2", "n3")

# sbatch's own --wait looks only after 2, 10 and 42 seconds.
_SBATCH_AND_WAIT = """
job=$(sbatch --parsable "$@") || exit
while [ -n "$(squeue --noheader --job $job)" ]; do sleep 0.2; done
set -- $(scontrol show job $job | sed -n 's/.* ExitCode=\\([0-9]*\\):/\\1 /p')
exit $(($2 ? 128 + $2 : $1))
"""


def why_unavailable():
    if os.geteuid() != 0:
        return "the Slurm test cluster needs root"
    path = os.environ["PATH"] + ":/usr/sbin"
    needed = ("slurmctld", "slurmd", "srun", "munged", "ip")
    missing = [name for name in needed if not shutil.which(name, path=path)]
    return f"the Slurm test cluster needs {', '.join(missing)}" if missing else None


def unavailable(reason):
    """Skip a user's test, but never let CI pass without running it."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason)


class Cluster:
    def __init__(self):
        given = os.environ.get("TEST_CLUSTER_DIR")
        self.home = Path(given or tempfile.mkdtemp(prefix="watchbill-cluster-")).resolve()
        self.temporary = not given
        self.directory = self.home / "shared"
        self.damaged = set()
        self.settings = [f"TEST_CLUSTER_DIR={self.home}"]
        for private in ("/tmp", "/var/tmp"):
            if CHECKOUT.is_relative_to(private):
                top = CHECKOUT.relative_to(private).parts[0]
                self.settings.append(f"TEST_CLUSTER_SHARE={private}/{top}")

    def _tool(self, *words):
        tool = CHECKOUT / "tools" / "test-cluster"
        return ["env", *self.settings, *map(str, (tool, *words))]

    def _do(self, *words):
        done = subprocess.run(self._tool(*words), capture_output=True, text=True)
        assert done.returncode == 0, f"test-cluster {words}: {done.stdout}{done.stderr}"
        return done.stdout

    def up(self):
        self._do("up", len(NODES))
        self.home.chmod(0o755)

    def stop(self):
        self._do("down")

    def down(self):
        self.stop()
        if self.temporary:
            shutil.rmtree(self.home)

    def on(self, node, argv):
        """The command line that runs `argv` on a node or on "login", outside Slurm."""
        return self._tool("on", node, "env", "-C", self.directory, *argv)

    def ask(self, *argv):
        """The output of a command, such as squeue, on the login node."""
        return self._do("exec", *argv)

    def in_salloc(self, argv, nodes=2, options=("--exclusive", "--mem=0")):
        """The command line that runs `argv` on the login node, in a new allocation."""
        return self.on("login", ["salloc", "--quiet", "--no-kill", f"-N{nodes}", *options, *argv])

    def salloc(self, argv, timeout=120, env=None, **allocation):
        """Run `argv` in a new allocation, to its end."""
        command = self.in_salloc(argv, **allocation)
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=env)

    def in_sbatch(self, argv, nodes=2, options=("--exclusive", "--mem=0")):
        """The command line that runs `argv` as a batch job, waits, and has its exit status.

        The job's output goes to sbatch.out.
        """
        script = self.directory / "job.sh"
        script.write_text('#!/bin/sh\nexec "$@"\n')
        fixed = ["--no-kill", "--no-requeue", "--output=sbatch.out", f"-N{nodes}"]
        return self.on(
            "login", ["sh", "-c", _SBATCH_AND_WAIT, "sh", *fixed, *options, script, *argv]
        )

    def jobs(self):
        return self.ask("squeue", "--noheader", "--format=%i").split()

    def _anchor(self, node):
        return int((self.home / "state" / f"{node}.pid").read_text())

    def root(self, node):
        """The file system as a live node sees it."""
        return Path(f"/proc/{self._anchor(node)}/root")

    def processes(self, node):
        """What is running on a node, but for the cluster's own daemons."""
        anchor = self._anchor(node)
        network = os.readlink(f"/proc/{anchor}/ns/net")
        daemons = ("slurmd", "slurmstepd", "slurmctld", "slurmscriptd", "munged")
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                there = os.readlink(f"/proc/{process.pid}/ns/net") == network
                if there and process.pid != anchor and process.name() not in daemons:
                    found.append(process)
        return found

    def _signal(self, node, number):
        for process in self.processes(node):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def freeze(self, node):
        self._signal(node, signal.SIGSTOP)

    def thaw(self, node):
        self._signal(node, signal.SIGCONT)

    def kill(self, node):
        self.damaged.add(node)
        self._do("kill", node)

    def cut(self, node):
        self.damaged.add(node)
        self._do("cut", node)

    def mend(self, node):
        self._do("mend", node)

    def reset(self):
        """Leave three idle nodes. Rebuilding is much quicker than waiting for Slurm to recover."""
        if self.damaged or self.jobs():
            self.stop()
            self.up()
            self.damaged.clear()


@pytest.fixture(scope="session")
def slurm_cluster():
    if reason := why_unavailable():
        unavailable(reason)
    cluster = Cluster()
    try:
        cluster.up()
        yield cluster
    finally:
        cluster.down()


@pytest.fixture
def slurm(slurm_cluster):
    """The cluster, idle, with an empty `directory` that every node sees and commands start in."""
    slurm_cluster.reset()
    directory = Path(tempfile.mkdtemp(dir=slurm_cluster.home / "shared"))
    directory.chmod(0o755)
    slurm_cluster.directory = directory
    return slurm_cluster
