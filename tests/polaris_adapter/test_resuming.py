"""What runs again in a Polaris directory, and why."""

import os
import sys

import pytest
from polaris_adapter.directories import MARKER, Directory

STEPS = """
import polaris

class Plot(polaris.Step):
    def setup(self):
        self.title = "before"

    def run(self):
        open("out", "w").write(label())

class Mesh(polaris.Step):
    def run(self):
        open("out", "w").write("mesh")

def label():
    return "old"
"""
OPTIONS = "system = single_node\n[wave]\nheight = 1\nlength = 2"
WRITE = "Path('out').write_text('1')"


def finish_as_polaris(there, *steps):
    """Leaves what `polaris serial` would, with a time later than all that is there."""
    for step in steps:
        for name in ("out", MARKER):
            (there / step / name).write_text("by polaris")
    for file in there.work.rglob("*"):
        if file.name != MARKER:
            os.utime(file, ns=(0, file.stat().st_mtime_ns - 10**9))


def make_newer(file, than):
    os.utime(file, ns=(0, than.stat().st_mtime_ns + 1))


@pytest.mark.parametrize(
    "read",
    [
        "self.config.get('wave', 'height')",
        "str(self.config['wave'].getint('height'))",
        "self.config.set('wave', 'x', '0') or self.config.get('wave', 'height')",
    ],
)
def test_an_edited_option_reruns_only_the_steps_that_read_it(tmp_path, read):
    steps = {
        "init": {"code": f"Path('out').write_text({read})", "outputs": ["out"]},
        "other": {"code": "self.config.get('wave', 'length')"},
        "plot": {"depends": ["init"]},
    }
    there = Directory(tmp_path, {"t": steps}, OPTIONS)
    there.resume()
    there.edit("ocean.cfg", "height = 1", "# taller\nheight = 3")
    assert there.resume() == {
        "init": "the config option [wave] height changed from '1' to '3'",
        "plot": "'ocean/init', which it depends on, is to run",
    }
    assert (there / "init/out").read_text() == "3"
    assert there.resume() == {}


def test_edited_source_reruns_its_step_and_an_edited_setup_must_be_repeated(tmp_path):
    (tmp_path / "my_steps.py").write_text(STEPS)
    steps = {"mesh": {"kind": "my_steps:Mesh"}, "plot": {"kind": "my_steps:Plot"}}
    there = Directory(tmp_path, {"t": steps})
    there.resume()
    there.edit("../my_steps.py", '"old"', '"newer"')
    assert there.resume()["plot"] == "its source changed (label in my_steps.py)"
    assert (there / "plot/out").read_text() == "newer"
    assert there.runs("mesh") == 1 or sys.version_info < (3, 12)
    there.edit("../my_steps.py", '"before"', '"after"')
    assert "run 'polaris setup'" in there.watchbill("parallel", status=2)
    there.set_up()
    assert there.resume()["plot"] == "its source changed (Plot.setup in my_steps.py)"


def test_a_namelist_and_the_model_count_though_the_step_rewrites_the_namelist(tmp_path):
    model = tmp_path / "model"
    model.write_text("#!/bin/sh\necho 'stride = 1' >> namelist; cp namelist out\n")
    model.chmod(0o755)
    forward = {"args": [[str(model)]], "namelist": "namelist", "outputs": ["out"]}
    there = Directory(tmp_path, {"t": {"init": {}, "forward": forward}})
    namelist = there / "forward/namelist"
    namelist.write_text("dt = 1\n")
    there.resume()
    assert there.resume() == {}
    there.set_up()
    namelist.write_text("dt = 1\n")  # as set-up does
    assert there.resume() == {}
    namelist.write_text("dt = 2\n")
    assert there.resume() == {"forward": "ocean/forward/namelist, which it used, changed"}
    model.write_text(model.read_text() + "# rebuilt\n")
    assert there.resume() == {"forward": f"{model}, which it used, changed"}
    assert (there / "forward/out").read_text() == "dt = 2\nstride = 1\n"


def test_a_restart_follows_the_run_whose_undeclared_file_it_reads_and_rewrites(tmp_path):
    update = "f = open('../t/end', 'a+'); f.seek(0); f.read(); f.write('x'); f.close()"
    full = "Path('../t/middle').write_text(self.config.get('wave', 'height'))"
    restart = "Path('out').write_text(Path('../t/middle').read_text())"
    steps = {"full": {"code": f"{full}; {update}"}, "restart": {"code": f"{restart}; {update}"}}
    there = Directory(tmp_path, {"t": steps}, OPTIONS)
    there.resume()
    there.edit("ocean.cfg", "height = 1", "height = 5")
    assert there.resume().keys() == {"full", "restart"}
    assert (there / "restart/out").read_text() == "5"
    assert there.resume() == {}
    assert there.resume("--rerun", "full").keys() == {"full", "restart"}


def test_what_polaris_finished_stays_finished_until_a_file_is_newer(tmp_path):
    (data := tmp_path / "data").touch()
    step = {"code": WRITE, "outputs": ["out"]}
    tasks = {
        "t": {"a": step, "b": step | {"inputs": ["../../../data"]}, "c": step},
        "u": {"d": step},
    }
    there = Directory(tmp_path, tasks)
    finish_as_polaris(there, *"abcd")
    assert there.resume() == {}
    assert not any(map(there.runs, "abcd"))
    make_newer(data, there / "b" / MARKER)
    assert there.resume() == {
        "b": f"{data} is newer than its {MARKER}",
        "c": "'ocean/b', which it depends on, is to run",
    }
    assert not list(there.work.rglob("*.kept"))
    make_newer(there.work / "ocean.cfg", there / "d" / MARKER)
    assert there.resume()["d"] == f"ocean.cfg is newer than its {MARKER}"


def test_a_step_that_polaris_ran_again_is_not_judged_by_our_old_record(tmp_path):
    step = {"code": WRITE, "outputs": ["out"]}
    there = Directory(tmp_path, {"t": {"a": step, "b": step | {"inputs": ["../a/out"]}}})
    there.resume()
    for name in ("out", MARKER):
        (there / "a" / name).write_text("by polaris")
    assert there.resume() == {"b": "its input ocean/a/out changed"}


def test_a_marker_is_not_believed_without_outputs_or_comparison(tmp_path):
    compared = {"baseline_dir": str(tmp_path), "validate_vars": {"out": []}, "matches_baseline": 1}
    steps = {"lost": {"code": WRITE, "outputs": ["out"]}, "compared": compared}
    there = Directory(tmp_path, {f"{name}_task": {name: step} for name, step in steps.items()})
    finish_as_polaris(there, *steps)
    (there / "lost/out").unlink()
    assert there.resume() == {
        "lost": "its output out is missing",
        "compared": "it was never compared with its baseline",
    }


@pytest.mark.parametrize("passed_at, result", [(1, "fail"), (2, "fail"), (3, "pass")])
def test_the_later_of_two_baseline_markers_wins(tmp_path, passed_at, result):
    there = Directory(tmp_path, {"t": {"a": {}}})
    finish_as_polaris(there, "a")
    for name, when in (("baseline_passed.log", passed_at), ("baseline_failed.log", 2)):
        (there / "a" / name).touch()
        os.utime(there / "a" / name, (when, when))
    assert there.plan()["steps"][0]["finished"]["baseline"] == result


def test_an_output_that_set_up_wrote_is_kept_and_the_users_own_is_set_aside(tmp_path):
    steps = {"given": {"outputs": ["out"]}, "made": {"code": WRITE, "outputs": ["out"]}}
    there = Directory(tmp_path, {"t": steps})
    (there / "given/out").write_text("from set-up")
    there.set_up()
    (there / "made/out").write_text("mine")
    make_newer(there / "made/out", there / "made/step.pickle")
    there.resume()
    there.resume("--rerun", "given")
    assert (there / "given/out").read_text() == "from set-up"
    assert (there / "made/out.kept").read_text() == "mine"
