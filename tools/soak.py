#!/usr/bin/env python3
"""Run random suites on the Slurm test cluster under random faults, and resume each until done.

It stops at the first hang, crash, leftover process or shared memory, piece run twice, finished step
run again, false pass, output unlike a clean run's, or file of the user's that was touched. The seed
fixes the suites and the faults drawn; what each fault hits depends on timing. Needs root.
"""

import argparse
import collections
import contextlib
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from soak_faults import HEARTBEAT_TIMEOUT, Saboteur, signed

from harness import Suite, wait_until
from slurm import NODES, Cluster, why_unavailable

STEPS = 40
FAULTY_RUNS = 8  # of one suite, before it is left to finish
HANG = 90  # seconds since the last fault
STATUSES = (0, 1, 2, 128 + 15, -9, -15)


def random_steps(random):
    steps = []
    for number in range(STEPS):
        earlier = [step["name"] for step in steps[: number // 2]]
        reads = random.sample(earlier, min(len(earlier), random.choice([0, 0, 1, 2])))
        kinds = [
            {"cores": random.randint(1, 2)},
            {"memory": 500},
            {"ntasks": random.randint(2, 7), "min_tasks": 2},
            {"workers": random.randint(1, 3), "min_workers": 1},
            {"workers": random.choice([2, 3, 6]), "min_workers": 1},  # 6 span nodes, on Dask
        ]
        seconds = round(random.uniform(0.2, 1), 2)
        steps.append(
            {"name": f"s{number}", "reads": reads, "seconds": seconds, **random.choice(kinds)}
        )
    return steps


def make_suite(directory, steps, heartbeat_timeout):
    directory.mkdir()
    suite = Suite(directory, config=f"[residents]\nheartbeat_timeout = {heartbeat_timeout}\n")
    shutil.copy(Path(__file__).with_name("soak_suite.py"), suite.file)
    (directory / "steps.json").write_text(json.dumps(steps))
    return suite


def outputs(suite):
    return {path.parent.name: path.read_text() for path in suite.work.glob("c/*/out.txt")}


def clean_outputs(directory, steps):
    suite = make_suite(directory, [{**step, "seconds": 0} for step in steps], 60)
    suite.run("--cores-per-node", 8, "--memory-per-node", 4096)
    found = outputs(suite)
    assert len(found) == len(steps)
    return found


class UsersFiles:
    """Files that the user puts in the work directory, before the first run and between runs."""

    def __init__(self, work, steps, random):
        self.work = work
        self.steps = [step["name"] for step in steps]
        self.random = random
        self.stamps = {}
        in_the_way = ["provenance", "custom_results.json", "case_outputs/c_s0.log"]
        for step in random.sample(self.steps, 10):
            in_the_way.append(f"c/{step}/{random.choice(['out.txt', 'step.pickle', '.tmp/x'])}")
        self.may_move = {self.put(name) for name in in_the_way}

    def put(self, name):
        (path := self.work / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        self.stamps[path] = path.stat().st_mtime_ns
        return path

    def add_some(self, attempt):
        for step in self.random.sample(self.steps, 5):
            self.put(f"c/{step}/{self.random.choice(['notes', 'plots/mine'])}{attempt}.txt")

    def check(self):
        for path, stamp in self.stamps.items():
            name = str(path.relative_to(self.work))
            aside = name.replace("/x", ".kept/x") if "/.tmp/" in name else f"{name}.kept"
            if path in self.may_move and (self.work / aside).exists():
                path = self.work / aside
            intact = path.is_file() and (path.read_text(), path.stat().st_mtime_ns) == (name, stamp)
            assert intact, f"the user's {name} was touched"


class Soak:
    def __init__(self, cluster, disk, seed, wanted):
        self.cluster = cluster
        self.disk = disk
        self.seed = seed
        self.wanted = wanted
        self.faults = collections.Counter()
        self.runs = 0
        self.job = None

    def allocate(self):
        """One job lasts until a node is damaged, so that its end cannot tidy up after a run."""
        if self.job is None or self.cluster.damaged:
            self.cluster.reset()
            self.cluster.ask("salloc", "--no-shell", "--no-kill", "--exclusive", "--mem=0", "-N3")
            (self.job,) = self.cluster.jobs()
        return [f"SLURM_JOB_ID={self.job}", f"SLURM_JOB_NODELIST={','.join(NODES)}"]

    def one_suite(self, number):
        random = Random(f"{self.seed} {number}")
        steps = random_steps(random)
        directory = self.cluster.directory / f"soak{number}"
        shutil.rmtree(directory, ignore_errors=True)
        suite = make_suite(directory, steps, HEARTBEAT_TIMEOUT)
        suite.work = self.disk / "work"
        expected = clean_outputs(directory / "clean", steps)
        passed = set()
        users_files = UsersFiles(suite.work, steps, Random(f"{self.seed} {number} files"))
        try:
            for attempt in range(FAULTY_RUNS + 1):
                (directory / "ledger").unlink(missing_ok=True)
                users_files.add_some(attempt)
                status = self.one_run(suite, random, faulty=attempt < FAULTY_RUNS)
                users_files.check()
                passed = self.audit(suite, expected, passed)
                if status == 0:
                    break
            assert outputs(suite) == expected, "the outputs differ from a clean run's"
        except AssertionError as failure:
            shutil.copytree(suite.work, directory / "work", symlinks=True)
            failure.add_note(f"seed {self.seed}, suite {number}; its files are in {directory}")
            raise
        finally:
            suite.clean_up()
        shutil.rmtree(suite.work)
        shutil.rmtree(directory)

    def one_run(self, suite, random, faulty):
        self.runs += 1
        host = random.choice(["login", "n1"])  # as under salloc, and as under sbatch
        # Each link of the prefix execs the next, so the process started is the scheduler's.
        printed = ["sh", "-c", 'exec "$@" >>"$0" 2>&1', suite.directory / "printed"]
        suite.prefix = self.cluster.on(host, ["env", *self.allocate(), *printed])
        run = suite.start()
        saboteur = Saboteur(random, self.cluster, self.disk, suite, run.pid)
        early = random.random() < 0.1  # faults during set-up and start-up too
        dealt = 0
        last = time.monotonic()
        try:
            while run.poll() is None:
                assert time.monotonic() - last < HANG, "the run hangs"
                saboteur.repair()
                wanted = faulty and dealt < 40 and self.faults.total() < self.wanted
                if wanted and (early or signed(suite)) and (fault := saboteur.strike()):
                    with (suite.directory / "printed").open("a") as log:
                        print("[soak]", *fault, file=log)
                    self.faults[fault] += 1
                    dealt += 1
                    last = time.monotonic()
                time.sleep(random.uniform(0.02, 0.15))
        finally:
            saboteur.repair(everything=True)
        assert run.returncode in (STATUSES if dealt else [0]), f"it exited with {run.returncode}"
        self.check_nothing_is_left(suite, set(NODES) - saboteur.dead_nodes)
        return run.returncode

    def check_nothing_is_left(self, suite, nodes):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not suite.processes(), 4 * HEARTBEAT_TIMEOUT)
        assert not (left := [p.cmdline() for p in suite.processes()]), f"left running: {left}"
        for node in ("login", *nodes):
            left = list((self.cluster.root(node) / "dev/shm").iterdir())
            assert not left, f"shared memory left on {node}: {left}"

    def audit(self, suite, expected, passed_before):
        """Checks the latest run. Returns the steps that have been reported as passing."""
        ledger = signed(suite)
        assert not (twice := [w for w in ledger if w[0] == "overlap"]), f"at once: {twice}"
        pieces = collections.Counter(tuple(words[2:]) for words in ledger if words[0] == "worker")
        assert not (twice := [p for p in pieces if pieces[p] > 1]), f"pieces run twice: {twice}"
        again = passed_before & {words[2] for words in ledger}
        assert not again, f"finished steps ran again: {again}"
        printed = (suite.directory / "printed").read_text(errors="replace")
        assert not re.search("^(Traceback|terminate called)", printed, re.M), "it crashed"

        passed = passed_before | {
            event["step"].removeprefix("c/")
            for event in suite.events("step_finished") + suite.events("step_skipped")
            if event["verdict"]["execution"] == "pass"
        }
        found = outputs(suite)
        false = [name for name in passed if found.get(name) != expected[name]]
        assert not false, f"passed with the wrong output: {false}"
        return passed


@contextlib.contextmanager
def cluster_with_small_disk():
    cluster = Cluster()
    disk = cluster.directory / "disk"
    disk.mkdir(parents=True, exist_ok=True)
    cluster.stop()  # nodes see only what was mounted before they started
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "soak", disk], check=True)
    try:
        cluster.up()
        yield cluster, disk
    finally:
        cluster.stop()
        subprocess.run(["umount", "--lazy", disk], check=True)
    cluster.down()  # only after a success, so that a failure's files are kept


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=500, help="how many to deal (default 500)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if reason := why_unavailable():
        sys.exit(reason)
    began = time.monotonic()
    with cluster_with_small_disk() as (cluster, disk):
        soak = Soak(cluster, disk, options.seed, options.faults)
        suites = 0
        while soak.faults.total() < options.faults:
            soak.one_suite(suites)
            suites += 1
            print(
                f"{soak.faults.total()} faults, {soak.runs} runs, {suites} suites done, "
                f"{time.monotonic() - began:.0f} s",
                flush=True,
            )
    for (action, target), count in sorted(soak.faults.items(), key=lambda item: item[0][::-1]):
        print(f"{count:5} {action} {target}")


if __name__ == "__main__":
    main()
