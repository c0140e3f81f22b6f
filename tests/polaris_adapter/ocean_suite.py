"""Polaris's own ocean tasks, cut down to the 14 init steps that need no model."""

import importlib.resources
import os
import re
import subprocess
import sys

POLARIS = [sys.executable, "-m", "polaris"]
INITS = 14
_FOUR = "init_200km init_100km init_50km init_25km"
_COLUMNS = ("vmix_stable", "vmix_unstable", "ekman", "ideal_age", "inertial")

# By path: the task's name, and its steps to run.
TASKS = {
    "ocean/planar/baroclinic_channel/10km/default": ("default", "init"),
    "ocean/planar/inertial_gravity_wave/convergence_both": (
        "inertial_gravity_wave_convergence_both",
        _FOUR,
    ),
    "ocean/planar/manufactured_solution/convergence_both/default": (
        "manufactured_solution_convergence_both_default",
        _FOUR,
    ),
    **{f"ocean/column/{name}": (name, "init") for name in _COLUMNS},
}


def _pretend_model(directory):
    """Enough of a build, and of the database, for the forward steps to be set up."""
    yaml = "".join(f.read_text() for f in importlib.resources.files("polaris").rglob("*.yaml"))

    def tags(pattern, tag):
        return "".join(map(tag.format, sorted(set(re.findall(pattern, yaml, re.MULTILINE)))))

    variables = tags(r"^\s*- (\w+)\s*$", '<var name="{}"/>')
    streams = tags(r"^    (\w+):(?: {})?$", '<stream name="{}" type="none"/>')
    files = {
        "ocean_model": "",
        "default_inputs/namelist.ocean.forward": "",
        "default_inputs/streams.ocean.forward": f"<streams>{streams}</streams>",
        "src/Registry_processed.xml": (
            f'<registry><streams/><var_struct name="all">{variables}</var_struct></registry>'
        ),
        **{f"ocean/manufactured_solution/{km}km_coeffs.nc": "" for km in (200, 100, 50, 25)},
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def set_up(work, baseline=None):
    """By the real `polaris setup`, for Slurm nodes of four cores."""
    model, config = work.with_name("model"), work.with_name("user.cfg")
    _pretend_model(model)
    config.write_text(
        f"[download]\ndownload = False\n[paths]\ndatabase_root = {model}\n"
        "[parallel]\nsystem = slurm\nparallel_executable = srun\ncores_per_node = 4\n"
        + "".join(f"[{name}]\nsteps_to_run = {steps}\n" for name, steps in TASKS.values())
    )
    command = [*POLARIS, "setup", "-w", work, "-f", config, "-p", model, "--model", "mpas-ocean"]
    command += ["-t", *TASKS, *(["-b", baseline] if baseline else [])]
    environment = {**os.environ, "POLARIS_COMPILER": "gnu", "POLARIS_MPI": "openmpi"}
    done = subprocess.run(command, cwd=work.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
