"""One contender's turn, in a process of its own. CONTEST_TRIAL, as JSON, says what to do."""

from __future__ import annotations

import importlib
import json
import multiprocessing
import os
import time

from contest import pools, workloads


def read_trial():
    return json.loads(os.environ["CONTEST_TRIAL"])


def note(trial, **finding):
    """Each figure is written as it is taken, so that a later hang does not lose it."""
    with open(os.path.join(trial["scratch"], "figures.jsonl"), "a") as file:
        file.write(json.dumps(finding) + "\n")


def measure(pool, trial):
    pool.workers = trial["workers"]
    if trial["warm_up"]:
        workloads.call_every_worker(pool, trial)
    for name in trial["workloads"]:
        try:
            note(trial, workload=name, figure=getattr(workloads, name)(pool, trial))
        except pools.Unsupported as why:
            note(trial, workload=name, why=str(why))


def run_pool(trial):
    kind = getattr(pools, trial["pool"])
    for module in (kind.library, *trial["imports"]):
        importlib.import_module(module)
    load = workloads.Ones(trial["input_mib"]) if "input_mib" in trial else None
    start = time.perf_counter()
    pool = kind(trial["workers"], load, trial["imports"], **trial["options"])
    measure(pool, trial)
    pool.close()
    note(trial, workload="start_to_stop", figure=time.perf_counter() - start)


def main():
    trial = read_trial()
    if trial["copies"] == 1:
        return run_pool(trial)
    fork = multiprocessing.get_context("fork")
    drivers = [fork.Process(target=run_pool, args=(trial,)) for _ in range(trial["copies"])]
    for driver in drivers:
        driver.start()
    for driver in drivers:
        driver.join()
        workloads.check(driver.exitcode, 0)


if __name__ == "__main__":
    main()
