import os
import pickle
from pathlib import Path


def complete_step_run(step):
    Path("polaris_step_complete.log").touch()


def _require(files, kind):
    if missing := [file for file in files if not os.path.exists(file)]:
        raise OSError(f"{kind} file(s) missing: {missing}")


def _run_step(task, step, new_log_file, available_resources, step_log_filename):
    _require(step.inputs, "input")
    for name, other in step.dependencies.items():
        after_run = Path(other.work_dir, "step_after_run.pickle")
        step.dependencies[name] = pickle.loads(after_run.read_bytes())
    step.logger = task.logger
    os.chdir(step.work_dir)
    step.constrain_resources(available_resources)
    if step.args is None:
        step.run()
    for args in step.args or ():
        step.component.run_parallel_command(
            args, step.cpus_per_task, step.ntasks, step.openmp_threads, step.logger
        )
    complete_step_run(step)
    _require(step.outputs, "output")
