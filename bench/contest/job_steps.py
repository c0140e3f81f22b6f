"""A suite with a step for each job of a graph."""

import importlib

import watchbill as wb
from contest import jobs

GRAPH = jobs.read_graph()
for module in GRAPH["imports"]:
    importlib.import_module(module)


class Job(wb.Step):
    def run(self):
        seconds = GRAPH["jobs"][self.name]["seconds"]
        jobs.job(f"{GRAPH['out']}/{self.name}", seconds, GRAPH["imports"])


bench = wb.Component("bench")
task = wb.Task(bench, "jobs")
for name, each in GRAPH["jobs"].items():
    step = Job(bench, name, estimate=each["seconds"] or None)
    for parent in each["parents"]:
        step.add_dependency(task.steps[parent])
    task.add_step(step)
bench.add_task(task)
