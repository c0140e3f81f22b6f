"""Runs one rank of an MPI launch under a tracer: `python -m watchbill.check.rank FILE ARGV...`."""

from __future__ import annotations

import glob
import json
import os
import signal
import sys
from typing import TYPE_CHECKING

from watchbill import _core

if TYPE_CHECKING:
    from watchbill.base.types import TracerAssignment

if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        assignment: TracerAssignment = json.load(file)
    # MPI libraries meet in shared memory, and in the directories that their launcher names.
    named = [os.environ.get(name, "/tmp") for name in ("PMIX_SERVER_TMPDIR", "OMPI_FILE_LOCATION")]
    if step := os.environ.get("SLURM_STEP_ID"):  # Slurm's PMIx names its own only over a socket
        named += glob.glob(f"/tmp/spmix_appdir_*{os.environ.get('SLURM_JOB_ID')}.{step}")
    meeting_places = {"/dev/shm", "/run", "/var/spool", *map(os.path.realpath, named)} - {"/tmp"}
    assignment["surroundings"]["tolerated"] += meeting_places
    _core.continue_traced(assignment, stays_python=False)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[2], sys.argv[2:])
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[2]}: {error.strerror}")
