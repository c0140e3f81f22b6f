"""The slips that a newcomer makes in a first analysis each get a message with the next move."""

import pytest

from harness import ROOT

FIRST = """
import watchbill as wb

def half(month):
    return month / 2

class Means(wb.Step):
    def run_with_pool(self, pool):
        self.work_path("annual.txt").write_text(str(sum(pool.map(half, range(12)))))

ocean = wb.Component("ocean")
task = wb.Task(ocean, "analysis")
step = Means(ocean, "means")
task.add_step(step)
ocean.add_task(task)
"""
CLASS = "class Means(wb.Step):\n"
INIT = CLASS + "    def __init__(self, component, name):\n        "


@pytest.fixture
def run_with(make_suite):
    def run(old, new, status, config=None):
        assert old in FIRST
        suite = make_suite(config=config)
        suite.file.write_text(FIRST.replace(old, new))
        return suite.run(status=status)

    return run


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("ocean.add_task(task)", "", "component.add_task(task)"),
        ("task.add_step(step)", "", "task 'ocean/analysis' has no steps"),
        ("add_step(step)", "add_step(Means)", "was given the class Means"),
        (CLASS, INIT + "self.months = 12\n", "call super().__init__(component, name) first"),
        (CLASS, INIT + "self.add_output_file('a')\n", "call super().__init__"),
        ("run_with_pool", "run_with_pol", "did you mean 'run_with_pool'?"),
        ("run_with_pool(self, pool)", "Run(self)", "did you mean 'run'?"),
        ('"means"', '"means", worker=2', "did you mean 'workers'?"),
        ("half(month):", "half(month)", 'analysis.py", line 4'),
        ("as wb", "as wb, xaray", "No module named 'xaray'"),
    ],
)
def test_a_slip_is_refused_without_our_own_frames(run_with, old, new, words):
    output = run_with(old, new, status=2)
    assert words in output
    assert "importlib" not in output
    assert "discovery.py" not in output


def test_what_was_never_added_is_noted(run_with):
    more = "maps = Means(ocean, 'maps')\nplots = wb.Task(ocean, 'plots')\nocean.add_task(task)"
    output = run_with("ocean.add_task(task)", more, status=0)
    assert "'ocean/maps' is left out, for want of task.add_step(maps)" in output
    assert "'ocean/plots' is left out, for want of component.add_task(plots)" in output
    assert output.count("left out") == 2


def test_a_misspelt_option_is_noted_and_a_new_one_is_not(run_with):
    output = run_with("", "", status=0, config="[pool]\nengin = dask\nmine = 1\n")
    assert "did you mean 'engine'?" in output
    assert output.count("note:") == 1


def test_a_relative_path_in_a_piece_is_explained_in_the_users_frames(run_with):
    output = run_with("month / 2", "open('analysis.py')", status=1)
    assert "steps and pieces run in the step's directory" in output
    assert 'analysis.py", line 5, in half' in output
    assert "piece 'half[0]'" in output
    assert "mapping.py" not in output
    assert str(ROOT / "python") not in output


def test_a_misspelt_output_is_set_beside_the_file_that_was_written(run_with):
    declare = "step.add_output_file('anual.txt')\ntask.add_step"
    output = run_with(
        "task.add_step", declare, status=1, config="[io]\nlocal_wait = 0\nshared_wait = 0\n"
    )
    assert "'annual.txt' is there, so check the spelling" in output


def test_the_memory_advised_leaves_each_worker_room(run_with):
    output = run_with('"means"', '"means", workers=63, min_workers=1, memory="16GiB"', status=0)
    assert ": declare 4 GiB" in output


def test_a_step_whose_directory_is_deleted_says_so(run_with):
    delete = "__import__('shutil').rmtree(self.work_dir); self.work_path"
    assert "ocean/means is gone" in run_with("self.work_path", delete, status=1)
