"""What is timed. Each workload takes a pool and the trial's sizes, checks every answer, and
returns one figure. Rates are taken over a set time, so that slow and fast pools cost the same."""

from __future__ import annotations

import bisect
import importlib
import os
import random
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from contest.pools import ANALYSIS_IMPORTS, Unsupported, fetch


def increment(number):
    return number + 1


def last_byte(number, block):
    return number + block[-1]


def identity(value):
    return value


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return seconds


def nap(seconds):
    time.sleep(seconds)
    return seconds


def meet(directory, count):
    """Return once `count` processes have called this."""
    os.makedirs(directory, exist_ok=True)
    Path(directory, str(os.getpid())).touch()
    while len(os.listdir(directory)) < count:
        time.sleep(0.005)
    return os.getpid()


def import_and_meet(directory, count, modules):
    for module in modules:
        importlib.import_module(module)
    return meet(directory, count)


def read_and_meet(directory, count, handle):
    total = float(fetch(handle).sum())
    return import_and_meet(directory, count, ANALYSIS_IMPORTS), total


@dataclass
class Ones:
    mib: int

    def __call__(self):
        import numpy

        return numpy.ones(self.mib << 17)


def check(found, expected):
    if found != expected:
        raise AssertionError("wrong answers")


def call_every_worker(pool, sizes):
    meeting = os.path.join(sizes["scratch"], f"workers-{os.getpid()}")
    arguments = (meeting, pool.workers, sizes["imports"])
    pids = pool.gather([pool.submit(import_and_meet, *arguments) for _ in range(pool.workers)])
    check(len(set(pids)), pool.workers)


def _rate(run, seconds, fewest, first=16):
    """Items a second in the first run, of ever larger ones, that lasts `seconds` and has `fewest`.

    `run(count)` has to give 1, 2, ... count.
    """
    run(count := first)  # some pools send a function to their workers at its first call
    while True:
        start = time.perf_counter()
        results = run(count)
        elapsed = time.perf_counter() - start
        check(results, list(range(1, count + 1)))
        if elapsed >= seconds and count >= fewest:
            return count / elapsed
        count = max(fewest, int(count * min(8, 1.5 * seconds / elapsed)))


def _submit_rate(pool, sizes, function, *args):
    def run(count):
        return pool.gather([pool.submit(function, number, *args) for number in range(count)])

    return _rate(run, sizes["seconds"], sizes["fewest"])


def submits(pool, sizes):
    return _submit_rate(pool, sizes, increment)


def submits_of_64_kib(pool, sizes):
    return _submit_rate(pool, sizes, last_byte, os.urandom((64 << 10) - 1) + b"\1")


def submits_of_closures(pool, sizes):
    if not pool.closures:
        raise Unsupported("it cannot send a closure")
    table = dict.fromkeys(range(100), 1)
    return _submit_rate(pool, sizes, lambda number: number + table[number % 100])


def submits_together(pool, sizes):
    """One of several pools' rates, which all start at one moment."""
    count = sizes["count"]
    meet(os.path.join(sizes["scratch"], "drivers"), sizes["copies"])
    start = time.time()
    results = pool.gather([pool.submit(increment, number) for number in range(count)])
    end = time.time()
    check(results, list(range(1, count + 1)))
    return start, end


def round_trip(pool, sizes):
    """Microseconds."""
    times = []
    end = time.perf_counter() + sizes["seconds"]
    while (start := time.perf_counter()) < end or len(times) < 10:
        answer = pool.result(pool.submit(increment, len(times)))
        times.append(time.perf_counter() - start)
        check(answer, len(times))
    return statistics.median(times) * 1e6


def trivial_map(pool, sizes):
    def run(count):
        return pool.map(increment, range(count))

    return _rate(run, sizes["seconds"], 100 * sizes["fewest"], first=4096)


def skewed_map(pool, sizes):
    """Per cent over the ideal. Most pieces are short, and the few long ones come in a clump."""
    generator = random.Random(1)
    weights = [generator.lognormvariate(0, 1) for _ in range(100 * pool.workers)]
    at = len(weights) // 3
    weights[at : at + 2 * pool.workers] = [40.0] * (2 * pool.workers)
    ideal = 6 * sizes["seconds"]
    durations = [weight * ideal * pool.workers / sum(weights) for weight in weights]
    start = time.perf_counter()
    check(pool.map(nap, durations), durations)
    return 100 * ((time.perf_counter() - start) / ideal - 1)


def array_there_and_back(pool, sizes):
    """Milliseconds: the quicker of two, since the first also has to grow the heaps."""
    import numpy

    array = numpy.random.default_rng(1).random(sizes["array_mib"] << 17)
    times = []
    for _ in range(2):
        array += 1
        start = time.perf_counter()
        back = pool.result(pool.submit(identity, array))
        times.append(time.perf_counter() - start)
        check(numpy.array_equal(back, array), True)
        del back
    return min(times) * 1e3


def shortest_piece(pool, sizes):
    """Microseconds of CPU that each submitted piece needs for its workers to be 90% busy."""

    def keeps_busy(duration):
        count = pool.workers * max(3, round(sizes["seconds"] / duration))
        start = time.perf_counter()
        results = pool.gather([pool.submit(spin, duration) for _ in range(count)])
        elapsed = time.perf_counter() - start
        check(results, [duration] * count)
        return count * duration / pool.workers >= 0.9 * elapsed

    # Each rung gets a second try, or one hiccup would send the search the wrong way for good.
    ladder = [5e-6 * 2 ** (rung / 2) for rung in range(31)]
    rung = bisect.bisect_left(ladder, True, key=lambda each: keeps_busy(each) or keeps_busy(each))
    if rung == len(ladder):
        raise Unsupported(f"not even pieces of {ladder[-1]:.2f} s kept its workers that busy")
    return ladder[rung] * 1e6


def death_named(pool, sizes):
    """Milliseconds from submitting a piece that kills its worker to the error that names it."""
    import watchbill as wb

    doomed = pool.pool.options(name="doomed", may_fail=True)
    start = time.perf_counter()
    error = doomed.submit(os._exit, 1).exception()
    elapsed = time.perf_counter() - start
    check((type(error), error.piece), (wb.WorkerLost, "doomed"))
    return elapsed * 1e3


def _trial_files(pattern):
    """The files in /proc of every process of the trial, which has its own process ids."""
    for path in Path("/proc").glob(f"[0-9]*/{pattern}"):
        try:
            yield path.read_text()
        except OSError:
            continue  # it has just ended


def idle_cpu(pool, sizes):
    """Per cent of one core, over all the processes."""

    def used():
        return sum(int(text.split()[0]) for text in _trial_files("task/*/schedstat")) / 1e9

    time.sleep(0.3)
    before, own = used(), time.thread_time()
    time.sleep(seconds := 1)
    after = used()
    return max(0, 100 * (after - before - (time.thread_time() - own)) / seconds)


def memory(pool, sizes):
    """GiB over all the processes, with shared pages counted once, when each has read the input."""
    arguments = (os.path.join(sizes["scratch"], "readers"), pool.workers, pool.input)
    read = dict(pool.gather([pool.submit(read_and_meet, *arguments) for _ in range(pool.workers)]))
    check(list(read.values()), [sizes["input_mib"] << 17] * pool.workers)
    return memory_of_all()


def memory_of_all():
    lines = (line for text in _trial_files("smaps_rollup") for line in text.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 2**20


def ocean(pool, sizes):
    from contest import ocean_pieces

    pieces = ocean_pieces.pieces(Path(sizes["data"]), Path(sizes["scratch"], "out"))
    pool.gather([pool.submit(*piece) for piece in pieces])
