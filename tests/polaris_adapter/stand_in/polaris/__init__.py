"""The names that the adapter uses, for where Polaris is not installed.

The same tests run on Polaris itself where it is, which keeps this faithful.
"""

from polaris.component import Component

__all__ = ["Component", "Step", "Task"]


class Task:
    def __init__(self, component, name):
        self.name, self.component, self.path = name, component, f"{component.name}/{name}"
        self.steps = {}

    def add_step(self, step):
        self.steps[step.name] = step


class Step:
    ntasks = min_tasks = cpus_per_task = min_cpus_per_task = openmp_threads = 1
    gpus_per_task = 0
    cached = is_dependency = run_as_subprocess = False
    args = baseline_dir = None

    def __init__(self, component, name):
        self.name, self.component, self.path = name, component, f"{component.name}/{name}"
        self.inputs, self.outputs, self.dependencies, self.validate_vars = [], [], {}, {}

    def constrain_resources(self, available):
        self.cpus_per_task = min(self.cpus_per_task, available["cores_per_node"])
        self.ntasks = min(self.ntasks, available["cores"] // self.cpus_per_task)

    def runtime_setup(self):
        pass

    def run(self):
        pass

    def validate_baselines(self):
        results = []
        for name, variables in self.validate_vars.items() if self.baseline_dir else ():
            from polaris.validate import compare_variables

            files = f"{self.work_dir}/{name}", f"{self.baseline_dir}/{name}"
            results.append(compare_variables(self.component, variables, *files, None, self.config))
        return bool(results), all(results)
