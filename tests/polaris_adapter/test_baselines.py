"""Comparisons that pass over no difference, of runs that have the same widths."""

import json

import pytest
import xarray as xr
from polaris_adapter.directories import MARKER, PRETEND, Directory

WRITE = (
    "import xarray; xarray.Dataset({{'ssh': ('x', [float(x) for x in {!r}])}}).to_netcdf('o.nc')"
)
MODEL = {"ntasks": 64, "min_tasks": 1, "code": "Path('width').write_text(str(self.ntasks))"}


def compared(tmp_path, ours, theirs, **more):
    (tmp_path / "old").mkdir(exist_ok=True)
    xr.Dataset({"ssh": ("x", [float(x) for x in theirs])}).to_netcdf(tmp_path / "old/o.nc")
    step = {"code": WRITE.format(ours), "outputs": ["o.nc"], "validate_vars": {"o.nc": ["ssh"]}}
    return Directory(tmp_path, {"t": {"a": step | {"baseline_dir": f"{tmp_path}/old"} | more}})


@pytest.mark.parametrize(
    "ours, more, linf",
    [
        (["nan", "1", "nan"], {}, "NaN"),
        (["nan", "1", "inf"], {}, "Infinity"),
        (["0", "1", "2"], {}, "NaN"),
        (["nan", "1", "nan"], {"matches_baseline": True}, "NaN"),
        (["nan", "1", "2.5"], {}, 0.5),
        (["nan", "1", "2"], {}, None),
    ],
)
def test_a_difference_of_nan_or_infinity_fails_a_baseline(tmp_path, ours, more, linf):
    there = compared(tmp_path, ours, ["nan", "1", "2"], **more)
    there.resume(status=1 if linf else 0)
    assert there.results["tasks"][0]["baseline_diffs"].get("ssh", {}).get("linf") == linf
    markers = [file.name for file in (there / "a").glob("baseline_*.log")]
    assert markers == ["baseline_failed.log" if linf else "baseline_passed.log"]


def test_a_steps_own_comparison_is_as_strict(tmp_path):
    own = (
        "; from polaris.validate import compare_variables"
        "; assert not compare_variables(self.component, ['ssh'], 'o.nc', "
        "self.baseline_dir + '/o.nc', self.logger, self.config)"
    )
    there = compared(
        tmp_path, [], ["1", "2"], code=WRITE.format(["1", "nan"]) + own, validate_vars={}
    )
    there.resume()
    assert "ssh differs by NaN" in (there.work / "case_outputs/ocean_a.log").read_text()


def test_a_nan_that_polaris_passed_does_not_stay_passed(tmp_path):
    there = compared(tmp_path, ["1", "nan"], ["1", "2"])
    xr.Dataset({"ssh": ("x", [1, float("nan")])}).to_netcdf(there / "a/o.nc")
    for name in (MARKER, "baseline_passed.log"):
        (there / "a" / name).touch()
    assert there.resume(status=1) == {"a": "it passed its baseline with NaN or infinity (ssh)"}


def test_a_steps_width_does_not_depend_on_what_runs_beside_it(tmp_path):
    there = Directory(tmp_path, {"a": {"first": {}}, "b": {"model": MODEL}, "c": {"other": MODEL}})
    there.resume()
    assert [(there / name / "width").read_text() for name in ("model", "other")] == ["4", "4"]


def test_no_node_takes_more_than_max_mpi_tasks_per_node(tmp_path):
    there = Directory(tmp_path, {"t": {"model": MODEL}}, "max_mpi_tasks_per_node = 1")
    there.resume()
    events = map(json.loads, (there.work / "custom_events.jsonl").read_text().splitlines())
    (start,) = (event for event in events if event["event"] == "step_started")
    assert (start["nodes"], (there / "model/width").read_text()) == (["node0", "node1"], "2")
    there.edit("ocean.cfg", "node = 1", "node = few")
    assert "'few' is not a whole number" in there.watchbill("parallel", status=2)


def against(tmp_path):
    step = MODEL | {"baseline_dir": f"{tmp_path}/old/ocean/model"}
    return Directory(tmp_path, {"t": {"model": step}})


@pytest.mark.parametrize("cores, width", [("3", "3"), ("6", "4")])
def test_the_baselines_width_is_used_or_else_the_run_says_so(tmp_path, cores, width):
    old = Directory(tmp_path, {"t": {"model": MODEL}}, name="old")
    old.watchbill("parallel", "--local-nodes", "1", "--cores-per-node", cores)
    there = against(tmp_path)
    output = there.watchbill("parallel", *PRETEND)
    assert (there / "model/width").read_text() == width
    assert ("has ntasks = 4, and its baseline had 6" in output) == (cores != width)


@pytest.mark.parametrize(
    "file, text, width",
    [
        ("ocean/model/log.ocean.0000.out", "--\nOutput Log File for task    0 of    3\n", "3"),
        (
            "case_outputs/ocean_t.log",
            "  * step: init\nRunning: srun -n 1 x\n  * step: model\nRunning: srun -N 1 -n 2 ./m\n",
            "2",
        ),
        ("ocean/t/model.log", "Running: /bin/mpirun -n 3 ./m -n namelist\n", "3"),
        ("ocean/t/model.log", "", "4"),
    ],
)
def test_the_width_of_a_serial_baseline_is_found_in_its_logs(tmp_path, file, text, width):
    for directory in ("ocean/model", "ocean/t", "case_outputs"):
        (tmp_path / "old" / directory).mkdir(parents=True)
    (tmp_path / "old" / file).write_text(text)
    there = against(tmp_path)
    output = there.watchbill("parallel", *PRETEND)
    assert (there / "model/width").read_text() == width
    assert ("its baseline's are not on record" in output) == (not text)
