"""A project and its work directory, as the release that wrote version 1 of every format left them.

In its run, "mesh" and "summary" passed, and "months" failed after its two pieces had finished.
"""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
from command_line import Project

TOP = Path("/tmp/watchbill-stored-1")  # its pickles and digests hold this path


@pytest.fixture
def stored():
    shutil.rmtree(TOP, ignore_errors=True)
    project = Project(TOP / "project", file="suite.py")
    for row in map(
        json.loads, Path(__file__).with_name("version_1.jsonl").read_text().splitlines()
    ):
        path = project.directory / row["path"]
        if "link" in row:
            path.symlink_to(row["link"])
        elif "time" in row:
            path.write_bytes(
                row["text"].encode() if "text" in row else base64.b64decode(row["base64"])
            )
            os.utime(path, ns=(row["time"], row["time"]))
        else:
            path.mkdir()
    ran(project)
    yield project
    shutil.rmtree(TOP)


def ran(project):
    names = (project.directory / "ran.txt").read_text().split()
    (project.directory / "ran.txt").write_text("")
    return names


def test_it_reports(stored):
    assert "it was asked to fail" in stored.call("status", "-w", "work")
    stored.call("report", "-w", "work")
    assert "ocean/summary" in (stored.work / "custom_report.html").read_text()


@pytest.mark.parametrize("set_up_again", [False, True])
def test_it_resumes_with_no_step_or_piece_run_again_and_nothing_set_aside(stored, set_up_again):
    months = [stored.output("months", f"{month}.txt") for month in "12"]
    before = [path.read_text() for path in months]
    printed = stored.run() if set_up_again else stored.call("parallel", "-w", "work")
    assert "PASS: 3 of 3" in printed
    assert "ocean/mesh: already completed; not watched: undeclared files" in printed
    assert [path.read_text() for path in months] == before
    stored.run()
    assert not ran(stored)
    assert not list(stored.work.rglob("*.kept*"))


def test_what_it_watched_still_counts_and_its_outputs_are_the_steps_own(stored):
    mine = stored.write("work/ocean/mesh/notes.txt", "mine")
    stored.replace("helper.py", "hexagons", "triangles")
    assert "ocean/mesh: its source changed (helper.py)" in stored.run()
    assert ran(stored) == ["mesh", "summary"]
    assert stored.output("summary", "summary.txt").read_text() == "12 triangles"
    assert not list(stored.work.rglob("*.kept*"))
    stored.setup("--clean_tasks")
    assert mine.read_text() == "mine"
    assert not stored.output("mesh", "figures").exists()


def test_it_can_be_moved_and_set_up_again(stored):
    stored.work = stored.work.rename(stored.directory / "moved")
    stored.run()
    assert stored.output("summary", "summary.txt").read_text() == "12 hexagons"
    assert not list(stored.work.rglob("*.pickle.kept*"))
