"""Runs a trial where it can reach no network and leave no process behind."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parent
PEERS_PYTHON = ROOT / ".peers" / "bin" / "python"

_UNSHARE = "unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc"
# Dragon learns its own address by asking for a route to 10.254.254.254, so that is this host too.
_SET_UP = """
set -e
ip link set lo up
ip address add 10.254.254.254/32 dev lo
hostname localhost
mount -t tmpfs tmpfs /dev/shm
"$@"
exit
"""
_SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPLBACKEND": "agg",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback, with no search for a public route
    "PARSL_TRACKING": "false",
}


class CouldNotRun(Exception):
    """Says why, for the row's note."""


def run_isolated(command: list[object], directory: Path, deadline: float, **variables: str) -> None:
    """Run in `directory`, which is also its home. Only loopback exists there."""
    program = Path(str(command[0]))
    if program.is_relative_to(ROOT / ".peers") and not program.exists():
        raise CouldNotRun("it is not installed; `make .peers` does that")
    # Without this file Ray calls the clouds' metadata addresses, even with reporting off.
    (directory / "ray_bootstrap_config.yaml").write_text("min_workers: 0\n")
    kept = {name: os.environ[name] for name in ("LANG", "LD_LIBRARY_PATH") if name in os.environ}
    environment = {
        **kept,
        **_SETTINGS,
        **variables,
        "HOME": str(directory),
        "TMPDIR": str(directory),
        "MPLCONFIGDIR": str(ROOT / "build" / "matplotlib"),  # or each trial would list the fonts
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
        "PYTHONPATH": python_path(),
    }
    if program.is_absolute():
        environment["PATH"] = f"{program.parent}:{environment['PATH']}"
    run_logged(
        [*_UNSHARE.split(), "sh", "-c", _SET_UP, "sh", *command], directory, deadline, environment
    )


def python_path() -> str:
    given = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    return ":".join(map(str, [BENCH, ROOT / "examples", *given]))


def run_logged(
    command: list[object], directory: Path, deadline: float, environment: dict[str, str]
) -> None:
    log = directory / "trial.log"
    with log.open("w") as output:
        try:
            status = subprocess.run(
                list(map(str, command)),
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=deadline,
            ).returncode
        except subprocess.TimeoutExpired:
            raise CouldNotRun(f"it had not finished after {deadline:g} s") from None
    if status:
        last = log.read_text(errors="replace").strip().splitlines()[-3:]
        raise CouldNotRun(f"exit status {status}: {' / '.join(last)[-300:]}")
