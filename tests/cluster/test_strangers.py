"""No one without the run's key gets in. Only its own ports, on the test cluster, are tried."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import wait_until

SOURCE = """
top = Path(__file__).parent

def hold(name):
    (top / name).touch()
    while not (top / "go").exists():
        time.sleep(0.05)

@step(workers=4, min_workers=4)
def on_dask(step, pool):
    from watchbill.process import place

    (top / "secret").write_text(place.spec["lease"]["key"].splitlines()[2])
    with pool.dask() as client:
        hold("dask.ready")
        assert client.submit(sum, [1, 2]).result() == 3

@step(workers=1)
def embedded(step, pool):
    pool.submit(hold, "embedded.ready").result()
"""

# Keeps one resident from joining, and so the scheduler's port open.
LATECOMER = """
import os, time
while os.environ.get("SLURMD_NODENAME") == "n2" and not os.path.exists({!r}):
    time.sleep(0.05)
"""


def listeners(slurm, suite, node, kind):
    """The local addresses on which the suite's own processes listen."""
    ours = {process.pid for process in suite.processes()}
    listed = subprocess.check_output(slurm.on(node, ["ss", "-Hlnp", kind]), text=True)
    return [
        line.split()[4 if kind == "--unix" else 3]
        for line in listed.splitlines()
        if ours & {int(pid) for pid in re.findall(r"pid=(\d+)", line)}
        and not re.search('"(srun|salloc)"', line)  # Slurm's own, which its children inherit
    ]


def assert_turned_away(slurm, node, address):
    host, _, port = address.rpartition(":")
    caller, host = (node, host) if host.startswith("127.") else ("n3", node)
    stranger = Path(__file__).with_name("stranger.py")
    command = slurm.on(caller, [sys.executable, stranger, host, port, "other.pem"])
    answers = json.loads(subprocess.check_output(command))
    assert set(answers.values()) == {0}, f"{address} on {node}: {answers}"


def test_every_port_turns_a_stranger_away_and_the_run_goes_on(slurm, slurm_suite):
    top = slurm.directory
    make_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x"
    (top / "other.pem").write_bytes(subprocess.check_output([*make_key.split(), "-keyout", "-"]))
    (top / "site").mkdir()
    (top / "site" / "sitecustomize.py").write_text(LATECOMER.format(str(top / "join")))
    suite = slurm_suite(SOURCE)
    inherited = os.environ.get("PYTHONPATH", "")
    suite.environment["PYTHONPATH"] = f"{top / 'site'}:{inherited}".rstrip(":")
    run = suite.start()

    (door,) = wait_until(lambda: listeners(slurm, suite, "login", "--tcp"))
    assert_turned_away(slurm, "login", door)
    (top / "join").touch()
    wait_until(lambda: len(list(top.glob("*.ready"))) == 2 or run.poll() is not None)
    assert not listeners(slurm, suite, "login", "--tcp")

    ports = [(node, at) for node in ("n1", "n2") for at in listeners(slurm, suite, node, "--tcp")]
    assert len(ports) >= 5, "Dask's scheduler and four workers"
    for node, address in ports:
        assert_turned_away(slurm, node, address)
    for node in ("login", "n1", "n2"):
        assert not listeners(slurm, suite, node, "--unix") + listeners(slurm, suite, node, "--udp")

    secret = (top / "secret").read_text()
    for process in suite.processes():
        assert secret not in str([process.cmdline(), process.info["environ"]])
    for node in ("login", "n1", "n2"):
        private = [slurm.root(node) / place for place in ("dev/shm", "var/tmp", "tmp")]
        files = [file for place in private for file in place.glob("*") if file.is_file()]
        for file in [*files, *filter(Path.is_file, suite.work.rglob("*"))]:
            assert secret.encode() not in file.read_bytes(), file

    (top / "go").touch()
    suite.finish(run, 0)
    assert not suite.events("worker_lost") + suite.events("node_lost")
