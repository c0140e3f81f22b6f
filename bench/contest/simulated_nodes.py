"""A real driver and its real gateway, whose nodes only pretend to run their pieces.

Each node is a stock Dask worker, reached with TLS. In place of a relay and its workers, it reads
the driver's records and answers each piece a second later. All the nodes share one process.
"""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import socket
import struct
import threading
import time

import psutil

from contest.pools import make_key
from contest.trial import note, read_trial
from watchbill import _core
from watchbill.pool.driver import Driver
from watchbill.pool.executor import Executor
from watchbill.pool.options import Receipts, WorkerStart

# From src/pool/records.hpp.
NONE, LAST_VALUE, PIECES, ANSWERS, TOOK, WORKER = 0, 8, 11, 16, 18, 21
SECONDS = 1.0


def record(kind, layout="", *fields):
    return struct.pack(f"=BB{layout}", kind, struct.calcsize(f"={layout}"), *fields)


class Node:
    def __init__(self, comm):
        self.comm = comm
        self.answered = {}
        self.unsent = []
        self.ready = asyncio.Event()

    async def send(self):
        while await self.ready.wait():
            self.ready.clear()
            unsent, self.unsent = self.unsent, []
            await self.comm.write(b"".join(unsent))

    async def receive(self):
        stream = b""
        while True:
            stream, at, begun = stream + await self.comm.read(), 0, []
            while at + 2 <= len(stream):
                kind, size, start = stream[at], stream[at + 1], at + 2
                if size == 255:
                    size, start = int.from_bytes(stream[start : start + 8], "little"), start + 8
                if start + size > len(stream):
                    break
                if kind == WORKER:
                    (worker,) = struct.unpack_from("Q", stream, start)
                elif kind == PIECES:
                    group, _, piece = struct.unpack_from("QQQ", stream, start)
                elif kind <= LAST_VALUE:
                    begun.append((worker, group, piece))
                at = start + size
            stream = stream[at:]
            asyncio.get_running_loop().call_later(SECONDS, self.finish, begun)

    def finish(self, pieces):
        for worker, group, piece in pieces:
            earlier = self.answered.get(worker, 0)
            self.answered[worker] = earlier + 1
            self.unsent += record(WORKER, "Q", worker), record(ANSWERS, "QQ", piece, earlier)
            self.unsent += record(NONE), record(TOOK, "QQd", group, 1, SECONDS)
        if pieces:
            self.ready.set()


def run_nodes(spec, scheduler, count, contacts):
    from distributed import Worker

    from watchbill.pool.dask import servers

    async def relay(comm, contact):
        contacts.put(contact)
        node = Node(comm)
        await asyncio.gather(node.receive(), node.send())

    async def run(keywords):
        for _ in range(count):
            worker = Worker(scheduler, **keywords, nthreads=1, memory_limit=0)
            worker.handlers["relay"] = relay
            await servers.start(worker)
            for callback in worker.periodic_callbacks.values():
                callback.stop()
        await asyncio.Event().wait()

    servers.serve(spec, run)


def run_gateway(spec, link):
    from watchbill.pool.dask import relay
    from watchbill.process import place

    place.link = _core.Link(link.detach())
    relay.run_gateway(spec)


def start_lease(nodes, cores):
    """Stands in for the run. Returns the driver, and the gateway's process."""
    fork = multiprocessing.get_context("fork")
    spec = {"host": "127.0.0.1", "key": make_key().read_text()}
    ours, theirs = socket.socketpair()
    (gateway := fork.Process(target=run_gateway, args=(spec, theirs), daemon=True)).start()
    address, contacts = _core.Link(ours.detach()).receive()["contact"], fork.SimpleQueue()
    fork.Process(target=run_nodes, args=(spec, address, nodes, contacts), daemon=True).start()
    relays = [contacts.get() for _ in range(nodes)]

    run, link = (_core.Link(each.detach()) for each in socket.socketpair())

    def answer():
        for worker in range(nodes * cores):
            place = {"node": f"n{worker % nodes}", "relay": relays[worker % nodes], "contact": ""}
            run.send(
                {"type": "WorkerJoined", "worker": worker + 1, "cpus": [], "gpus": [], **place}
            )
        while run.receive() is not None:
            pass

    threading.Thread(target=answer, daemon=True).start()
    terms = {
        **dict.fromkeys(("workers", "min_workers", "granted"), nodes * cores),
        **{"type": "LeaseTerms", "engine": "dask", "key": "", "origin": time.time()},
        **{"cores_per_worker": 1, "pieces_per_worker": 1, "retries": 0, "gpus": 0},
        "nodes": [{"name": f"n{n}", "cores": cores, "memory": 1, "gpus": 0} for n in range(nodes)],
    }
    driver = Driver(link, terms, Receipts(None), WorkerStart.of(None, dict(os.environ), ()))
    return driver, psutil.Process(gateway.pid)


def main():
    trial, own = read_trial(), psutil.Process()
    descriptors, memory = own.num_fds(), own.memory_info().rss
    driver, gateway = start_lease(trial["nodes"], trial["cores"])
    pool, rounds = Executor(driver, driver.options), trial["rounds"]
    count = trial["nodes"] * trial["cores"] * rounds

    def cpu():
        return [sum(process.cpu_times()[:2]) for process in (own, gateway)]

    start, before = time.perf_counter(), cpu()
    answers = sum(result is None for result in pool.map(time.sleep, [SECONDS] * count))
    elapsed = time.perf_counter() - start
    assert answers == count
    figures = {
        "busy": 100 * rounds * SECONDS / elapsed,
        "driver_cpu": 100 * (cpu()[0] - before[0]) / elapsed,
        "gateway_cpu": 100 * (cpu()[1] - before[1]) / elapsed,
        "driver_memory": (own.memory_info().rss - memory) / 2**20,
        "gateway_memory": gateway.memory_info().rss / 2**20,
        "descriptors": own.num_fds() - descriptors,
    }
    for workload, figure in figures.items():
        note(trial, workload=workload, figure=figure)
    os._exit(0)  # the trial's other processes end with it


if __name__ == "__main__":
    main()
