"""The faults that soak.py deals out. Each touches only its own processes, cluster or disk."""

import contextlib
import errno
import signal
import time

import psutil

from slurm import NODES

HEARTBEAT_TIMEOUT = 4

# What ends a whole run, or costs a rebuilt cluster, is rarer, so that a run can take many faults.
WEIGHTS = {
    ("kill", "worker"): 12,
    ("freeze", "worker"): 6,
    ("kill", "driver"): 4,
    ("freeze", "driver"): 4,
    ("kill", "step"): 6,
    ("terminate", "step"): 2,
    ("freeze", "step"): 3,
    ("kill", "rank"): 4,
    ("freeze", "rank"): 3,
    ("kill", "launcher"): 2,
    ("kill", "forked"): 2,
    ("kill", "resident"): 1,
    ("terminate", "resident"): 0.5,
    ("freeze", "resident"): 1.5,
    ("kill", "fork server"): 1,
    ("freeze", "fork server"): 1.5,
    ("kill", "scheduler"): 0.7,
    ("terminate", "scheduler"): 0.7,
    ("freeze", "scheduler"): 1,
    ("kill", "node"): 0.5,
    ("freeze", "node"): 1,
    ("cut", "node"): 1,
    ("fill", "disk"): 1.5,
}
SIGNALS = {"kill": signal.SIGKILL, "terminate": signal.SIGTERM, "freeze": signal.SIGSTOP}


def signed(suite):
    """The suite's ledger, as lists of words: role, process id, step, and more for a piece."""
    ledger = suite.directory / "ledger"
    return [line.split() for line in ledger.read_text().splitlines()] if ledger.exists() else []


class Saboteur:
    """Deals faults to one run, and undoes each freeze, cut and full disk after a while."""

    def __init__(self, random, cluster, disk, suite, scheduler):
        self.random = random
        self.cluster = cluster
        self.filler = disk / "filler"
        self.suite = suite
        self.scheduler = scheduler
        self.tries = []
        self.repairs = {}
        self.dead_nodes = set()

    def strike(self):
        """Returns the fault dealt, or None if the one drawn had nothing to hit."""
        # A draw gets several tries, or nodes and residents, being always there, would take most.
        if not self.tries:
            self.tries = self.random.choices(list(WEIGHTS), list(WEIGHTS.values())) * 5
        action, target = fault = self.tries.pop()
        if target == "disk":
            hit = self._fill_disk()
        elif target == "node":
            hit = self._hit_node(action)
        else:
            hit = self._hit_process(action, target)
        if not hit:
            return None
        self.tries.clear()
        return fault

    def repair(self, everything=False):
        for what, (due, undo) in list(self.repairs.items()):
            if everything or time.monotonic() > due:
                del self.repairs[what]
                with contextlib.suppress(psutil.NoSuchProcess):
                    undo()

    def _later(self, what, undo):
        # Mostly brief, but some outlast the heartbeat.
        delay = self.random.choice([0.2, 0.5, 1.5, 1.5 * HEARTBEAT_TIMEOUT])
        self.repairs[what] = (time.monotonic() + delay, undo)

    def _ours(self, pids):
        """Those that are alive and the suite's, without the cost of looking at every process."""
        found = []
        for pid in sorted(pids):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if self.suite.mark in process.environ().values():
                    found.append(process)
        return found

    def _victims(self, role):
        generations = ("resident", "fork server", "forked")
        if role == "scheduler":
            return self._ours([self.scheduler])
        if role != "launcher" and role not in generations:
            return self._ours({int(words[1]) for words in signed(self.suite) if words[0] == role})
        live = {process.pid: process for process in self.suite.processes()}
        if role == "launcher":
            return [p for p in live.values() if p.name() == "srun" and "+sh" in p.cmdline()]
        family = [p for p in live.values() if p.name() != "srun"]
        family = [p for p in family if "watchbill.process" in p.cmdline()]
        generation = [p for p in family if p.ppid() not in live]
        for _ in range(generations.index(role)):
            parents = {p.pid for p in generation}
            generation = [p for p in family if p.ppid() in parents]
        return generation

    def _hit_process(self, action, role):
        with contextlib.suppress(psutil.NoSuchProcess):
            if victims := [p for p in self._victims(role) if p not in self.repairs]:
                victim = self.random.choice(victims)
                victim.send_signal(SIGNALS[action])
                if action == "freeze":
                    self._later(victim, victim.resume)
                return True
        return False

    def _hit_node(self, action):
        node = self.random.choice(NODES)
        if node in self.repairs or node in self.dead_nodes or not self.cluster.processes(node):
            return False
        getattr(self.cluster, action)(node)
        if action == "kill":
            self.dead_nodes.add(node)
        else:
            undo = self.cluster.thaw if action == "freeze" else self.cluster.mend
            self._later(node, lambda: undo(node))
        return True

    def _fill_disk(self):
        if self.filler in self.repairs:
            return False
        try:
            with self.filler.open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        self._later(self.filler, self.filler.unlink)
        return True
