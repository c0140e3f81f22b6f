import os
import subprocess
import sys

from harness import ROOT
from slurm import unavailable, why_unavailable


def test_a_short_soak_finds_nothing():
    if reason := why_unavailable():
        unavailable(reason)
    environment = {name: value for name, value in os.environ.items() if name != "TEST_CLUSTER_DIR"}
    soak = [sys.executable, ROOT / "tools" / "soak.py", "--faults", "15", "--seed", "1"]
    printed = subprocess.check_output(soak, env=environment, text=True)
    assert "15 faults" in printed
