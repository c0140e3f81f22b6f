"""The suite that soak.py runs: the steps in the steps.json beside it.

Every process signs a ledger, which is how the soak finds its victims and sees what ran twice.
"""

import fcntl
import hashlib
import json
import os
import time
from functools import partial
from pathlib import Path

import watchbill as wb

TOP = Path(__file__).parent
RANK = 'echo "rank $$ $1" >>"$0"; sleep $2; echo rank >>ranks.txt'


def sign(*words):
    with (TOP / "ledger").open("a") as ledger:
        ledger.write(" ".join(map(str, (words[0], os.getpid(), *words[1:]))) + "\n")


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def table():
    return bytes(range(256)) * 4096


TABLE = wb.Shared(table, memory="4MiB")


def piece(name, attempt, pause, number):
    sign("worker", name, attempt, number)
    time.sleep(pause)
    return digest(name, number, TABLE.get()[number])


class Plain(wb.Step):
    role = "step"

    def __init__(self, component, name, reads, seconds, **resources):
        super().__init__(component, name, **resources)
        self.reads = reads
        self.seconds = seconds
        for other in reads:
            self.add_input_file(f"{other}.txt", target=f"../{other}/out.txt")
        self.add_output_file("out.txt")

    def produce(self, work):
        """Write the output in two halves, so that a fault can leave it half written."""
        with (TOP / f"{self.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                sign("overlap", self.name)
            sign(self.role, self.name)
            inputs = [self.work_path(f"{other}.txt").read_text() for other in self.reads]
            with self.work_path("out.txt").open("w") as output:
                print(digest(self.name, inputs), file=output, flush=True)
                print(digest(work()), "." * 5000, file=output)

    def run(self):
        self.produce(partial(time.sleep, self.seconds))


class Mpi(Plain):
    def run(self):
        self.produce(self.launch)

    def launch(self):
        self.work_path("ranks.txt").write_text("")
        command = ["sh", "-c", RANK, TOP / "ledger", self.name, self.seconds]
        self.component.run_parallel_command(command, ntasks=self.ntasks)
        return self.work_path("ranks.txt").read_text().count("rank") == self.ntasks


class Pooled(Plain):
    role = "driver"
    run = wb.Step.run

    def run_with_pool(self, pool):
        count = 8 * self.workers
        work = partial(piece, self.name, time.time_ns(), self.seconds / 8)
        self.produce(lambda: list(pool.map(work, range(count))))


soak = wb.Component("c")
task = wb.Task(soak, "t")
for keywords in json.loads((TOP / "steps.json").read_text()):
    if "workers" in keywords:
        task.add_step(Pooled(soak, shared=[TABLE], **keywords))
    else:
        task.add_step((Mpi if "ntasks" in keywords else Plain)(soak, **keywords))
soak.add_task(task)
