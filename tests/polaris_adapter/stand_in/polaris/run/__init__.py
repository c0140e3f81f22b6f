import pickle
from pathlib import Path

from tranche import Tranche


def setup_config(base_work_dir, config_filepath):
    config = Tranche()
    config.add_from_file(f"{base_work_dir}/{config_filepath}")
    config.filepath = config_filepath
    return config


def load_dependencies(step):
    for name, other in step.dependencies.items():
        after_run = Path(other.work_dir, "step_after_run.pickle")
        step.dependencies[name] = pickle.loads(after_run.read_bytes())
