"""A suite that takes a trial's figures through `run_with_pool`."""

import importlib

import watchbill as wb
from contest import pools, trial

TRIAL = trial.read_trial()
for module in TRIAL["imports"]:
    importlib.import_module(module)


class Measure(wb.Step):
    def run_with_pool(self, pool):
        trial.measure(pools.Lease(pool), TRIAL)


bench = wb.Component("bench")
task = wb.Task(bench, "pool")
for copy in range(TRIAL["copies"]):
    task.add_step(Measure(bench, f"measure{copy}", workers=TRIAL["workers"]))
bench.add_task(task)
