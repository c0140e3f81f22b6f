"""Other branches of Polaris, each made by editing a copy of the stand-in."""

import shutil

import pytest
from polaris_adapter.directories import HERE, Directory

EARLY_CONFIG = """
later = setup_config

def setup_config(base_work_dir, component_name, config_filepath):
    return later(f"{base_work_dir}/{component_name}", config_filepath)
"""
EARLY_LAUNCH = "def run_command(args, cpus_per_task, ntasks, openmp_threads, config, logger): 1 / 0"


@pytest.fixture
def branch(tmp_path, monkeypatch):
    shutil.copytree(HERE / "stand_in", tmp_path / "branch")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "branch"), prepend=":")
    monkeypatch.setattr("polaris_adapter.directories.HAVE_POLARIS", True)
    return tmp_path / "branch/polaris"


def test_early_polaris_runs_with_its_own_configs_and_launches(tmp_path, branch):
    own = (
        "from polaris.parallel import run_command; "
        "run_command(['touch', 'out'], 1, 1, 1, self.config, self.logger)"
    )
    steps = {"flat": {"args": ["touch", "out"]}, "own": {"code": own}}
    there = Directory(tmp_path, {"t": steps})
    (there.work / "ocean.cfg").rename(there / "ocean.cfg")
    with (branch / "run/__init__.py").open("a") as module:
        module.write(EARLY_CONFIG)
    (branch / "parallel.py").write_text(EARLY_LAUNCH)
    (branch / "component.py").write_text("class Component: pass")
    (branch / "version.py").write_text("__version__ = '0.2.0+mine'")
    there.resume()
    assert all((there / name / "out").exists() for name in steps)
    assert there.results["provenance"]["polaris_version"] == "0.2.0+mine"


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        ("run/__init__.py", "def load_", "def read_", "no usable polaris.run:load_dependencies"),
        ("component.py", "ntasks", "ranks", "run_parallel_command has no parameter 'ntasks'"),
        ("validate.py", "filename2", "other", "compare_variables has no parameter 'filename2'"),
        ("__init__.py", "runtime_setup", "prepare", "step 'a' has no 'runtime_setup'"),
        ("__init__.py", "__all__", "import absent; _", "cannot be imported here: No module named"),
    ],
)
def test_a_missing_feature_is_named(tmp_path, branch, file, old, new, message):
    there = Directory(tmp_path, {"t": {"a": {}}})
    there.edit(branch / file, old, new)
    assert message in there.watchbill("parallel", status=2)
