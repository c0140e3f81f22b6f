"""One check of a suite of bad steps and bad pieces, and what it must say of each."""

import json
import linecache
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import WATCHBILL

SUITE = Path(__file__).with_name("wrongdoers.py")
DEEDS = {
    name: (rule, subject)
    for rule, subject, name in re.findall(
        r'@breaks\("(\w+)", "(.*)".*\ndef (\w+)', SUITE.read_text()
    )
}
ROUTES = [f"{route}_{name}" for name in DEEDS for route in ("step", "piece")]


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rules")
    (victims := directory / "victims").mkdir()
    for name in ROUTES:
        (victims / name).touch()
    # MPAS-Tools is too large to install for the sake of the one line of it that matters here.
    (directory / "mpas_tools").mkdir()
    (directory / "mpas_tools" / "io.py").write_text("default_format = 'NETCDF3_64BIT'\n")
    path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
    finished = subprocess.run(
        [*WATCHBILL, "check", SUITE, "--json", "-w", directory],
        env={**os.environ, "VICTIMS": str(victims), "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 1, finished.stderr
    return {step["path"][2:]: step for step in json.loads(finished.stdout)["steps"]}


@pytest.mark.parametrize("name", ROUTES)
def test_it_is_caught_at_its_line_and_accused_of_nothing_else(steps, name):
    route, _, deed = name.partition("_")
    rule, subject = DEEDS[deed]
    assert steps[name]["status"] == "fail", steps[name]
    assert {violation["rule"] for violation in steps[name]["violations"]} == {rule}
    first = next(each for each in steps[name]["violations"] if subject in each["subject"])
    assert first["fix"]
    if rule != "memory":
        assert first["file"] == str(SUITE)
        assert linecache.getline(first["file"], first["line"]).endswith("# !\n"), first
        assert (deed in (first["piece"] or "")) == (route == "piece")


def test_the_step_that_others_read_from_is_not_blamed(steps):
    assert steps["maker"]["status"] == "pass"


def test_an_undeclared_read_comes_with_its_declaration(steps):
    (declared,) = steps["step_read_from_c"]["violations"]
    assert declared["writer"] == "c/maker"
    assert declared["fix"] == 'add self.add_input_file(work_dir_target="c/maker/made.nc")'
    (left,) = steps["step_look_for"]["violations"]
    assert 'self.add_output_file("left.txt") to c/maker' in left["fix"]


def test_steps_that_rely_on_their_directory_or_on_luck_still_run_to_their_end(steps):
    for name, step in steps.items():
        if "relative" in name or "read_from" in name:
            assert step["files_checked"], step
